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
_COST_UNIT = re.compile(
    r"(^|[_ .-])(s|ms|us|ns|secs?|seconds|millis|micros|nanos|bytes|[kmg]i?b)(/op)?$", re.IGNORECASE
)
_BYTES = re.compile(r"(b|bytes)$", re.IGNORECASE)
# `requests_s` may be a rate, and more of `saved_bytes` is good.
_MAYBE_NO_COST = re.compile(
    r"([^sui]s|req|op|msg|tx|tok|iter)_(s|sec)$"
    r"|(?<![a-z])(saved|savings?|free|freed|available|remaining|uptime)(?![a-z])",
    re.IGNORECASE,
)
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


def direction_of_unit(name: str, *, fixed_time: bool) -> Direction | None:
    """Return None unless the unit makes it plain. In a fixed time, bytes may be the work done."""
    if is_rate(name):
        return "higher" if is_throughput(name) else None
    if _MAYBE_NO_COST.search(name) or (fixed_time and _BYTES.search(name)):
        return None
    return "lower" if _COST_UNIT.search(name) else None


def seconds_in_unit(name: str) -> float | None:
    """How long 1 is, if the metric is a time."""
    found = None if is_rate(name) else _TIME.search(name[-80:])
    return _SECONDS[found[found.lastindex or 0]] if found else None


def is_size(name: str) -> bool:
    return name == "bytes" or name.endswith(("_bytes", " B/op"))
