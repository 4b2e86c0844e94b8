"""What a metric's name says: its unit, which way is better and, from a harness, its benchmark."""

import re
from typing import Literal

Direction = Literal["lower", "higher"]

_RATE = re.compile(
    r"/(s|sec|second|minute|hour)$"  # as in latency/min, that is more often a minimum
    r"|(^|[_ .-])per[_ -](s|sec|second|min|minute|hour)$"
    r"|(^|[_ .-])(([kmgt]i?b|bytes|ops)_(s|sec)|[qrft]ps|iops|[kmg]bps|throughput)$",
    re.IGNORECASE,
)
_UNWANTED = re.compile(
    r"(?<![a-z])(errors?|errs|fail(s|ed|ures?)?|faults?|miss(es|ed)?|drop(s|ped)?|lost|retries"
    r"|timeouts?|aborts?|allocs?|allocations?|costs?|usd|dollars?|time|latency|duration)(?![a-z])",
    re.IGNORECASE,
)
_TIME = re.compile(r"_(s|ms|us|ns)$|[ _-](s|sec|ms|us|ns)/op$|[ ]\S*-(ns)$")
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

# The harnesses' own units. Any other may count errors as well as work.
HARNESS_UNITS: dict[str, Direction] = {
    **dict.fromkeys(("ns/op", "cpu-ns/op", "cycles/op", "B/op", "allocs/op"), "lower"),
    **dict.fromkeys(("MB/s", "items/s", "ops/s"), "higher"),
}


def benchmark_and_unit(name: str) -> tuple[str, str]:
    """A harness's metric is named `BENCHMARK UNIT`, and only the benchmark may hold spaces."""
    benchmark, _, unit = name.rpartition(" ")
    return benchmark, unit


def is_rate(name: str) -> bool:
    return _RATE.search(name[-24:]) is not None


def is_throughput(name: str) -> bool:
    """A rate of work, as far as its name tells, and not one of errors or costs."""
    return is_rate(name) and _UNWANTED.search(name) is None


def seconds_in_unit(name: str) -> float | None:
    """How long 1 is, if the metric is a time."""
    found = None if is_rate(name) else _TIME.search(name[-80:])
    return _SECONDS[found[found.lastindex or 0]] if found else None


def is_size(name: str) -> bool:
    return name == "bytes" or name.endswith(("_bytes", " B/op"))
