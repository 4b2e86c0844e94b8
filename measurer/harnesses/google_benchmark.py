"""Google Benchmark's JSON."""

from typing import Any, Literal

import msgspec

from measurer.harnesses.documents import documents
from measurer.harnesses.suite import NANOSECONDS, Suite

REMEDY = (
    "pass --benchmark_format=json or, if the benchmarks print too, --benchmark_out=out.json with "
    "`measure: cat out.json`"
)


class _Entry(msgspec.Struct):
    name: str
    run_name: str = ""
    family_index: int = 0
    per_family_instance_index: int = 0
    aggregate_name: str = ""
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


_NO_COUNTERS = {
    *_Entry.__struct_fields__,
    *("repetitions", "repetition_index", "threads", "iterations"),
}
_UNITS = {
    "bytes_per_second": ("MB/s", 1e6),
    "items_per_second": ("items/s", 1.0),
    "allocs_per_iter": ("allocs/op", 1.0),
}
# The repetitions themselves, or else what is printed in their place.
_BEST_FIRST = ("", "median", "mean")

_Runs = dict[str, list[tuple[_Entry, dict[str, Any]]]]  # by aggregate


def read(text: str, suite: Suite) -> None:
    for document in documents(text):
        found: dict[tuple[int, int, str], _Runs] = {}
        for fields in document["benchmarks"]:
            entry = msgspec.convert(fields, _Entry)
            if entry.aggregate_name in _BEST_FIRST:
                name = entry.run_name or entry.name
                key = entry.family_index, entry.per_family_instance_index, name
                runs = found.setdefault(key, {})
                runs.setdefault(entry.aggregate_name, []).append((entry, fields))
        # In the order of their registration, since they may have run in a random one.
        for key in sorted(found, key=lambda key: key[:2]):
            name, runs = suite.distinct(key[2]), found[key]
            for entry, fields in runs[min(runs, key=_BEST_FIRST.index)]:
                _add(suite, name, entry, fields)


def _add(suite: Suite, name: str, entry: _Entry, fields: dict[str, Any]) -> None:
    if entry.error_occurred:
        return suite.fail(name, entry.error_message)
    if entry.skipped:
        return suite.skip(name, entry.skip_message)
    if entry.real_time is None:
        raise ValueError(f"{name[:60]!r} has no real_time")
    values = {"ns/op": entry.real_time * NANOSECONDS[entry.time_unit]}
    if entry.cpu_time is not None:
        values["cpu-ns/op"] = entry.cpu_time * NANOSECONDS[entry.time_unit]
    for counter, value in fields.items():
        if counter not in _NO_COUNTERS and type(value) in (int, float):
            unit, size = _UNITS.get(counter, (counter, 1.0))
            values[f"counter-{unit}" if unit in values else unit] = (
                msgspec.convert(value, float) / size
            )
    return suite.add(name, values)
