"""Small versioned JSON files."""

from functools import partial
from typing import TypeVar

import msgspec

from dispatcher.errors import DispatcherError, NewerFormat
from measurer.shared.stored.filestore import Filestore
from measurer.shared.stored.versions import check_version

T = TypeVar("T")


class Damaged(DispatcherError):
    """As a power cut can leave a file."""


def read_versioned(store: Filestore, path: str, kind: type[T], known_format: int) -> T | None:
    """None if there is no such file."""
    try:
        data = store.read(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    where = f"{store.url}/{path}"
    try:
        check_version(data, "format", known_format, partial(NewerFormat, where, known=known_format))
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise Damaged(f"{where}: this file is damaged: {error}") from error
