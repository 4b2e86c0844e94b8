"""The title of an axis: what is measured, and the unit of its ticks."""

import re

from dispatcher.reporting.wording import labels
from dispatcher.statistics.units import is_size, seconds_in_unit

_NAMES = {
    "wall_s": "wall time",
    "cpu_s": "CPU time",
    "time_s": "trial time",
    "max_rss_bytes": "peak resident memory",
    "peak_memory_bytes": "peak memory",
    "cost_usd": "cost",
    "bytes": "size",
}
_MULTIPLES = {"M": "millions", "G": "billions", "T": "trillions"}
_UNIT = re.compile(r"(.+?)(?:_(?:s|ms|us|ns|bytes)|[ _-](?:s|sec|ms|us|ns|B)(/op)|-ns| MB/s)")


def axis_title(metric: str, unit: str) -> str:
    """`latency_ms` may be drawn in seconds, so the name loses its own unit."""
    name, per = _NAMES.get(metric, metric), ""
    has_unit = seconds_in_unit(metric) or is_size(metric) or metric.endswith(" MB/s")
    if unit and has_unit and (found := _UNIT.fullmatch(name)):
        name, per = found[1], found[2] or ""
    (name,) = labels([name], 40)
    return f"{name} ({_MULTIPLES.get(unit, unit)}{per})" if unit else name
