"""pyperf's JSON, which pyperformance writes too."""

from typing import Literal

import msgspec

from measurer.harnesses.documents import documents
from measurer.harnesses.suite import NANOSECONDS, Suite

REMEDY = "pass `-o out.json`, and add `measure: cat out.json`"

# With --track-memory or --tracemalloc, a value is a peak of memory.
_UNITS = {"second": ("ns/op", NANOSECONDS["s"]), "byte": ("peak_bytes", 1), "integer": ("count", 1)}


class _Metadata(msgspec.Struct, frozen=True):
    name: str = ""
    unit: Literal["second", "byte", "integer"] | None = None


class _Run(msgspec.Struct):
    values: list[float] = []  # a run that only calibrates has none


class _Benchmark(msgspec.Struct):
    runs: list[_Run]
    metadata: _Metadata = _Metadata()


class _Document(msgspec.Struct):
    benchmarks: list[_Benchmark]
    metadata: _Metadata = _Metadata()  # what all benchmarks have in common


def read(text: str, suite: Suite) -> None:
    for fields in documents(text):
        document = msgspec.convert(fields, _Document)
        for benchmark in document.benchmarks:
            own, common = benchmark.metadata, document.metadata
            if not (own.name or common.name):
                raise ValueError("a benchmark has no name")
            name = suite.distinct(own.name or common.name)
            unit, size = _UNITS[own.unit or common.unit or "second"]
            values = [value for run in benchmark.runs for value in run.values]
            for value in values:
                suite.add(name, {unit: value * size})
            if not values:
                suite.fail(name, "it was only calibrated or warmed up")
