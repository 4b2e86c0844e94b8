"""Finds the kind of a repository's benchmarks, and writes the file of `dispatcher gate`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dispatcher.config.repository import AXIS, WORKING_TREE
from dispatcher.errors import UsageError
from dispatcher.revisions.git import Repository
from dispatcher.wording import listed

_OF_OTHERS = ("vendor", "testdata", "third_party", "thirdparty", "external", "node_modules")


class _Signs(NamedTuple):
    files: tuple[str, ...]
    patterns: tuple[str, ...]  # each is on some line of the file
    project: str | None = None  # a file that our build needs


_SIGNS = {
    "go": _Signs(("*_test.go",), ("^func Benchmark",), "**/go.mod"),
    "cargo": _Signs(("*.rs",), (r"^\s*#\[bench\]|criterion_(main|group)!",), "**/Cargo.toml"),
    "pytest": _Signs(
        ("*test*.py", "*bench*.py", "*perf*.py"),
        (r"def test", r"def test.*[(, ]benchmark *[,:)]|^\s*@benchmark\b|\sbenchmark(\.\w+)?\("),
    ),
    "google-benchmark": _Signs(
        ("*.cc", "*.cpp", "*.cxx"),
        (r"^\s*BENCHMARK\w*\(", r"benchmark::State|benchmark/benchmark\.h"),
        "CMakeLists.txt",
    ),
}
KINDS = tuple(_SIGNS)
# A gate passes only if its noisiest benchmark does, and only that one runs so often.
GATE_MAX_TRIALS = 500

_OPTION = re.compile(r"(?i:option)\s*\(\s*(\w*BENCH\w*)")
_NOT_TO_TURN_ON = re.compile(r"^BENCHMARK_|(^|_)(NO|DISABLE|SKIP|SYSTEM|EXTERNAL|INSTALL)(_|$)")
_CMAKE = r"""cp -a "$SOURCE/." "$BUILD"
cd "$BUILD"
cmake -S . -B .build -DCMAKE_BUILD_TYPE=Release -DBENCHMARK_ENABLE_TESTING=OFF{options}
cmake --build .build --parallel "$(nproc)"
find . -type f -executable ! -name '*.so*' ! -path '*/CMakeFiles/*' ! -path '*/_deps/*' \
  -exec grep -qaE 'libbenchmark[_a-z]*\.so|benchmark_list_tests' {{}} \; \
  ! -exec grep -qI . {{}} \; -print | sort > .programs
"""
_EACH_PROGRAM = 'cd "$BUILD"; while IFS= read -r -u 4 program; do "$program"; done 4< .programs'


class Found(NamedTuple):
    kind: str
    files: Sequence[str]  # with benchmarks


def find_suite(repository: Repository, kind: str | None) -> Found:
    """In the working tree. A `kind` that the user names is taken on trust."""
    if kind is not None and kind not in KINDS:
        raise UsageError(f"--suite: there is no kind {kind!r}\n  -> use one of {', '.join(KINDS)}")
    found = [Found(each, _files(repository, _SIGNS[each])) for each in ([kind] if kind else KINDS)]
    found = [each for each in found if each.files or kind]
    if not found:
        raise UsageError(
            f"{repository.folder} has no benchmarks of Go, cargo, pytest-benchmark or Google "
            "Benchmark\n  -> if it has, name their kind with --suite; for any other program, "
            "write a file with `command` and `gate: true`, as `dispatcher init nightly` shows"
        )
    if len(found) > 1:
        kinds = listed([f"{each.kind} (as in {each.files[0]})" for each in found])
        raise UsageError(
            f"{repository.folder} has several suites: {kinds}\n"
            f"  -> choose one, as in `--suite {found[0].kind}`"
        )
    (suite,) = found
    if (project := _SIGNS[suite.kind].project) and not _grep(repository, ("",), (project,)):
        raise UsageError(
            f"`suite: {suite.kind}` is built from a {project.removeprefix('**/')}, and "
            f"{repository.folder} has none\n  -> write a file with `suite: {suite.kind}` and a "
            "`build` of your own, and pass it to `dispatcher run`"
        )
    return suite


def gate_keys(repository: Repository, kind: str, baseline: str) -> dict[str, object]:
    """The file that `dispatcher gate` stands for."""
    keys: dict[str, object] = {
        "repository": str(repository.folder),
        "matrix": {AXIS: [baseline, WORKING_TREE]},
        "suite": kind,
    }
    if kind == "google-benchmark":
        build = _CMAKE.format(options="".join(f" -D{name}=ON" for name in _options(repository)))
        keys |= {"build": [{"per": [AXIS], "command": build}], "command": _EACH_PROGRAM}
    keys |= {"trials": "auto", "max_trials": GATE_MAX_TRIALS}
    return keys | {"threshold": "5%", "gate": True, "timeout": "10m"}


def _options(repository: Repository) -> list[str]:
    """Most projects build their benchmarks only if an option of CMake says so."""
    lines = repository.git.ask("grep", "--untracked", "-hF", "BENCH", "--", "*CMakeLists.txt")
    return sorted({name for name in _OPTION.findall(lines) if not _NOT_TO_TURN_ON.search(name)})


def _files(repository: Repository, signs: _Signs) -> list[str]:
    return _grep(repository, signs.patterns, [f"**/{name}" for name in signs.files])


def _grep(repository: Repository, patterns: Sequence[str], globs: Sequence[str]) -> list[str]:
    paths = [f":(glob){glob}" for glob in globs]
    paths += [f":(glob,exclude)**/{folder}/**" for folder in _OF_OTHERS]
    options = ("--untracked", "--no-recurse-submodules", "--no-color", "-lzE", "--all-match")
    words = (word for pattern in patterns for word in ("-e", pattern))
    return repository.git.ask("grep", *options, *words, "--", *paths).split("\0")[:-1]
