"""The JSON of `vitest bench --outputJson`."""

import re

import msgspec

from measurer.harnesses.documents import json_values
from measurer.harnesses.suite import NANOSECONDS, Suite

REMEDY = "run `vitest bench --run --outputJson out.json`, and add `measure: cat out.json`"

_START = re.compile(r'(\{)\s*"files"\s*:\s*\[\s*\{\s*"filepath"')


class _Benchmark(msgspec.Struct):
    id: str
    name: str
    # Each call is timed alone, so the median moves in steps of the clock. The mean does not.
    mean: float | None = None


class _Group(msgspec.Struct, rename="camel"):
    full_name: str  # it begins with the file's path within the project
    benchmarks: list[_Benchmark]


class _File(msgspec.Struct):
    groups: list[_Group]


class _Document(msgspec.Struct):
    files: list[_File]


def read(text: str, suite: Suite) -> None:
    for fields in json_values(text, _START):
        files = msgspec.convert(fields, _Document).files
        found = [(group, each) for f in files for group in f.groups for each in group.benchmarks]
        # Several projects may run one file, in any order. An id begins with a digest of both.
        for group, benchmark in sorted(found, key=lambda pair: pair[1].id.partition("_")[0]):
            name = suite.distinct(f"{group.full_name} > {benchmark.name}")
            if benchmark.mean is None:  # vitest keeps the error to itself, and exits with 0
                suite.fail(name, "it gave no time, as happens when it throws")
            else:
                suite.add(name, {"ns/op": benchmark.mean * NANOSECONDS["ms"]})
