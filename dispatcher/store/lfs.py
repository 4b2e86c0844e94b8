"""Tells the pointer that Git LFS leaves in place of a file, so that it is not measured."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from dispatcher.errors import UsageError
from measurer.shared.stored.archives import walk

_START = b"version https://git-lfs.github.com/spec/v1\n"
_MOST_BYTES = 1024  # by its specification


def is_pointer(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file() and len(_START) < path.stat().st_size < _MOST_BYTES:
            return path.read_bytes().startswith(_START)
    return False


def refuse_pointers(inputs: Mapping[str, str]) -> None:
    for top, source in inputs.items():
        with contextlib.suppress(OSError):  # `digest_inputs` says what cannot be read
            for name, path, status in walk(top, Path(source)):
                if status.st_size < _MOST_BYTES and is_pointer(Path(path)):
                    raise UsageError(
                        f"inputs: {name} is only a pointer of Git LFS\n"
                        "  -> run `git lfs pull` to get the file, or leave it out"
                    )
