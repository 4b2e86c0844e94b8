"""A recorded link, and how to repeat it in a folder of its own."""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from random import Random

import msgspec

from measurer.linking import elf, padding
from measurer.linking.wrapper import LTO_OBJECTS, LTO_SCRIPT

_FIRST_OBJECT = "layout.o"
GO_BUILD_ID = b".note.go.buildid"

# Runs a command in a folder, which it first gives to the trials' user. Raises `CannotLink`.
Run = Callable[[Path, Sequence[str]], None]
# Gives the content of an input's copy.
Read = Callable[[str], Iterable[bytes]]


class CannotLink(OSError):
    pass


class Link(msgspec.Struct, frozen=True, kw_only=True):
    linker: str
    is_go: bool
    arguments: tuple[str, ...]  # without the output
    files: dict[str, str]  # for each input, the name of its copy
    variables: dict[str, str]
    output: str
    result: str  # the name of the output's copy; once stored, the digest of its code


class Edits(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the build did to a program after its link."""

    go_build_id: bytes = b""  # the go command rewrites it
    changes_rpath: bool = False
    rpath: bytes | None = None
    strip: tuple[str, ...] = ()  # the command


def link_again(link: Link, read: Read, seed: int | None, folder: Path, run: Run) -> bytes:
    """Without a seed, nothing is padded. The folder must not exist yet."""
    random = Random(f"{seed} {link.output}")
    arguments, like = [*link.arguments], b""
    if not all(map(_stays_inside, (link.output, *link.files, *link.files.values()))):
        raise CannotLink("a link names a file outside its folder")
    (folder / link.output).parent.mkdir(parents=True)
    for name, copy in sorted(link.files.items()):
        data = bytearray().join(read(copy))
        if seed is not None:
            padding.pad(data, random)
        like = like or (bytes(data) if data.startswith(elf.MAGIC_64) else b"")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    if seed is not None and not link.is_go:
        (folder / _FIRST_OBJECT).write_bytes(padding.first_object(_like(link, like), random))
        arguments.insert(0, _FIRST_OBJECT)
    compiled = sorted(name for name in link.files if name.startswith(f"{LTO_OBJECTS}/"))
    (folder / LTO_SCRIPT).write_text(f"#!/bin/sh\nprintf '%s\\n' {shlex.join(compiled)}\n")
    (folder / LTO_SCRIPT).chmod(0o755)
    settings = [f"{name}={value}" for name, value in link.variables.items()]
    if link.is_go:
        settings.append("GOGC=400")  # its linker is quicker when it collects less often
    run(folder, [*settings, link.linker, "-o", link.output, *arguments])
    return (folder / link.output).read_bytes()


def edited(program: bytes, edits: Edits, folder: Path, run: Run) -> bytes:
    data = bytearray(program)
    if edits.go_build_id and (note := elf.section(data, GO_BUILD_ID)):
        data[note.span] = edits.go_build_id[: note.size].ljust(note.size, b"\0")
    if edits.changes_rpath:
        elf.set_rpath(data, edits.rpath)
    if not edits.strip:
        return bytes(data)
    (folder / "unstripped").write_bytes(data)
    run(folder, [*edits.strip, "-o", "stripped", "unstripped"])
    return (folder / "stripped").read_bytes()


def _stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in name.split("/")


def _like(link: Link, first_input: bytes) -> bytes:
    """The C library's objects have the properties that the system's programs can have."""
    objects = (each for each in link.arguments if os.path.isabs(each) and each.endswith(".o"))
    return Path(path).read_bytes() if (path := next(objects, None)) else first_input
