"""The lines of `go test -bench`."""

import re
from collections.abc import Callable

from measurer.harnesses.suite import Suite
from measurer.shared.results import UNREADABLE

REMEDY = "run `go test -run '^$' -bench .`, without -json"

_NAME = re.compile(r"Benchmark(?![a-z])\S*")
_NAME_OF_A_RESULT = re.compile(rf"{_NAME.pattern} *\t")
_VALUE = r"[-+]?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|NaN|Inf)"
_RESULT = re.compile(rf"\s+(\d+)((?:\s+{_VALUE}\s+\S+)+)")
_ITERATIONS = re.compile(r"(?<!\d)\d+\t")
_TIME = re.compile(r"\d\t +\S+ ns/op\b")
_OUTCOME = re.compile(r"--- (FAIL|SKIP): (Benchmark\S*)")
_LOGGED = re.compile(r" +\S+\.go:\d+: (.*)")
_PACKAGE_FAILED = re.compile(r"FAIL\t(\S+)")
_PART = re.compile(r".*?(?:^(?:ok  |FAIL)\t[^\n]*|\Z)", re.MULTILINE | re.DOTALL)  # a package's
_PACKAGE = re.compile(r"^pkg: .*", re.MULTILINE)
_PROCESSORS = re.compile(r"-\d+$")

_Benchmark = tuple[str, str]  # its package, and its name as printed


class _Reader:
    def __init__(self) -> None:
        self.results: list[tuple[_Benchmark, dict[str, float]]] = []
        self.outcomes: dict[str, dict[_Benchmark, str]] = {"FAIL": {}, "SKIP": {}}
        self.broken: dict[str, str] = {}  # packages
        self.bare: set[_Benchmark] = set()  # printed with no -N
        self.is_verbose = False
        self._package = self._announced = self._logged = self._panic = ""
        self._waiting: _Benchmark | None = None  # named, but it printed before its result came
        self._untold: tuple[str, _Benchmark] | None = None  # without -v, the reason comes after

    def take(self, line: str) -> None:
        untold, self._untold = self._untold, None
        line = self._without_printed_text(line)
        if name := _NAME.match(line):
            self._take_name((self._package, name[0]), line[name.end() :])
        elif logged := _LOGGED.match(line):
            self._logged = logged[1]
            if untold:
                self.outcomes[untold[0]][untold[1]] = logged[1]
        elif line.startswith("pkg: "):
            self.finish()
            self._package, self._panic = line[5:].strip(), ""
        elif line.startswith("panic: "):
            self._panic = line
        elif failed := _PACKAGE_FAILED.match(line):
            self.finish()
            self.broken[failed[1]], self._panic = self._panic or "its package failed", ""
        else:
            self._take_rest(line)

    def finish(self) -> None:
        if self._waiting:
            self.outcomes["FAIL"][self._waiting] = self._panic or UNREADABLE
            self._waiting = None

    def _without_printed_text(self, line: str) -> str:
        """What a benchmark prints with no newline comes before its name, on the same line."""
        if _LOGGED.match(line) or not (found := _NAME_OF_A_RESULT.search(line)):
            return line
        announced = line.rfind(self._announced, 0, found.end()) if self._announced else -1
        return line[max(found.start(), announced) :]

    def _take_name(self, benchmark: _Benchmark, rest: str) -> None:
        if not rest.strip() and "\t" not in rest:
            self.bare.add(benchmark)
            self.is_verbose, self._announced, self._logged = True, benchmark[1], ""
        elif _RESULT.fullmatch(rest.rstrip()) or rest.lstrip(" ").startswith("\t"):
            self.finish()
            self._waiting = benchmark
            if not self._take_result(rest):
                self._take_rest(rest)

    def _take_rest(self, text: str) -> None:
        if outcome := _OUTCOME.search(text):
            benchmark = self._package, outcome[2]
            if self._waiting == benchmark:
                self._waiting = None
            elif not self.is_verbose:
                self.bare.add(benchmark)
            self.outcomes[outcome[1]][benchmark] = self._logged if self.is_verbose else ""
            self._untold = None if self.is_verbose else (outcome[1], benchmark)
        elif self._waiting and (found := _ITERATIONS.search(text)):
            self._take_result(f" {text[found.start() :]}")
        elif not self._waiting and _TIME.search(text):
            self.outcomes["FAIL"][self._package, self._announced or "a benchmark"] = UNREADABLE

    def _take_result(self, text: str) -> bool:
        if not (result := _RESULT.fullmatch(text.rstrip())):
            return False
        assert self._waiting
        fields = result[2].split()
        if result[1] == "0":  # it asked to be skipped after its first iteration
            self.outcomes["SKIP"][self._waiting] = self._logged if self.is_verbose else ""
        else:
            values = dict(zip(fields[1::2], map(float, fields[::2]), strict=True))
            self.results.append((self._waiting, values))
        self._waiting = None
        return True


def read(text: str, suite: Suite) -> None:
    reader = _Reader()
    for part in _PART.findall(text):
        # Without -v, a benchmark that fails at once is told of before its package is named.
        reader.take(named[0] if (named := _PACKAGE.search(part)) else "pkg: ")
        for line in part.split("\n"):
            reader.take(line)
    reader.finish()
    name_of, failed = _naming(reader), reader.outcomes["FAIL"]
    for benchmark, values in reader.results:
        suite.add(name_of(benchmark), values)
    # A benchmark fails with each of its parts, and a package with each of its benchmarks.
    parents = {(package, name.rpartition("/")[0]) for package, name in failed}
    for benchmark, message in failed.items():
        if benchmark not in parents:
            suite.fail(name_of(benchmark), message)
    explained = {package for package, _ in failed}
    for package, message in reader.broken.items():
        if package not in explained:
            suite.fail(package, message)
    for benchmark, reason in reader.outcomes["SKIP"].items():
        suite.skip(name_of(benchmark), reason)


def _naming(reader: _Reader) -> Callable[[_Benchmark], str]:
    """Go adds -GOMAXPROCS unless that is 1. A -N that only some have tells them apart."""
    measured = {benchmark for benchmark, _ in reader.results}
    endings = {"".join(_PROCESSORS.findall(name)) for _, name in measured}
    # With -v, a name that came alone first is whole, though it ends as sha-256 does.
    is_whole = reader.is_verbose and measured <= reader.bare
    suffix = endings.pop() if len(endings) == 1 and not is_whole else ""

    def name_of(benchmark: _Benchmark) -> str:
        package, name = benchmark
        if benchmark in measured or benchmark not in reader.bare:
            name = name.removesuffix(suffix)
        return f"{name} ({package})" if package else name

    return name_of
