"""Which numbers a run yielded, and which way is better for each."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from dispatcher.statistics.metric_keys import BUILT_IN as BUILT_IN
from dispatcher.statistics.metric_keys import Keys, unmatched
from dispatcher.statistics.units import HARNESS_UNITS, benchmark_and_unit, direction_of_unit
from dispatcher.statistics.units import Direction as Direction
from measurer.shared.results import Row

TIMINGS = ("wall_s", "cpu_s")
COSTS = (*BUILT_IN, "instructions")


class Metric(Struct, frozen=True, kw_only=True):
    name: str
    better: Direction
    assumed: bool  # neither the file nor the unit says which way is better
    compared: bool  # otherwise it is only described


class MetricSettings(Protocol):
    """What the experiment file says that bears on the choice of metrics."""

    @property
    def directions(self) -> Mapping[str, Direction]: ...

    @property
    def ignored(self) -> Sequence[str]: ...

    @property
    def fixed_time(self) -> bool: ...

    @property
    def instrumented(self) -> bool: ...

    @property
    def harness(self) -> bool: ...


class DecisionSettings(MetricSettings, Protocol):
    @property
    def thresholds(self) -> Mapping[str, float]: ...


def numbers_in(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Leave out null, text, true and false, lists, objects, and what no float can hold."""
    values = metrics.values()
    # The usual case, with no step in Python for each of what may be millions of values.
    if (types := set(map(type, values))) <= {int, float} and metrics.keys().isdisjoint(BUILT_IN):
        with contextlib.suppress(OverflowError):
            if sum(map(abs, values)) < 1e300:
                floats = zip(metrics, map(float, values), strict=True)
                return dict(floats if int in types else metrics)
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


def choose_metrics(settings: MetricSettings, found: Iterable[str]) -> tuple[Metric, ...]:
    """Those that the file names come first, in its order, and those only described come last."""
    keys = Keys([*settings.directions, *settings.ignored])
    places = {key: place for place, key in enumerate(settings.directions)}
    named = {name: keys.of(name) for name in found}
    order = sorted(named, key=lambda n: (places.get(named[n] or "", len(places)), n != "wall_s"))
    metrics = [_metric(settings, name, named[name]) for name in order]
    return tuple(sorted(metrics, key=lambda metric: not metric.compared))


def metrics_to_decide(settings: DecisionSettings, found: Iterable[str]) -> tuple[Metric, ...]:
    """Under `trials: auto`. A key that matches nothing counts as a metric, so no gate passes."""
    names = ["wall_s", *found]
    missing = unmatched(settings.thresholds, {*names, *BUILT_IN})
    if settings.directions:
        keys = Keys(settings.directions)
        names = [name for name in names if keys.of(name) is not None]
        names += unmatched(settings.directions, dict.fromkeys(names))
    return tuple(metric for metric in choose_metrics(settings, names + missing) if metric.compared)


def certain_direction(name: str, *, harness: bool) -> Direction | None:
    """Outside a harness the name is the user's own, and may well be `dropped items/s`."""
    if name in COSTS:
        return "lower"
    return HARNESS_UNITS.get(benchmark_and_unit(name)[1]) if harness else None


def _metric(settings: MetricSettings, name: str, key: str | None) -> Metric:
    known = settings.directions.get(key) if key is not None else None
    # A harness's CPU times are only described, like a trial's.
    is_extra = name in BUILT_IN or (settings.harness and name.endswith(" cpu-ns/op"))
    compared = known is not None or not is_extra
    if name == "wall_s":
        says_little = settings.instrumented or settings.harness
        compared = not settings.fixed_time and (compared or not says_little)
    compared = compared and key not in settings.ignored
    known = known or certain_direction(name, harness=settings.harness)
    # A benchmark's name says what it runs, and only its unit what is counted.
    counts = benchmark_and_unit(name)[1] if settings.harness else name
    known = known or direction_of_unit(counts, fixed_time=settings.fixed_time)
    # The guess only orders the variants. A trial that is given a fixed time usually has a yield.
    guess: Direction = "higher" if settings.fixed_time else "lower"
    return Metric(name=name, better=known or guess, assumed=known is None, compared=compared)
