"""Finds the values of secrets in files that are about to be stored."""

import mmap
import os
import tarfile
from collections.abc import Mapping
from pathlib import Path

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
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for value in sorted(_values(secrets).values(), key=len, reverse=True):
            end = 0
            while (start := content.find(value, end)) >= 0:
                end = start + len(value)
                content[start:end] = b"*" * len(value)


def _find(path: Path, secrets: Mapping[str, str]) -> tuple[str, int] | None:
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return None
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            places = ((name, content.find(value, 0)) for name, value in _values(secrets).items())
            return next((place for place in places if place[1] >= 0), None)


def _values(secrets: Mapping[str, str]) -> dict[str, bytes]:
    rare = {name: value for name, value in secrets.items() if not is_ordinary(value)}
    return {name: os.fsencode(value.strip()) for name, value in rare.items()}
