"""The lines of libtest, as `cargo bench` prints them, and those of Criterion."""

import re

from measurer.harnesses.suite import NANOSECONDS, Suite
from measurer.shared.results import UNREADABLE

REMEDY = "run `cargo bench 2>&1`, on benchmarks of libtest or Criterion"

_TARGET = re.compile(r" +Running .*[/ ]([\w-]+)-[0-9a-f]{16}\)?$")
# Rust writes numbers this way in every locale. Any other way could be misread a thousandfold.
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_RESULT = re.compile(rf"bench: +({_NUMBER}) (\S+)(?: \(\+/- [\d,.]+\))?(?: = ({_NUMBER}) MB/s)?")
# Criterion's own format. Its estimate stands between the ends of an interval, and a change has %.
_STARTED = re.compile(r"Benchmarking (.+): Warming up for ")
_ESTIMATE = re.compile(r"(.*?)time: {3}\[([^%\]]*)\]")
_TIMES = {"ps": 1e-3, "\N{MICRO SIGN}s": 1e3, **NANOSECONDS}


def read(text: str, suite: Suite) -> None:
    target, waiting, last_line = "", None, ""
    for line in text.split("\n"):
        if running := _TARGET.match(line):
            target = f" ({running[1]})"
        name, dots, rest = line.rpartition(" ... ")
        if dots and name.startswith("test "):
            _give_up(suite, waiting)
            waiting = suite.distinct(name[5:].strip() + target)
        elif started := _STARTED.search(line):
            _give_up(suite, waiting)
            waiting = suite.distinct(started[1] + target)
        if estimate := _ESTIMATE.match(line):
            # Without standard error, the name is known only here. A long one has a line to itself.
            name = waiting or suite.distinct((estimate[1].strip() or last_line) + target)
            _take_estimate(suite, name, estimate[2].split())
            waiting = None
        # What a benchmark prints may come between its name and its result.
        elif waiting and _take_result(suite, waiting, rest.strip()):
            waiting = None
        last_line = line.strip()
    _give_up(suite, waiting)
    if not (suite.has_values or suite.errors):  # cargo lists unit tests as ignored, in any format
        raise ValueError("it holds no benchmark")


def _take_estimate(suite: Suite, name: str, words: list[str]) -> None:
    if len(words) != 6 or not re.fullmatch(_NUMBER, words[2]):
        suite.fail(name, UNREADABLE)
    elif words[3] in _TIMES:
        suite.add(name, {"ns/op": _number(words[2]) * _TIMES[words[3]]})
    else:
        suite.add(name, {f"{words[3]}/op": _number(words[2])})


def _take_result(suite: Suite, name: str, text: str) -> bool:
    if found := re.search(r"^bench:|bench: +\d", text):
        if not (result := _RESULT.fullmatch(text, found.start())):
            raise ValueError(f"the result {text[:60]!r} cannot be read")
        value, (unit, per_iteration, _) = _number(result[1]), result[2].partition("/iter")
        if per_iteration and unit in _TIMES:
            values = {"ns/op": value * _TIMES[unit]}
        else:
            values = {f"{unit}/op" if per_iteration else unit: value}
        suite.add(name, values | ({"MB/s": _number(result[3])} if result[3] else {}))
    elif text == "FAILED":
        suite.fail(name, "it panicked")
    elif text.partition(",")[0] == "ignored":
        suite.skip(name, text)
    else:
        return text == "ok"  # a test
    return True


def _give_up(suite: Suite, name: str | None) -> None:
    if name:
        suite.fail(name, UNREADABLE)


def _number(text: str) -> float:
    return float(text.replace(",", ""))
