"""Records the links of a build step, and finds out which of its programs can be linked again.

A program can if linking it again, with no padding, gives the very bytes that the step left.
"""

import contextlib
import functools
import hashlib
import os
import re
import shlex
import shutil
import stat
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil
from msgspec.structs import replace

from measurer.files.build_archives import LINKS
from measurer.files.build_folders import PRODUCT, WORK
from measurer.files.plans import BuildPlan
from measurer.linking import elf, wrapper
from measurer.linking.links import (
    GO_BUILD_ID,
    CannotLink,
    Edits,
    Link,
    Read,
    Run,
    edited,
    link_again,
)
from measurer.linking.stored import INDEX, Index, Source, StoredLinks
from measurer.shared.causes import AsBuilt
from measurer.shared.removal import remove
from measurer.shared.stored.archives import Found, chunks_of, walk

_LINKERS_OF_CLANG = ("ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold")
_STRIPS = ((), ("strip",), ("strip", "-S"), ("strip", "--strip-unneeded"), ("strip", "-x"))
_TOOL_OF_THE_BUILD = re.compile(r"/CMakeFiles/|/meson-private/|/build[-_]script[-_]|\.debug$")
_PROCEDURAL_MACRO = b"__rustc_proc_macro_decls_"
_INSTALLED = re.compile(r"/(site-packages|node_modules|testdata)/")
_CLOCK_TICK_NS = 20_000_000  # a file's date may lag by one
_ANY_SEED = 1


class _Recorded(NamedTuple):
    link: Link
    read: Read


class Recording:
    """Its folder lies in the step's own path, which is the same for a later step that needs it."""

    def __init__(self, path: str) -> None:
        self.folder = Path(path, "linking")
        self.index = Index()
        self._path = path
        self._began_ns = time.time_ns() - _CLOCK_TICK_NS
        self._kept = self.folder / "kept"
        remove(str(self.folder))
        for name in ("records", "files", "bin"):
            (self.folder / name).mkdir(parents=True)
        shutil.copyfile(wrapper.__file__, self.folder / "wrapper.py")
        # gcc prefers `real-ld` to any linker, even to the one that rustc names.
        self._write_script("real-ld", "gcc")
        for name in _LINKERS_OF_CLANG:
            self._write_script(f"clang-{name}", name)
        self._write_script(wrapper.LTO_SCRIPT, "lto")
        self._write_script("bin/go", "go")
        self._write_script("go-tool", "go-link", '[ "${1##*/}" = link ] || exec "$@"\n')

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """What the step needs, if it would otherwise get `given`."""
        if re.search(r"[\s:]", str(self.folder)):  # which these variables cannot hold
            return {}
        # clang takes a path that is no folder for the start of a program's name, and gcc does not.
        paths = [f"{self.folder}", f"{self.folder}/clang-", given.get("COMPILER_PATH")]
        variables = {"COMPILER_PATH": ":".join(filter(None, paths))}
        if shutil.which("go", path=given["PATH"]):
            variables["PATH"] = f"{self.folder}/bin:{given['PATH']}"
        return variables

    def prove(
        self,
        changed: Sequence[Found],
        plan: BuildPlan,
        run: Run,
        holds_secret: Callable[[Path], bool],
    ) -> list[Found]:
        """Fill in `index` for the files that the step changed. Return what to store with them."""
        if not (programs := [found for found in changed if _is_program(found)]):
            return []
        recorded = self._recorded(plan)
        self._kept.mkdir()
        prover = _Prover(self.index, self.folder, run, holds_secret)
        with self._out_of_reach() as moved:
            for found in programs:
                data = (moved / found.name).read_bytes()
                if _PROCEDURAL_MACRO in elf.content(data, b".dynstr"):
                    continue
                if candidates := recorded.get(elf.code_digest(data)):
                    prover.add(f"/{found.name}", data, candidates)
                elif self._was_made_here(found, data, plan):
                    self.index.as_built[f"/{found.name}"] = AsBuilt.UNKNOWN_LINK
        (self._kept / INDEX).write_bytes(msgspec.json.encode(self.index))
        return list(walk(LINKS[1:], self._kept))

    def _recorded(self, plan: BuildPlan) -> Mapping[str, list[_Recorded]]:
        """By the digest of the code that they made, the latest first."""
        recorded: dict[str, list[_Recorded]] = {}
        for stored in map(StoredLinks, plan.steps):
            for link in stored.index.links:
                recorded.setdefault(link.result, []).insert(0, _Recorded(link, stored.read))
        for path in sorted((self.folder / "records").iterdir()):
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # its link was killed
                link = msgspec.json.decode(path.read_bytes(), type=Link)
                code = elf.code_digest(b"".join(self._read(link.result)))
                recorded.setdefault(code, []).insert(
                    0, _Recorded(replace(link, result=code), self._read)
                )
        return recorded

    def _read(self, name: str) -> Iterable[bytes]:
        return chunks_of(self.folder / "files" / name)

    def _was_made_here(self, found: Found, data: bytes, plan: BuildPlan) -> bool:
        """It was not, if it was only unpacked, installed from a package, or copied."""
        if found.status.st_mtime_ns < self._began_ns or _INSTALLED.search(found.name):
            return False
        files = (file for tree in plan.trees.values() for file in tree.entries.values())
        same = [
            (archive, member)
            for member, archive in files
            if archive and member.size == len(data) and b"".join(archive.chunks(member)) == data
        ]
        as_built = {name for step in plan.steps for name in StoredLinks(step).index.as_built}
        return not same or any(member.name in as_built for _, member in same)

    @contextlib.contextmanager
    def _out_of_reach(self) -> Iterator[Path]:
        """Move the step's files away, so that a link cannot succeed here and fail elsewhere."""
        (moved := self.folder / "moved").mkdir()
        with contextlib.ExitStack() as back:
            for top in (PRODUCT, WORK):
                if os.path.lexists(self._path + top):
                    os.rename(self._path + top, f"{moved}{top}")
                    back.callback(os.rename, f"{moved}{top}", self._path + top)
            yield moved

    def _write_script(self, name: str, role: str, before: str = "") -> None:
        words = [sys.executable, "-IS", f"{self.folder}/wrapper.py", str(self.folder), role]
        (self.folder / name).write_text(f'#!/bin/sh\n{before}exec {shlex.join(words)} "$@"\n')
        (self.folder / name).chmod(0o755)


