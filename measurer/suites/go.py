"""The programs that `go test -c` makes."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from measurer.harnesses import go
from measurer.harnesses.suite import Suite
from measurer.shared.results import BENCHMARK_ERROR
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

_TIME = "20ms"  # Go's search for the number of iterations takes nearly as long again
# With -test.v, a name is printed before its benchmark starts, and again after `--- FAIL: `.
_STARTED = re.compile(r"(?<!: )(Benchmark\S*)$", re.MULTILINE)
_MEASURED = re.compile(r"(Benchmark\S*) *\t")
_PACKAGE = re.compile(r"^pkg: (.*)\n", re.MULTILINE)


def find(build: Build, run: Run, log: str) -> Listing:
    listing, found = Listing(), []
    if not (paths := list(filter(_is_test_program, files_in(build.folder)))):
        raise CannotList(
            "$BUILD has no program NAME.test, so no package has benchmarks; a `build` of your own "
            "must leave one in the folder of each package, as `go test -c` does"
        )
    for path in paths:
        relative = path.relative_to(build.folder)
        program = Program(path=str(relative), folder=str(relative.parent))
        listed = run(_process(build, program, "-test.list=^Benchmark"))
        if listed.failure:
            listing.notes[f"{relative} {BENCHMARK_ERROR}"] = listed.complaint
            continue
        package, ids = _discover(build, run, program, _STARTED.findall(listed.stdout))
        found.append((program, package, ids))
        listing.programs.append(program)
        listing.startup_s = max(listing.startup_s, listed.wall_s)
    packages = Counter(_unversioned(package, program.folder) for program, package, _ in found)
    for program, package, ids in found:
        plain = _unversioned(package, program.folder)
        name = plain if packages[plain] == 1 else package
        program.benchmarks.update({f"{each} ({name})": each for each in ids})
    return listing


def arguments(build: Build, program: Program, ids: Sequence[str]) -> list[str]:
    time = f"{build.length.iterations}x" if build.length else _TIME
    return _benchmarks(build, program, ids, f"-test.benchtime={time}", "-test.benchmem")


def read(text: str, suite: Suite) -> None:
    go.read(_PACKAGE.sub("", text), suite)


def _unversioned(package: str, folder: str) -> str:
    """Without its module's `/v2`, which a release may change. A folder of that name stays."""
    within = "" if folder == "." else f"/{folder}"
    return re.sub(rf"/v\d+(?={re.escape(within)}$)", "", package)


def _is_test_program(path: Path) -> bool:
    """A project may have scripts with such a name."""
    if path.suffix != ".test" or not os.access(path, os.X_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _discover(build: Build, run: Run, program: Program, tops: list[str]) -> tuple[str, list[str]]:
    """Sub-benchmarks are made by running code, so each benchmark is run for one iteration."""
    package, ids, crashed = program.folder, dict[str, None](), list[str]()
    while tops:
        skip = [f"-test.skip={_pattern(crashed)}"] if crashed else []
        output = run(_benchmarks(build, program, tops, "-test.benchtime=1x", *skip))
        package = named[1] if (named := _PACKAGE.search(output.stdout)) else package
        printed = dict.fromkeys(_STARTED.findall(output.stdout))
        started = [name for name in printed if name.partition("/")[0] in tops]
        if crashed and not started:  # before Go 1.20, which has no -test.skip
            tops, crashed = tops[1:], []
            continue
        ids.update(dict.fromkeys(_leaves(started, _MEASURED.findall(output.stdout))))
        if not output.failure or re.search(r"^FAIL$", output.stdout, re.MULTILINE):
            break
        last = started[-1] if started else tops[0]
        ids[last] = None
        tops = tops[tops.index(last.partition("/")[0]) :]
        if "/" in last and last not in crashed:
            crashed.append(last)
        else:
            tops, crashed = tops[1:], []
    return package, list(ids)


def _leaves(started: Sequence[str], results: Sequence[str]) -> Iterable[str]:
    """A parent's parts follow it at once. But `a/b` may also be a sibling of `a`."""
    measured = {*results, *(re.sub(r"-\d+$", "", name) for name in results)}
    for name, following in zip(started, [*started[1:], ""], strict=False):
        if not following.startswith(f"{name}/") or name in measured:
            yield name


def _pattern(ids: Iterable[str]) -> str:
    """Go takes the first alternative that fits, even in part, so the shortest come first."""
    parts = sorted((each.split("/") for each in ids), key=len)
    return "|".join("/".join(f"^{escaped(part)}$" for part in each) for each in parts)


def _benchmarks(build: Build, program: Program, ids: Sequence[str], *flags: str) -> list[str]:
    return _process(
        build, program, "-test.run=^$", "-test.v", f"-test.bench={_pattern(ids)}", *flags
    )


def _process(build: Build, program: Program, *flags: str) -> list[str]:
    return process(build.folder / program.folder, [str(build.folder / program.path), *flags])
