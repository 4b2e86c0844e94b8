"""The lines of libtest, as `cargo bench` prints them, and Criterion in its `bencher` format."""

import re

from measurer.harnesses.suite import NANOSECONDS, Suite

REMEDY = "run `cargo bench`, and for Criterion add `-- --output-format bencher`"

_TARGET = re.compile(r" +Running .*[/ ]([\w-]+)-[0-9a-f]{16}\)?$")
# Rust writes numbers this way in every locale. Any other way could be misread a thousandfold.
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_RESULT = re.compile(rf"bench: +({_NUMBER}) (\S+)(?: \(\+/- [\d,.]+\))?(?: = ({_NUMBER}) MB/s)?")
_TIMES = {"ps": 1e-3, "\N{MICRO SIGN}s": 1e3, **NANOSECONDS}


def read(text: str, suite: Suite) -> None:
    target, waiting = "", None
    for line in text.split("\n"):
        if running := _TARGET.match(line):
            target = f" ({running[1]})"
        name, dots, rest = line.rpartition(" ... ")
        if dots and name.startswith("test "):
            _give_up(suite, waiting)
            waiting = suite.distinct(name[5:].strip() + target)
        # What a benchmark prints may come between its name and its result.
        if waiting and _take_result(suite, waiting, rest.strip()):
            waiting = None
    _give_up(suite, waiting)


def _take_result(suite: Suite, name: str, text: str) -> bool:
    if text.startswith("bench:"):
        if not (result := _RESULT.fullmatch(text)):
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
        suite.fail(name, "it printed no result")


def _number(text: str) -> float:
    return float(text.replace(",", ""))
