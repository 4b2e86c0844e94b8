"""Which numbers a run yielded, and which way is better for each."""

import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol

from msgspec import Struct

from measurer.shared.results import Row

Direction = Literal["lower", "higher"]

BUILT_IN = ("wall_s", "cpu_s", "max_rss_bytes")
TIMINGS = ("wall_s", "cpu_s")
COSTS = (*BUILT_IN, "instructions")


class Metric(Struct, frozen=True, kw_only=True):
    name: str
    better: Direction
    assumed: bool  # nobody said which way is better
    compared: bool  # otherwise it is only described


class Settings(Protocol):
    """What the experiment file says that bears on the choice of metrics."""

    @property
    def directions(self) -> Mapping[str, Direction]: ...

    @property
    def fixed_time(self) -> bool: ...

    @property
    def instrumented(self) -> bool: ...


def numbers_in(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Leave out null, text, true and false, lists, objects, and what no float can hold."""
    values = metrics.values()
    # The usual case, with no step in Python for each of what may be millions of values.
    if set(map(type, values)) <= {int, float} and metrics.keys().isdisjoint(BUILT_IN):
        with contextlib.suppress(OverflowError):
            if sum(map(abs, values)) < 1e300:
                return dict(zip(metrics, map(float, values), strict=True))
    # The bound leaves room to add and subtract values, and NaN fails it too.
    return {
        f"metrics.{name}" if name in BUILT_IN else name: float(value)
        for name, value in metrics.items()
        if type(value) in (int, float) and abs(value) < 1e300
    }


def values_of(row: Row) -> dict[str, float]:
    """Everything that was measured of a trial. Of a curve, that is its last point."""
    values = numbers_in(row.snapshots[-1].metrics or {}) if row.snapshots else {}
    if row.metrics:
        values |= numbers_in(row.metrics)
    for name in BUILT_IN:
        value = getattr(row, name)
        if value is not None and math.isfinite(value):
            values[name] = float(value)
    return values


def choose_metrics(settings: Settings, found: Iterable[str]) -> tuple[Metric, ...]:
    """Those that the file names come first, in its order, and those only described come last."""
    present = dict.fromkeys(found)
    names = dict.fromkeys(
        name for name in (*settings.directions, "wall_s", *present) if name in present
    )
    metrics = [_metric(settings, name) for name in names]
    return tuple(sorted(metrics, key=lambda metric: not metric.compared))


def metrics_to_decide(settings: Settings, found: Iterable[str]) -> tuple[Metric, ...]:
    """Under `trials: auto`. One that the file names counts even if no trial gave it."""
    names = settings.directions or ("wall_s", *found)
    return tuple(metric for metric in choose_metrics(settings, names) if metric.compared)


def _metric(settings: Settings, name: str) -> Metric:
    told = settings.directions.get(name)
    # A trial that runs to its end has costs. One that is given a fixed time has a yield.
    default: Direction = "higher" if settings.fixed_time and name not in COSTS else "lower"
    compared = told is not None or name not in BUILT_IN
    if name == "wall_s":
        compared = not settings.fixed_time and (compared or not settings.instrumented)
    return Metric(
        name=name,
        better=told or default,
        assumed=told is None and name not in COSTS,
        compared=compared,
    )
