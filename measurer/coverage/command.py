"""Replays a snapshot's files, and prints the sets that `measure` gives."""

import ctypes
import json
import os
import resource
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from measurer.coverage.branches import only_profile, taken_branches
from measurer.coverage.crashes import Symbols, read_crash
from measurer.coverage.llvm import find_tool
from measurer.coverage.replay import Program
from measurer.errors import CannotMeasure

_ADDR_NO_RANDOMIZE = 0x40000
_STACK_BYTES = 8 * 2**20
_LONGEST_PATH_BYTES = 500
_SHOWN_INPUTS = 20


def print_coverage(
    paths: Sequence[Path],
    *,
    branches: Path | None,
    crashes: Path | None,
    timeout_s: float,
    frames: int,
) -> None:
    if not (branches or crashes):
        raise CannotMeasure("name a build to run: --branches PROGRAM, --crashes PROGRAM, or both")
    files = _files_under(paths or [_snapshot()])
    _fix_conditions()
    sets = {}
    with tempfile.TemporaryDirectory(prefix="coverage-") as scratch:
        inputs = {_argument_for(file, f"{scratch}/{n}"): file for n, file in enumerate(files)}
        if branches:
            profiles = Path(scratch, "profiles")
            sets["branches"] = _branches(Program(branches, timeout_s, profiles), inputs, profiles)
        if crashes:
            program = Program(crashes, timeout_s, Path(scratch, "unused"))
            sets["crashes"] = _crashes(program, inputs, frames)
    print(json.dumps(sets))


def _argument_for(file: str, link: str) -> str:
    """A link stands in for a path that is too long, or could pass for libFuzzer's own output."""
    path = os.path.abspath(file)
    if len(os.fsencode(path)) <= _LONGEST_PATH_BYTES and path.isprintable():
        return path
    os.symlink(path, link)
    return link


def _fix_conditions() -> None:
    """Programs inherit these, so a wild pointer or a deep recursion ends alike on each machine."""
    most = resource.getrlimit(resource.RLIMIT_STACK)[1]
    stack = _STACK_BYTES if most == resource.RLIM_INFINITY else min(_STACK_BYTES, most)
    resource.setrlimit(resource.RLIMIT_STACK, (stack, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.CDLL(None).personality(_ADDR_NO_RANDOMIZE)  # a container may refuse


def _branches(program: Program, inputs: Mapping[str, str], profiles: Path) -> list[str]:
    for tool in ("llvm-profdata", "llvm-cov"):
        find_tool(tool)
    program.check()
    only_profile(program.path, profiles)
    failed = [
        f"{inputs[path]} {'hangs' if ending.status is None else 'crashes'}, and adds no branches"
        for path, ending in program.replay(list(inputs), repeat=True)
    ]
    _note(failed)
    return taken_branches(program.path, profiles)


def _crashes(program: Program, inputs: Mapping[str, str], frames: int) -> list[str]:
    find_tool("llvm-symbolizer")
    program.check()
    symbols = Symbols(program.path)
    crashes, uncounted = {}, []
    for path, ending in program.replay(list(inputs), repeat=False):
        if crash := read_crash(ending):
            crashes[inputs[path]] = crash
        else:
            what = "hangs" if ending.status is None else "runs out of memory"
            uncounted.append(f"{inputs[path]} {what}, which is not counted as a crash")
    _note(uncounted)
    files: dict[str, list[str]] = {}
    for file, name in zip(crashes, symbols.name_crashes([*crashes.values()], frames), strict=True):
        files.setdefault(name, []).append(file)
    for name, same in sorted(files.items()):
        print(f"{name}: {len(same)} of {len(inputs)} inputs, such as {same[0]}", file=sys.stderr)
    return sorted(files)


def _note(lines: Sequence[str]) -> None:
    for line in lines[:_SHOWN_INPUTS]:
        print(line, file=sys.stderr)
    if len(lines) > _SHOWN_INPUTS:
        print(f"and {len(lines) - _SHOWN_INPUTS} more such inputs", file=sys.stderr)


def _snapshot() -> Path:
    if not (folder := os.environ.get("SNAPSHOT")):
        raise CannotMeasure(
            "no inputs are named and $SNAPSHOT is not set; "
            "name the corpus, or list it under `snapshot` in the experiment file"
        )
    return Path(folder)


def _files_under(paths: Sequence[Path]) -> list[str]:
    def refuse(error: OSError) -> None:
        raise CannotMeasure(f"cannot read {error.filename}: {error.strerror}")

    found = set()
    for path in paths:
        if path.is_file():
            found.add(str(path))
            continue
        for folder, _, names in os.walk(path, onerror=refuse):
            found.update(filter(os.path.isfile, (os.path.join(folder, name) for name in names)))
    for file in found:
        if not os.access(file, os.R_OK):  # libFuzzer would exit, as if the input had crashed it
            raise CannotMeasure(f"cannot read {file}: Permission denied")
    return sorted(found)
