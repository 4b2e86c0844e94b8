"""Finds the paths of builds in their own files. A file that names one works only at that path."""

import itertools
import os
import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from measurer.files.build_folders import NAME, WORK
from measurer.shared.stored.archives import overlapping

_PATH = re.compile(f"({NAME.pattern})({WORK})?".encode())
_OVERLAP_BYTES = 64
# Python corrects the path in a cache as it loads it, and no build reads its own logs.
_NEVER_FOLLOWED = re.compile(r"/__pycache__/|\.log$|/CMakeConfigureLog\.yaml$")
_ELF_64 = b"\x7fELF\x02\x01"
# The linker's digest of a program, which depends on its path.
_BUILD_ID = re.compile(rb"\x14\0\0\0\x03\0\0\0GNU\0.{20}", re.DOTALL)


class Mention(NamedTuple):
    folder: str  # its last part, or "" for a relative link
    is_of_work: bool
    is_for_debuggers: bool = False

    @property
    def ties_to_a_path(self) -> bool:
        return bool(self.folder) and not self.is_for_debuggers


def mentions_in(name: str, link: str, chunks: Iterable[bytes]) -> set[Mention]:
    """`name` starts with `PRODUCT` or `WORK`. Give a link's target, or else the file's content."""
    if link.startswith(".."):
        target = os.path.normpath(f"{os.path.dirname(name)}/{link}")
        if f"{target}/".startswith(f"{WORK}/"):
            return {Mention("", is_of_work=True)}
    found: set[Mention] = set()
    if not _NEVER_FOLLOWED.search(name):
        for at, text in overlapping([os.fsencode(link)] if link else chunks, _OVERLAP_BYTES):
            if at == 0:
                loaded_bytes = _loaded_bytes(text)
            for match in _PATH.finditer(text) if b"measure-build-" in text else ():
                is_for_debuggers = loaded_bytes is not None and at + match.start() >= loaded_bytes
                found.add(Mention(match[1].decode(), bool(match[2]), is_for_debuggers))
    return found


def differ_only_in_path(one: Iterable[bytes], other: Iterable[bytes]) -> bool:
    """Both files have to come in chunks of the same size."""
    return all(a == b for a, b in itertools.zip_longest(_without_path(one), _without_path(other)))


def _without_path(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for at, text in overlapping(chunks, _OVERLAP_BYTES):
        if at == 0:
            loaded_bytes = _loaded_bytes(text)
        yield _BUILD_ID.sub(b"", _PATH.sub(rb"\2", text[: loaded_bytes and loaded_bytes - at]))
        if loaded_bytes and at + len(text) >= loaded_bytes:
            return


def _loaded_bytes(start: bytes) -> int | None:
    """Where the part of a program ends that is loaded to run it. Debugging information follows."""
    if not start.startswith(_ELF_64):
        return None
    try:
        table, size, count = struct.unpack_from("<Q14xHH", start, 32)
        segments = (struct.unpack_from("<8xQ16xQ", start, table + n * size) for n in range(count))
        return max((offset + length for offset, length in segments), default=None)
    except (struct.error, OverflowError):
        return None
