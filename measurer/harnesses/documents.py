"""Finds a harness's JSON documents among whatever else was printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

_START = re.compile(r'(?:\A\s*(\{)\s*"|\{\s*"(?:context|machine_info|benchmarks)"\s*:)')


def documents(text: str) -> Iterator[dict[str, Any]]:
    """Those with a list of `benchmarks`. Raises `ValueError` if one is broken."""
    return (each for each in json_values(text, _START) if isinstance(each.get("benchmarks"), list))


def json_values(text: str, starts: re.Pattern[str]) -> Iterator[Any]:
    """The value at each match of `starts`, or at its first group if that took part."""
    # Unlike msgspec, this takes the NaN and the control characters that Google Benchmark prints.
    decoder, end = json.JSONDecoder(strict=False, object_hook=_without_timings), 0
    while start := starts.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start(1) if start[1] else start.start())
        except json.JSONDecodeError as error:
            there = text[error.pos : error.pos + 40]
            if not there.strip():
                raise ValueError("its JSON is cut short") from None
            raise ValueError(f"its JSON breaks in line {error.lineno}, at {there!r}") from None
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
        yield document


def _without_timings(value: dict[str, Any]) -> dict[str, Any]:
    """pytest-benchmark lists the time of every round, which may be millions."""
    if isinstance(value.get("data"), list):
        del value["data"]
    return value
