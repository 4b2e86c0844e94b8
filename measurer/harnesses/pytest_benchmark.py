"""pytest-benchmark's JSON, and pytest's summary, which alone says what failed or was skipped."""

import re

import msgspec

from measurer.harnesses.documents import documents
from measurer.harnesses.suite import NANOSECONDS, Suite

REMEDY = "pass --benchmark-json=/dev/stdout"

_SUMMARY = "= short test summary info ="
# A test's parameters may hold " - ". Unless told otherwise, pytest names a skip only by its line.
_OUTCOME = re.compile(
    r"^(FAILED|ERROR|SKIPPED|XFAIL) "
    r"(?:\[\d+\] (.+?): (.*)|([^\s\[][^\[\n]*?(?:\[.*?\])?)(?: - (.*))?)$",
    re.MULTILINE,
)
_FAILURES = re.compile(r"^=* ?(?:\d+ \w+, )*\d+ (?:failed|errors?)\b.* in [\d.]+s", re.MULTILINE)
_NO_BENCHMARK = "Skipping non-benchmark"


class _Stats(msgspec.Struct):
    median: float


class _Entry(msgspec.Struct):
    fullname: str
    stats: _Stats


def read(text: str, suite: Suite) -> None:
    for outcome, line, reason, test, message in _OUTCOME.findall(text.partition(_SUMMARY)[2]):
        if outcome in ("FAILED", "ERROR"):
            suite.fail(test or line, message)
        elif _NO_BENCHMARK not in reason + message:
            suite.skip(test or line, (reason or message).removeprefix("Skipped: "))
    # A test that fails after it was timed is in the JSON like any other.
    if not suite.errors and _FAILURES.search(text):
        suite.fail("pytest", "tests failed; pass -ra to name them")
    if not (found := list(documents(text))):
        raise ValueError("it holds no benchmark")
    for document in found:
        for entry in msgspec.convert(document["benchmarks"], list[_Entry]):
            time_ns = entry.stats.median * NANOSECONDS["s"]
            suite.add(suite.distinct(entry.fullname), {"ns/op": time_ns})
