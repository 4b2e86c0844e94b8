"""Finds the values of secrets in files that are about to be stored."""

import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from measurer.shared.archives import chunks_of, overlapping
from measurer.shared.masking import is_ordinary


def held_in(path: Path, secrets: Mapping[str, str]) -> str | None:
    """The name of a secret whose value the file holds as it is."""
    found = _find(path, secrets)
    return found[0] if found else None


def held_in_archive(path: Path, secrets: Mapping[str, str]) -> tuple[str, str] | None:
    """The name of a secret, and that of the member of a tar file that holds it."""
    if (found := _find(path, secrets)) is None:
        return None
    with tarfile.open(path) as tar:
        return found[0], [member.name for member in tar if member.offset <= found[1]][-1]


def mask(path: Path, secrets: Mapping[str, str]) -> None:
    """Each value becomes as many asterisks, so that all else stays where it is."""
    with path.open("r+b", buffering=0) as file:
        for value in sorted(_values(secrets).values(), key=len, reverse=True):
            for start in _places_of(value, path):
                os.pwrite(file.fileno(), b"*" * len(value), start)


def _find(path: Path, secrets: Mapping[str, str]) -> tuple[str, int] | None:
    values = _values(secrets).items()
    return next(((name, at) for name, value in values for at in _places_of(value, path)), None)


def _places_of(value: bytes, path: Path) -> Iterator[int]:
    for offset, text in overlapping(chunks_of(path.resolve()), len(value)):
        end = 0
        while (start := text.find(value, end)) >= 0:
            yield offset + start
            end = start + len(value)


def _values(secrets: Mapping[str, str]) -> dict[str, bytes]:
    rare = {name: value for name, value in secrets.items() if not is_ordinary(value)}
    return {name: os.fsencode(value.strip()) for name, value in rare.items()}
