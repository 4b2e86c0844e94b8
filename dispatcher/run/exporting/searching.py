"""Searches a file for what is private, also inside archives."""

import bz2
import contextlib
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from dispatcher.run.exporting.privacy import Finding, Privacy

_CHUNK_BYTES = 2**20
_MOST_LAYERS = 6
# A fuzzer's corpus may hold archives that never end.
_MOST_GROWTH = 5000
_PACKED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_TAR_MAGIC = slice(257, 262)
# What only begins like an archive is searched as far as it can be read.
_UNREADABLE = (
    *(OSError, EOFError, ValueError, RuntimeError, OverflowError),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
)


class _TooLarge(Exception):
    pass


def find_in_file(path: Path, name: str, privacy: Privacy) -> Finding | None:
    """`name` is what `--allow` takes for an archive that is too large to search."""
    with path.open("rb") as file:
        try:
            return next(_Search(privacy, path.stat().st_size).findings(file, _MOST_LAYERS), None)
        except _TooLarge:
            too_large = Finding("archives that are too large or too deep to search", name)
            return None if name in privacy.allowed else too_large


class _Search:
    def __init__(self, privacy: Privacy, size: int) -> None:
        self._privacy = privacy
        self._bytes_left = _MOST_GROWTH * size + _CHUNK_BYTES

    def findings(self, file: IO[bytes], layers: int) -> Iterator[Finding]:
        head = file.read(_TAR_MAGIC.stop)
        yield from self._in_bytes(head, file)
        file.seek(0)
        with contextlib.suppress(*_UNREADABLE):
            for label, inner in _contents(head, file):
                if not layers:
                    raise _TooLarge
                yield from filter(None, [self._privacy.find(label.encode(errors="replace"))])
                with contextlib.suppress(*_UNREADABLE):
                    yield from self.findings(inner, layers - 1) if inner else ()

    def _in_bytes(self, data: bytes, file: IO[bytes]) -> Iterator[Finding]:
        reach, start = self._privacy.reach, 0
        while True:
            chunk = file.read(_CHUNK_BYTES)
            self._bytes_left -= len(chunk)
            if self._bytes_left < 0:
                raise _TooLarge
            data += chunk
            end = max(start, len(data) - reach) if len(chunk) == _CHUNK_BYTES else len(data)
            yield from filter(None, [self._privacy.find(data, start, end)])
            if end == len(data):
                return
            data, start = data[max(0, end - reach) :], min(end, reach)


def _contents(head: bytes, file: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Each member of an archive, after the names that its header holds."""
    for magic, unpack in _PACKED.items():
        if head.startswith(magic):
            yield "", unpack(file)
    if head.startswith(b"PK\3\4"):
        with zipfile.ZipFile(file) as archive:
            yield from ((each.filename, archive.open(each)) for each in archive.infolist())
    elif head[_TAR_MAGIC] == b"ustar":
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for each in tar:
                label = "\n".join([each.name, each.linkname, f"{each.uname}@", f"{each.gname}@"])
                yield label, tar.extractfile(each) if each.isreg() else None
