"""Moves a program's code, by adding unused bytes after each piece of it in the link's inputs."""

import re
import struct
from collections.abc import Iterator
from random import Random

from measurer.linking import elf

_LINE_BYTES = 64
_PAGE_BYTES = 4096
_MOST_AFTER_AN_OBJECT = 1024
_X86_64 = b"\x3e\0"
_RELOCATABLE = b"\1\0"
_ARCHIVE, _MEMBER_HEADER_BYTES = b"!<arch>\n", 60
_MEMBER_SIZE = slice(48, 58)

_GO_OBJECT = re.compile(rb"\n!\n(\0go1(?:16|17|18|20)ld)")
_GO_SYMBOL_BYTES, _GO_KIND_FIELD, _GO_SIZE_FIELD = 21, 10, 13
_GO_CODE, _GO_SIZE = b"\1", struct.Struct("<I")


def pad(data: bytearray, random: Random) -> None:
    """Pad an object or an archive, for C, C++, Rust or Go. Any other file stays as it is."""
    if data.startswith(_ARCHIVE):
        _pad_archive(data, random)
    elif data.startswith(elf.MAGIC_64) and data[16:18] == _RELOCATABLE:
        _pad_elf(data, random)
    else:
        _pad_go(data, 0, len(data), random)


def first_object(like: bytes, random: Random) -> bytes:
    """An object that moves all code by up to a page. `like` is any ELF file of the same link."""
    # Linkers put `.text.unlikely` first. Without the two notes they would turn off protections.
    code, retained, note = 6, 0x200000, 2
    properties = elf.content(like, b".note.gnu.property")
    parts = [
        (b".text.unlikely", 1, code | retained, 16, bytes(random.randrange(0, _PAGE_BYTES, 16))),
        (b".note.GNU-stack", 1, 0, 1, b""),
        *([(b".note.gnu.property", 7, note, 8, properties)] if properties else []),
    ]
    names = b"\0".join([b"", *(part[0] for part in parts), b".shstrtab", b""])
    body, table = bytearray(like[:64]), bytearray(elf.SECTION_HEADER.size)
    for name, kind, flags, alignment, data in (*parts, (b".shstrtab", 3, 0, 1, names)):
        fields = (names.index(name), kind, flags, 0, len(body), len(data), 0, 0, alignment, 0)
        table += elf.SECTION_HEADER.pack(*fields)
        body += data + bytes(-len(data) % 16)
    body[7], body[16:18] = 3, _RELOCATABLE  # only GNU's ABI has retained sections
    struct.pack_into("<QQQ", body, 24, 0, 0, len(body))
    count = len(parts) + 2
    struct.pack_into("<5H", body, 54, 0, 0, elf.SECTION_HEADER.size, count, count - 1)
    return bytes(body + table)


def _pad_archive(data: bytearray, random: Random) -> None:
    members = list(_members(data))
    if not any(data.startswith(elf.MAGIC_64, start) for _, start, _ in members):
        for _, start, end in members:  # they keep their sizes, and copies would take long
            _pad_go(data, start, end, random)
        return
    padded, moved = bytearray(_ARCHIVE), {}
    for at, start, end in members:
        header = data[at:start]
        pad(member := data[start:end], random)
        header[_MEMBER_SIZE] = b"%-10d" % len(member)
        moved[at] = len(padded)
        padded += header + member + b"\n" * (len(member) % 2)
    if padded.startswith(b"/ ", len(_ARCHIVE)):  # the index, with the member of each symbol
        start = len(_ARCHIVE) + _MEMBER_HEADER_BYTES
        table = struct.Struct(f">{int.from_bytes(padded[start : start + 4])}I")
        places = table.unpack_from(padded, start + 4)
        table.pack_into(padded, start + 4, *(moved.get(each, each) for each in places))
    data[:] = padded


def _members(archive: bytearray) -> Iterator[tuple[int, int, int]]:
    """Where each one's header begins, and where its content begins and ends."""
    at = len(_ARCHIVE)
    while (start := at + _MEMBER_HEADER_BYTES) <= len(archive):
        end = start + int(archive[at:start][_MEMBER_SIZE])
        yield at, start, end
        at = end + end % 2


def _pad_elf(data: bytearray, random: Random) -> None:
    """A longer copy of each section of code goes at the end of the file, so nothing else moves."""
    step, trap = (1, b"\xcc") if data[18:20] == _X86_64 else (4, b"\0")
    for section in elf.sections(data):
        # Others, such as `.init`, run on into the next object's.
        if section.is_code and section.size and re.match(rb"\.text(\.|$)", section.name):
            most = _MOST_AFTER_AN_OBJECT if section.name == b".text" else _LINE_BYTES
            code = data[section.span] + trap * random.randrange(0, most, step)
            data += bytes(-len(data) % 16)
            struct.pack_into("<QQ", data, section.header + elf.SPAN_FIELDS, len(data), len(code))
            data += code


def _pad_go(data: bytearray, begin: int, end: int, random: Random) -> None:
    """Its header gives the offsets of four tables of defined symbols, which lie in a row."""
    if not (data.startswith(b"go object ", begin) and (go := _GO_OBJECT.search(data, begin, end))):
        return
    start = go.start(1)
    first, last = struct.unpack_from("<I12xI", data, start + 32)
    kinds = data[start + first + _GO_KIND_FIELD : start + last : _GO_SYMBOL_BYTES]
    for code in re.finditer(_GO_CODE, kinds):  # one in twenty of some 300,000
        at = start + first + code.start() * _GO_SYMBOL_BYTES + _GO_SIZE_FIELD
        if size := _GO_SIZE.unpack_from(data, at)[0]:
            _GO_SIZE.pack_into(data, at, size + 16 * random.getrandbits(2))
