"""Names the branches that clang's source coverage saw taken."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

import msgspec

from measurer.coverage.llvm import run_tool
from measurer.errors import CannotMeasure

_FLAGS = "compile and link it with -fprofile-instr-generate -fcoverage-mapping"
_VERSION = "LLVM's tools on PATH must be of the same version as the clang that built it"
_EXPANSION = 1  # the kind of region that is a use of a macro


class Function(msgspec.Struct):
    """From `llvm-cov export`. A `file` is an index of `filenames`, and each macro use has one."""

    filenames: list[str]
    # line, column, last line, last column, count, file, expanded file, kind
    regions: list[list[int]]
    # line, column, last line, last column, times true, times false, file, ...
    branches: list[list[int]]


class _Data(msgspec.Struct):
    functions: list[Function]


class _Export(msgspec.Struct):
    data: list[_Data]


def only_profile(program: Path, profiles: Path) -> Path:
    """The one file that all runs of the program add to."""
    found = list(profiles.glob("*.profraw"))
    if not found:
        raise CannotMeasure(f"{program} records no coverage; {_FLAGS}")
    if len(found) > 1:
        raise CannotMeasure(
            f"{program} has coverage in a shared library or another program, which would not be "
            "counted; link that code statically"
        )
    return found[0]


def taken_branches(program: Path, profiles: Path) -> list[str]:
    merged = profiles / "merged.profdata"
    raw = only_profile(program, profiles)
    run_tool("llvm-profdata", "merge", "-sparse", raw, "-o", merged, remedy=_VERSION)
    export = ("export", "-skip-expansions", "-num-threads=1", f"-instr-profile={merged}", program)
    exported = run_tool("llvm-cov", *export, remedy=f"{_FLAGS}. {_VERSION}")
    functions = msgspec.json.decode(exported, type=_Export).data[0].functions
    if not any(function.branches for function in functions):
        raise CannotMeasure(
            f"{program} has no branch with coverage; {_FLAGS}, with clang 12 or later. "
            "Code in system headers gets no coverage"
        )
    return name_branches(functions)


def name_branches(functions: Sequence[Function]) -> list[str]:
    """Each branch of the source counts once, however many copies of it a template has."""
    labels = _file_labels(functions)
    names: set[str] = set()
    for function in functions:
        uses = {region[6]: region for region in function.regions if region[7] == _EXPANSION}
        for line, column, last_line, last_column, true, false, file, *_ in function.branches:
            if not (true or false):
                continue
            place = f"{labels[function.filenames[file]]}:{line}:{column}-{last_line}:{last_column}"
            use = uses.get(file)
            while use:
                place = f"{labels[function.filenames[use[5]]]}:{use[0]}:{use[1]}>{place}"
                use = uses.get(use[5])
            names.update(f"{place}:{way}" for way, count in (("T", true), ("F", false)) if count)
    return sorted(names)


def _file_labels(functions: Sequence[Function]) -> dict[str, str]:
    """Folders differ between builds, so files of one name are told apart by where their code is."""
    shapes: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for function in functions:
        for region in function.regions:
            shapes[function.filenames[region[5]]].add(tuple(region[:4]))
    paths = sorted({path for function in functions for path in function.filenames})
    namesakes = Counter(PurePath(path).name for path in paths)
    labels: dict[str, str] = {}
    copies: Counter[str] = Counter()
    for path in paths:
        label = PurePath(path).name
        if namesakes[label] > 1:
            label += "#" + hashlib.sha256(repr(sorted(shapes[path])).encode()).hexdigest()[:6]
        copies[label] += 1
        labels[path] = label if copies[label] == 1 else f"{label}.{copies[label]}"
    return labels
