"""As much of 64-bit, little-endian ELF files as linking again needs."""

import hashlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF"
MAGIC_64 = MAGIC + b"\x02\x01"
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
SPAN_FIELDS = 24  # where a section's header has its start and its size

_EXECUTABLE, _SHARED = b"\2\0", b"\3\0"
_IS_CODE = 4
_NO_BITS = 8
_RPATH, _RUNPATH = 15, 29
_DYNAMIC_ENTRY = struct.Struct("<qQ")

Data = bytes | bytearray


class Section(NamedTuple):
    name: bytes
    is_code: bool
    start: int
    size: int
    header: int  # where it is described

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)


def is_program(start: bytes) -> bool:
    """Shared libraries count too."""
    return start.startswith(MAGIC) and start[16:18] in (_EXECUTABLE, _SHARED)


def sections(data: Data) -> list[Section]:
    """A file that cannot be read has none."""
    if not data.startswith(MAGIC_64):
        return []
    try:
        table, count, names = struct.unpack_from("<Q12xHH", data, 40)
        first = SECTION_HEADER.unpack_from(data, table)
        # Numbers that do not fit in 16 bits are in the first header.
        count, names = count or first[5], first[6] if names == 0xFFFF else names
        rows = [*SECTION_HEADER.iter_unpack(data[table : table + count * SECTION_HEADER.size])]
        text = bytes(data[rows[names][4] : rows[names][4] + rows[names][5]])
    except (struct.error, IndexError, OverflowError):
        return []
    return [
        Section(
            text[name : text.find(b"\0", name)],
            bool(flags & _IS_CODE),
            start,
            size,
            table + number * SECTION_HEADER.size,
        )
        for number, (name, kind, flags, _, start, size, *_) in enumerate(rows)
        if kind != _NO_BITS
    ]


def section(data: Data, name: bytes) -> Section | None:
    return next((each for each in sections(data) if each.name == name), None)


def content(data: Data, name: bytes) -> bytes:
    return bytes(data[found.span]) if (found := section(data, name)) else b""


def code_digest(data: Data) -> str:
    """The same for a program and for its stripped or installed copy."""
    return hashlib.blake2b(content(data, b".text"), digest_size=16).hexdigest()


def rpath(data: Data) -> bytes | None:
    strings = content(data, b".dynstr")
    return next((strings[at : strings.find(b"\0", at)] for _, at in _rpath_entries(data)), None)


def set_rpath(data: bytearray, new: bytes | None) -> None:
    """Change it in place, or remove it, to the same bytes as CMake's `install` does."""
    strings, table, old = section(data, b".dynstr"), section(data, b".dynamic"), rpath(data)
    if not strings or not table or old is None or len(new or b"") > len(old):
        return
    for entry, at in reversed([*_rpath_entries(data)]):
        data[strings.start + at : strings.start + at + len(old)] = (new or b"").ljust(
            len(old), b"\0"
        )
        if new is None:
            rest = data[entry + _DYNAMIC_ENTRY.size : table.span.stop]
            data[entry : table.span.stop] = rest + bytes(_DYNAMIC_ENTRY.size)


def _rpath_entries(data: Data) -> Iterator[tuple[int, int]]:
    if table := section(data, b".dynamic"):
        for number, (tag, value) in enumerate(_DYNAMIC_ENTRY.iter_unpack(data[table.span])):
            if tag in (_RPATH, _RUNPATH):
                yield table.start + number * _DYNAMIC_ENTRY.size, value
