"""The XML of Catch2, versions 2 and 3. Its JSON leaves benchmarks out."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

from measurer.harnesses.suite import Suite

REMEDY = (
    "pass `--reporter xml` and, if the tests print too, `--out out.xml` with `measure: cat out.xml`"
)

# Parsing begins at the root, so no entity can have been declared.
_START = re.compile(r"<(Catch2TestRun|Catch) name=")
_PROBLEMS = ("Exception", "Failure", "FatalErrorCondition")
_MOST_NAME_CHARS = 2000


def read(text: str, suite: Suite) -> None:
    for document in _documents(text):
        # Tests run in a random order, and two may differ in their tags alone.
        for test in sorted(document.iter("TestCase"), key=lambda each: each.get("tags", "")):
            _read_test(test, suite)
    if not (suite.has_values or suite.errors):  # unit tests may be skipped too
        raise ValueError("it holds no benchmark")


def _documents(text: str) -> Iterator[Element]:
    end = 0
    while start := _START.search(text, end):
        closing = f"</{start[1]}>"
        if (end := text.find(closing, start.start())) < 0:
            raise ValueError("its XML is cut short")
        try:
            yield fromstring(text[start.start() : end] + closing)
        except ParseError as error:
            line = text.count("\n", 0, start.start()) + error.position[0]
            raise ValueError(f"its XML breaks in line {line}") from None


def _read_test(test: Element, suite: Suite) -> None:
    title, found = test.get("name", ""), list(_benchmarks_in(test))
    has_failed = test.find("OverallResult[@success='false']") is not None
    problem = _problem_of(test) if has_failed else ""
    for path, benchmark in found:
        name = suite.distinct(path)
        if (failed := benchmark.find("failed")) is not None:
            suite.fail(name, failed.get("message", ""))
        elif has_failed:  # the time of code that gives a wrong answer says nothing
            suite.fail(name, problem)
        else:
            suite.add(name, {"ns/op": _mean_ns(benchmark)})
    if has_failed and not found:
        suite.fail(title, problem)
    elif (skip := test.find(".//Skip")) is not None and not found:
        suite.skip(title, skip.text or "")


def _benchmarks_in(test: Element) -> Iterator[tuple[str, Element]]:
    """In the order in which they ran, each named after its test and its sections."""
    waiting = [("", test)]
    while waiting:
        path, element = waiting.pop()
        if len(path := path + element.get("name", "")) > _MOST_NAME_CHARS:
            raise ValueError(f"the name {path[:60]!r} has over {_MOST_NAME_CHARS:,} characters")
        if element.tag == "BenchmarkResults":
            yield path, element
        inner = [each for each in element if each.tag in ("Section", "BenchmarkResults")]
        waiting += [(f"{path} / ", each) for each in reversed(inner)]


def _problem_of(test: Element) -> str:
    for element in test.iter():
        if element.tag == "Expression" and element.get("success") == "false":
            return f"{element.get('type')}({element.findtext('Original', '').strip()}) failed"
        if element.tag in _PROBLEMS:
            return element.text or ""
    return "its test failed"


def _mean_ns(benchmark: Element) -> float:
    if (mean := benchmark.find("mean")) is None:
        raise ValueError(f"{benchmark.get('name', '')[:60]!r} has no mean")
    # Catch2 follows the program's locale, in which 5.992 may be a thousand times as much.
    others = (benchmark.get(key, "") for key in ("clockResolution", "estimatedDuration"))
    if any("," in number for number in (*mean.attrib.values(), *others)):
        raise ValueError("its numbers have a locale's commas, so set `env: {LC_ALL: C}`")
    return float(mean.get("value", ""))
