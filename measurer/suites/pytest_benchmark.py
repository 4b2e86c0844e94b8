"""The tests of pytest that use the fixture `benchmark`."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from measurer.harnesses.suite import NANOSECONDS, Suite
from measurer.shared.results import BENCHMARK_ERROR, BENCHMARK_SKIPPED
from measurer.suites.programs import Build, CannotList, Listing, Program, Run, files_in, process

_PLUGINS = ".measure-plugins"
_PLUGIN = "measure_benchmarks"
_TEST_FILE = re.compile(r"(?!conftest).*(test|bench|perf).*\.py")
_TAKES_THE_FIXTURE = re.compile(rb"def \w+\([^)]*bench")
_NOT_SOURCES = {"build", "node_modules", "site-packages"}
_TIMES = ("--benchmark-max-time=0.03", "--benchmark-min-rounds=3")
_NO_TESTS = "exit code 5"  # our plugin leaves none to run


def benchmark_files(top: Path) -> Iterator[Path]:
    """Collecting only these is quick, and finds those that `testpaths` leaves out."""
    for path in files_in(top):
        is_source = _NOT_SOURCES.isdisjoint(path.relative_to(top).parts)
        is_test = is_source and _TEST_FILE.fullmatch(path.name) and path.is_file()
        if is_test and _TAKES_THE_FIXTURE.search(path.read_bytes()):
            yield path


def find(build: Build, run: Run, log: str) -> Listing:
    if not (files := [str(p.relative_to(build.folder)) for p in benchmark_files(build.folder)]):
        raise CannotList(
            "no test in $BUILD takes the fixture `benchmark`; a `build` of your own must begin "
            'with `cp -a "$SOURCE/." "$BUILD"`'
        )
    (build.folder / _PLUGINS).mkdir(exist_ok=True)
    plugin = Path(__file__).with_name("pytest_plugin.py")
    shutil.copyfile(plugin, build.folder / _PLUGINS / f"{_PLUGIN}.py")
    venvs = sorted(path.parent.name for path in build.folder.glob("*/pyvenv.cfg"))
    program = Program(path=f"{venvs[0]}/bin/python" if venvs else "")
    # This also compiles the modules, so that no trial has to.
    listed = run(_process(build, program, files, PYTHONDONTWRITEBYTECODE=""))
    listing = Listing(programs=[program], startup_s=listed.wall_s)
    for name, kind, value in map(json.loads, listed.stdout.splitlines()):
        shown = name.replace(f"{build.folder}/", "")  # a parameter may be the path of a file
        if kind == "listed":
            program.benchmarks[shown] = name
        else:
            listing.notes[f"{shown} {kind}"] = value
    if not listed.stdout and listed.failure != _NO_TESTS:
        raise CannotList(f"pytest could not list the benchmarks: {listed.complaint}")
    return listing


def arguments(build: Build, program: Program, ids: Sequence[str]) -> list[str]:
    files = list(dict.fromkeys(each.partition("::")[0] for each in ids))
    chosen = json.dumps(ids, ensure_ascii=False)
    return _process(build, program, files, MEASURE_BENCHMARKS=chosen, PYTHONDONTWRITEBYTECODE="1")


def read(text: str, suite: Suite) -> None:
    for name, kind, value in map(json.loads, text.splitlines()):
        if kind == BENCHMARK_ERROR:
            suite.fail(name, value)
        elif kind == BENCHMARK_SKIPPED:
            suite.skip(name, value)
        else:
            suite.add(name, {"ns/op": value * NANOSECONDS["s"]})


def _process(build: Build, program: Program, files: Sequence[str], **variables: str) -> list[str]:
    top, python = build.folder, "python3"
    # The shell's PYTHONPATH is left out, since it may lead to the working copy.
    paths = [str(top / _PLUGINS), build.variables.get("PYTHONPATH", "")]
    if program.path:
        python = str(top / program.path)
        inherited = build.variables.get("PATH") or os.environ.get("PATH", os.defpath)
        variables["PATH"] = f"{os.path.dirname(python)}:{inherited}"
    else:
        paths += [str(top / "src"), str(top)]
    variables["PYTHONPATH"] = ":".join(filter(None, paths))
    variables["HYPOTHESIS_STORAGE_DIRECTORY"] = str(build.scratch / "hypothesis")
    variables["PYTEST_XDIST_WORKER"] = ""  # if inherited, it turns the timing off
    options = (
        *("-p", _PLUGIN, "-q", "--rootdir=.", "--continue-on-collection-errors", *_TIMES),
        *("-o", f"cache_dir={build.scratch}/pytest", f"--benchmark-storage={build.scratch}/saved"),
    )
    longer = [f"--benchmark-max-time={build.length.time_s:f}"] if build.length else []
    return process(
        top, [python, "-m", "pytest", *options, *longer, *files], variables, results_on_3=True
    )
