"""Finds a harness's JSON documents among whatever else was printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

_START = re.compile(r'(?:\A\s*(\{)\s*"|\{\s*"(?:context|machine_info|benchmarks)"\s*:)')


def documents(text: str) -> Iterator[dict[str, Any]]:
    """Those with a list of `benchmarks`. Raises `ValueError` if one is broken."""
    # Unlike msgspec, this takes the NaN and the control characters that Google Benchmark prints.
    decoder, end = json.JSONDecoder(strict=False, object_hook=_without_timings), 0
    while start := _START.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start(1) if start[1] else start.start())
        except json.JSONDecodeError as error:
            there = text[error.pos : error.pos + 40]
            if not there.strip():
                raise ValueError("its JSON is cut short") from None
            raise ValueError(f"its JSON breaks in line {error.lineno}, at {there!r}") from None
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
        if isinstance(document.get("benchmarks"), list):
            yield document


def _without_timings(value: dict[str, Any]) -> dict[str, Any]:
    """pytest-benchmark lists the time of every round, which may be millions."""
    if isinstance(value.get("data"), list):
        del value["data"]
    return value
