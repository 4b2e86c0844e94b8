"""What a metric's name says: its unit, which way is better and, from a harness, its benchmark."""

import re
from typing import Literal

Direction = Literal["lower", "higher"]

_RATE = re.compile(
    r"(/|(^|[_ .-])per[_ -])(s|sec|second|min|minute|hour)$"
    r"|(^|[_ .-])(([kmgt]i?b|bytes|ops)_(s|sec)|[qrft]ps|iops|[kmg]bps|throughput)$",
    re.IGNORECASE,
)
_TIME = re.compile(r"_(s|ms|us|ns)$|[ _-](s|sec|ms|us|ns)/op$|[ ]\S*-(ns)$")
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

# The harnesses' own units. Any other may count errors as well as work.
_CERTAIN: dict[str, Direction] = {
    **dict.fromkeys(("ns/op", "cpu-ns/op", "cycles/op", "B/op", "allocs/op"), "lower"),
    **dict.fromkeys(("MB/s", "items/s", "ops/s"), "higher"),
}


def benchmark_and_unit(name: str) -> tuple[str, str]:
    """A harness's metric is named `BENCHMARK UNIT`, and only the benchmark may hold spaces."""
    benchmark, _, unit = name.rpartition(" ")
    return benchmark, unit


def is_rate(name: str) -> bool:
    return _RATE.search(name[-24:]) is not None


def seconds_in_unit(name: str) -> float | None:
    """How long 1 is, if the metric is a time."""
    found = None if is_rate(name) else _TIME.search(name[-80:])
    return _SECONDS[found[found.lastindex or 0]] if found else None


def is_size(name: str) -> bool:
    return name == "bytes" or name.endswith(("_bytes", " B/op"))


def certain_direction(name: str) -> Direction | None:
    benchmark, unit = benchmark_and_unit(name)
    return _CERTAIN.get(unit) if benchmark else None
