"""The programs that `cargo bench --no-run` makes, with libtest or Criterion in them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from measurer.harnesses import cargo
from measurer.shared.results import BENCHMARK_ERROR, BENCHMARK_SKIPPED
from measurer.suites.programs import (
    Build,
    CannotList,
    Listing,
    Program,
    Run,
    escaped,
    files_in,
    process,
)

_EXECUTABLE = re.compile(r'(?:Executable |"test":true\}.*"executable":).*/([\w-]+-[0-9a-f]{16})')
_LISTED = re.compile(r"^(.+): bench(?:mark)?$", re.MULTILINE)
_END_OF_LIBTEST = re.compile(r"^\d+ tests?, \d+ benchmarks?$", re.MULTILINE)
_LIBTEST = ("--exact",)
_CRITERION = ("--noplot", "--sample-size=10", "--nresamples=1000", "--color=never")
# Before version 0.5, Criterion takes only whole seconds.
_TIMES = (
    ("--warm-up-time=0.01", "--measurement-time=0.03"),
    ("--warm-up-time=1", "--measurement-time=1"),
)
# Criterion shortens a long name and numbers a repeated one, but filters by the original.
_SHORTENED = re.compile(r"(.{90,})\.\.\.(?: #\d+)?")


def find(build: Build, run: Run, log: str) -> Listing:
    names, listing = set(_EXECUTABLE.findall(log)), Listing()
    if not (paths := [path for path in files_in(build.folder) if path.name in names]):
        raise CannotList(
            "cargo named no program in $BUILD; the last step of `build` must run "
            "`cargo bench --no-run`, without --quiet and with its target folder in $BUILD"
        )
    found: list[tuple[Program, list[str]]] = []
    for path in paths:
        folder = _package_of(path, build.folder)
        program = Program(path=str(path.relative_to(build.folder)), folder=folder)
        listed = run(_process(build, program, "--list"))
        ids, is_libtest = _LISTED.findall(listed.stdout), _END_OF_LIBTEST.search(listed.stdout)
        if listed.failure and re.search(r"\blib(std|test)-\w+\.so", listed.stderr):
            continue  # the unit tests of a procedural macro, which need the compiler's libraries
        if listed.failure:
            listing.notes[f"{_target(program)} {BENCHMARK_ERROR}"] = listed.complaint
        elif ids:
            flags = _LIBTEST if is_libtest else _flags_of_criterion(build, run, program)
            found.append((replace(program, flags=flags), ids))
            listing.startup_s = max(listing.startup_s, listed.wall_s)
        elif not is_libtest:
            reason = "it lists no benchmark of libtest or Criterion"
            listing.notes[f"{_target(program)} {BENCHMARK_SKIPPED}"] = reason
    targets = Counter(_target(program) for program, _ in found)
    # The names of the files hold digests, so their order may differ between revisions.
    for program, ids in sorted(found, key=lambda each: (each[0].folder, each[0].path)):
        target = _target(program)
        label = Path(program.folder, target) if targets[target] > 1 else target
        program.benchmarks.update({f"{each} ({label})": each for each in ids})
        listing.programs.append(program)
    return listing


def arguments(build: Build, program: Program, ids: Sequence[str]) -> list[str]:
    chosen = ids if program.flags == _LIBTEST else [f"^(?:{'|'.join(map(_pattern, ids))})$"]
    flags = program.flags
    if build.length and (usual := _TIMES[0][1]) in flags:
        longer = f"--measurement-time={build.length.time_s:f}"
        flags = tuple(longer if flag == usual else flag for flag in flags)
    return _process(build, program, *flags, *chosen)


read = cargo.read


def _flags_of_criterion(build: Build, run: Run, program: Program) -> tuple[str, ...]:
    refuses = run(_process(build, program, "--list", *_TIMES[0])).failure
    return (*_CRITERION, *_TIMES[bool(refuses)])


def _pattern(name: str) -> str:
    if shortened := _SHORTENED.fullmatch(name):
        return f"{escaped(shortened[1])}.*"
    return "|".join({escaped(name): 0, escaped(re.sub(r" #\d+$", "", name)): 0})


def _target(program: Program) -> str:
    return Path(program.path).name.rpartition("-")[0]


def _package_of(path: Path, top: Path) -> str:
    """cargo runs a program in its package's folder. Its .d file names its first source file."""
    notes = path.with_suffix(".d")
    text = notes.read_text(errors="replace") if notes.exists() else ""
    if source := re.search(r"^([^#\n].*):$", text, re.MULTILINE):
        # The path is relative to the workspace, which holds the target folder.
        files = (folder / source[1].replace("\\ ", " ") for folder in path.parents)
        for folder in next(filter(Path.exists, files), top).parents:
            if folder.is_relative_to(top) and (folder / "Cargo.toml").exists():
                return str(folder.relative_to(top))
    return "."


def _process(build: Build, program: Program, *flags: str) -> list[str]:
    folder = build.folder / program.folder
    variables = {
        "CARGO_MANIFEST_DIR": str(folder),
        "CARGO_TARGET_DIR": str(build.scratch),
        "CRITERION_HOME": str(build.scratch / "criterion"),
    }
    return process(folder, [str(build.folder / program.path), "--bench", *flags], variables)
