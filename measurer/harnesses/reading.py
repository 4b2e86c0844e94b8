"""Reads a harness's output, whichever harness it is."""

import contextlib
import re

import msgspec

from measurer.harnesses import (
    cargo,
    catch2,
    go,
    google_benchmark,
    jmh,
    pyperf,
    pytest_benchmark,
    vitest,
)
from measurer.harnesses.suite import Suite
from measurer.shared.recipe import Harness
from measurer.shared.results import Metrics

MAX_ROW_BYTES = 4 * 2**20

_READERS = {
    "google-benchmark": (google_benchmark.read, google_benchmark.REMEDY),
    "pytest-benchmark": (pytest_benchmark.read, pytest_benchmark.REMEDY),
    "go": (go.read, go.REMEDY),
    "cargo": (cargo.read, cargo.REMEDY),
    "jmh": (jmh.read, jmh.REMEDY),
    "pyperf": (pyperf.read, pyperf.REMEDY),
    "vitest": (vitest.read, vitest.REMEDY),
    "catch2": (catch2.read, catch2.REMEDY),
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m|\x1b\(B")
_MOST_NAMED = 3


def read_output(harness: Harness, output: bytes, beside: bytes = b"") -> Metrics:
    """Raises `ValueError`, whose message is a trial's reason for failing.

    `beside` is what `command` printed before `measure` did. It may tell of errors and skips.
    """
    (read, remedy), text, suite = _READERS[harness], _text_of(output), Suite()
    try:
        read(text, suite)
        if suite.is_empty:
            raise ValueError("it holds no benchmark")
    except (ValueError, msgspec.ValidationError) as error:
        start = "\n".join(text[:1000].strip().split("\n")[:3])[:160]
        shown = f"It starts {start!r}" if start else "It is empty"
        raise ValueError(f"no output of {harness}: {error}; {remedy}. {shown}") from None
    suite.take_notes_of(_as_far_as_possible(harness, beside))
    if suite.errors and not suite.has_values:
        raise ValueError(f"no benchmark succeeded; {_failures(suite)}")
    if len(msgspec.json.encode(metrics := suite.metrics())) > MAX_ROW_BYTES:
        raise ValueError(
            f"the output has {len(metrics):,} metrics, which take more than "
            f"{MAX_ROW_BYTES // 2**20} MiB; split the suite along an axis"
        )
    return metrics


def failed_benchmarks(harness: Harness, output: bytes) -> str:
    """In words, for the reason of a command that failed. Empty if the output names none."""
    return _failures(_as_far_as_possible(harness, output))


def _as_far_as_possible(harness: Harness, output: bytes) -> Suite:
    suite = Suite()
    with contextlib.suppress(ValueError, msgspec.ValidationError):
        _READERS[harness][0](_text_of(output), suite)
    return suite


def _failures(suite: Suite) -> str:
    names = [ascii(name[:120])[1:-1] for name in list(suite.errors)[:_MOST_NAMED]]
    more = len(suite.errors) - len(names)
    return f"{', '.join(names)}{f' and {more:,} more' if more else ''} failed" if names else ""


def _text_of(output: bytes) -> str:
    return _COLOUR.sub("", output.decode(errors="replace")).replace("\r\n", "\n")
