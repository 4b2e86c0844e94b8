"""Small versioned JSON files."""

from typing import TypeVar

import msgspec

from dispatcher.errors import DispatcherError, NewerFormat
from measurer.shared.filestore import Filestore

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: int


def read_versioned(store: Filestore, path: str, kind: type[T], known_format: int) -> T | None:
    """None if there is no such file."""
    try:
        data = store.read(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    where = f"{store.url}/{path}"
    try:
        found = msgspec.json.decode(data, type=_Versioned).format
        if found > known_format:
            raise NewerFormat(where, found, known_format)
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise DispatcherError(f"{where}: this file is damaged: {error}") from error
