"""Reads the JSON object that `measure` prints or a Python worker returns."""

import re
from typing import Any

import msgspec

from measurer.shared.recipe import Recipe
from measurer.shared.results import Metrics

MAX_METRICS_BYTES = 1024 * 1024
MAX_BYTES_WITH_SETS = 64 * 1024 * 1024
MAX_METRICS_DEPTH = 32

# As C, Python and JavaScript print them. Strings are matched so as to be passed over.
_NOT_FINITE = rb'(?i)("(?:[^"\\]+|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity)\b'
_OF_A_HARNESS = (
    rb'"benchmarks": ?\[|"jmhVersion"|<BenchmarkResults |"machine_info"| ns/op\b| \.\.\. bench:'
)


def most_bytes_of(recipe: Recipe) -> int:
    return MAX_BYTES_WITH_SETS if recipe.sets else MAX_METRICS_BYTES


def parse_metrics(text: bytes, most_bytes: int = MAX_METRICS_BYTES) -> Metrics:
    """Raises `ValueError`, whose message says what the text is instead."""
    try:
        return _parse(text, most_bytes)
    except ValueError as error:
        if re.search(_OF_A_HARNESS, text):
            raise ValueError(f"{error}. For a benchmark suite's output, set `harness`") from None
        raise


def _parse(text: bytes, most_bytes: int) -> Metrics:
    if len(text) > most_bytes:
        raise ValueError(f"more than {most_bytes // 2**20} MiB; keep bulk in `outputs`")
    if not text.strip():
        raise ValueError("nothing, where one JSON object is needed")
    start = repr(text.strip()[:60].decode(errors="replace"))
    too_deep = f"JSON that is nested more than {MAX_METRICS_DEPTH} deep"
    try:
        value = _decode(text)
    except RecursionError:
        raise ValueError(too_deep) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{start}, which is not one JSON object ({error})") from None
    if not isinstance(value, dict):
        raise ValueError(f'{start}, where an object such as {{"bytes": 12}} is needed')
    level: list[Any] = [value]
    for _ in range(MAX_METRICS_DEPTH):
        items = (x for held in level for x in (held.values() if isinstance(held, dict) else held))
        if not (level := [item for item in items if isinstance(item, dict | list)]):
            return value
    raise ValueError(too_deep)


def _decode(text: bytes) -> Any:
    """NaN and infinity are not JSON, but one of them is no reason to lose the other metrics."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return msgspec.json.decode(re.sub(_NOT_FINITE, lambda found: found[1] or b"null", text))