class _Prover:
    def __init__(
        self, index: Index, folder: Path, run: Run, holds_secret: Callable[[Path], bool]
    ) -> None:
        self._index, self._run, self._holds_secret = index, run, holds_secret
        self._scratch, self._kept = folder / "scratch", folder / "kept"
        self._numbers: dict[int, int] = {}  # in the index, by the id of a recorded link
        self._known: dict[bytes, Source | AsBuilt] = {}  # by a program's digest

    def add(self, name: str, program: bytes, candidates: Sequence[_Recorded]) -> None:
        if (digest := hashlib.blake2b(program).digest()) not in self._known:
            for candidate in candidates:
                self._known[digest] = self._source_of(program, candidate)
                if isinstance(self._known[digest], Source):
                    break
        if isinstance(source := self._known[digest], Source):
            self._index.relinked[name] = source
        else:
            self._index.as_built[name] = source

    def _source_of(self, program: bytes, recorded: _Recorded) -> Source | AsBuilt:
        link = recorded.link
        needed = (link.linker, *wrapper.files_of_the_system([*link.arguments]))
        if not all(map(_was_there_before, needed)):
            return AsBuilt.OWN_LINKER
        try:
            linked = self._link(recorded, None)
            if elf.code_digest(linked) != link.result:
                return AsBuilt.NOT_REPRODUCED
            if (edits := self._edits_between(linked, program)) is None:
                return AsBuilt.CHANGED
            if id(link) not in self._numbers:
                began = time.monotonic()
                moved = edited(self._link(recorded, _ANY_SEED), edits, self._scratch, self._run)
                link_s = time.monotonic() - began
                if elf.code_digest(moved) == link.result:
                    return AsBuilt.NOT_REPRODUCED
                if not self._keep(recorded, link_s):
                    return AsBuilt.HOLDS_SECRET
        except (OSError, ValueError, struct.error):
            return AsBuilt.NOT_REPRODUCED
        return Source(self._numbers[id(link)], edits)

    def _link(self, recorded: _Recorded, seed: int | None) -> bytes:
        remove(str(self._scratch))
        return link_again(recorded.link, recorded.read, seed, self._scratch, self._run)

    def _edits_between(self, linked: bytes, program: bytes) -> Edits | None:
        edits = Edits(go_build_id=elf.content(program, GO_BUILD_ID))
        if elf.rpath(linked) != elf.rpath(program):
            edits = replace(edits, changes_rpath=True, rpath=elf.rpath(program))
        for each in (replace(edits, strip=strip) for strip in _STRIPS):
            with contextlib.suppress(CannotLink):
                if edited(linked, each, self._scratch, self._run) == program:
                    return each
        return None

    def _keep(self, recorded: _Recorded, link_s: float) -> bool:
        """Name each input by its content, so that those of many links are stored once."""
        link, files = recorded.link, {}
        (trying := self._scratch / "record").write_bytes(msgspec.json.encode(link))
        copies = {trying: ""}
        for name, copy in link.files.items():
            data = b"".join(recorded.read(copy))
            files[name] = digest = hashlib.blake2b(data, digest_size=16).hexdigest()
            if not (self._kept / digest).exists():
                (path := self._scratch / digest).write_bytes(data)
                copies[path] = digest
        if any(map(self._holds_secret, copies)):
            return False
        for path in copies.keys() - {trying}:
            path.rename(self._kept / copies[path])
        self._numbers[id(link)] = len(self._index.links)
        self._index.links.append(replace(link, files=files))
        self._index.link_s.append(link_s)
        return True


def _is_program(found: Found) -> bool:
    if not stat.S_ISREG(found.status.st_mode) or _TOOL_OF_THE_BUILD.search(found.name):
        return False
    with open(found.path, "rb") as file:
        return elf.is_program(file.read(18))


@functools.cache
def _worker_started_at() -> float:
    return psutil.Process().create_time()


def _was_there_before(path: str) -> bool:
    """What a build installed is missing on the other workers. That may be a link, as libz.so is."""
    return os.path.exists(path) and os.lstat(path).st_ctime < _worker_started_at() + 1
