"""JMH's JSON, and its log, which alone says what failed."""

import re

import msgspec

from measurer.harnesses.documents import json_values
from measurer.harnesses.suite import NANOSECONDS, Suite

REMEDY = "pass `-rf json -rff /dev/stdout`"

_START = re.compile(r'(\[)\s*\{\s*"(?:jmhVersion|benchmark)"\s*:')
_HEADER = re.compile(
    r"^# Benchmark mode: (.*)\n# Benchmark: (.*)(?:\n# Parameters: \((.*)\))?", re.MULTILINE
)
_FAILURE = re.compile(r"<failure>\s*(.*)|<(forked VM failed with exit code -?\d+)>")
_MODES = {
    "Throughput, ops/time": "thrpt",
    "Average time, time/op": "avgt",
    "Sampling time": "sample",
    "Single shot invocation time": "ss",
}
_TIMES = {**NANOSECONDS, "min": 60e9, "hr": 3600e9, "day": 86400e9}
_UNITS = {
    **{f"{time}/op": ("ns/op", size) for time, size in _TIMES.items()},
    **{f"ops/{time}": ("ops/s", 1e9 / size) for time, size in _TIMES.items()},
}
_PERCENTILES = {"p0.50": "p50", "p0.99": "p99"}
# The collector's totals and rates rise when the code gets faster, since more of it then runs in
# an iteration. The outer percentiles rest on a few samples.
_LEFT_OUT = re.compile(r"gc\..*|p[01]\.\d+")


class _Metric(msgspec.Struct, rename="camel"):
    score: float | str  # text if it is not finite
    score_unit: str


class _Entry(msgspec.Struct, rename="camel"):
    benchmark: str
    mode: str
    primary_metric: _Metric
    params: dict[str, str] = {}
    secondary_metrics: dict[str, _Metric] = {}


def read(text: str, suite: Suite) -> None:
    _, *parts = _HEADER.split(text)
    for mode, benchmark, params, log in zip(*(parts[at::4] for at in range(4)), strict=True):
        if failure := _FAILURE.search(log):
            suite.fail(_name(benchmark, _MODES.get(mode, mode), params), failure[1] or failure[0])
    if not (found := list(json_values(text, _START))):
        raise ValueError("it holds no benchmark")
    for document in found:
        for entry in msgspec.convert(document, list[_Entry]):
            params = ", ".join(f"{key} = {value}" for key, value in entry.params.items())
            suite.add(suite.distinct(_name(entry.benchmark, entry.mode, params)), _values(entry))


def _name(benchmark: str, mode: str, params: str | None) -> str:
    """Parameters are written as in the log, so that a failure gets the name of its benchmark."""
    return f"{benchmark} ({mode}, {params})" if params else f"{benchmark} ({mode})"


def _values(entry: _Entry) -> dict[str, float]:
    unit, value = _converted(entry.primary_metric)
    values = {unit: value}
    for key, metric in entry.secondary_metrics.items():
        if isinstance(metric.score, str):  # from a profiler that has only a text to show
            continue
        label = key.rpartition("\N{MIDDLE DOT}")[2]  # older versions put a prefix before that
        label = _PERCENTILES.get(label, label)
        unit, value = _converted(metric)
        if label == "gc.alloc.rate.norm":
            # The fraction is what JMH itself allocates, divided by the number of operations.
            values["B/op"] = round(value, 0)
        elif not _LEFT_OUT.fullmatch(label):
            values[label + unit[1:] if unit.startswith("#") else f"{label}-{unit}"] = value
    return values


def _converted(metric: _Metric) -> tuple[str, float]:
    unit, size = _UNITS.get(metric.score_unit, (metric.score_unit, 1.0))
    return unit, float("nan") if isinstance(metric.score, str) else metric.score * size
