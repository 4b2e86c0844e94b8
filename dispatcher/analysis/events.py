"""The metrics of the kind `time-to-event`, for which a trial without a value is data too.

Such a trial is given a value just past the horizon, so that ranks, cautions and the history put it
last without knowing of events. `times_of` tells the two kinds of trial apart again.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from math import ceil, inf
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from dispatcher.analysis.cells import Combination, grouped, place_of
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import Horizon, RunData
from dispatcher.statistics import survival
from dispatcher.statistics.failures import variant_failed
from dispatcher.statistics.significance import ALPHA
from dispatcher.statistics.survival import Times
from measurer.shared.results import Row

_SAME_TIME_S = 0.001
_LATEST_S = 1e100  # leaves room for squares


class Event(Struct, frozen=True, kw_only=True):
    """One variant in one combination."""

    metric: str
    where: dict[str, str]
    variant: str
    found: int
    trials: int
    restricted_mean_s: float
    horizon_s: float
    curve: list[tuple[float, float]]  # Kaplan-Meier: each time, and the share not yet found
    ended_early_s: list[float]  # the trials that ended before the horizon without the event


class EventTest(NamedTuple):
    p_value: float  # the log-rank test's
    confirmed: float
    is_sooner: bool


def with_horizons(data: RunData) -> RunData:
    if not data.events or data.horizons:
        return data
    rows, horizons = list(data.rows), {}
    done = [at for at, row in enumerate(rows) if row.state == "done" and row.parent is None]
    places = grouped(done, lambda at: place_of(data, rows[at].params)[0])
    # A name that no trial gave at all is misspelt, and is left for that caution.
    for metric in (m for m in data.events if any(_given(rows[at], m) for at in done)):
        for where, own in places.items():
            limit_s = limit_of(data, [rows[at] for at in own])
            times = {at: _first_time(data, rows[at], metric, limit_s) for at in own}
            found = {at: time_s for at, time_s in times.items() if time_s not in (None, inf)}
            is_by_wall = all((found[at] or 0) <= (rows[at].wall_s or 0) for at in found)
            horizon = Horizon(max([limit_s, *filter(None, found.values())]), is_by_wall)
            horizons[where, metric] = horizon
            for at, time_s in times.items():
                value = horizon.never if time_s == inf else time_s
                rows[at] = _with_value(rows[at], metric, value)
    return dataclasses.replace(data, rows=rows, horizons=horizons)


def limit_of(data: RunData, rows: Sequence[Row]) -> float:
    """For how long the trials of a combination were watched."""
    return data.total_time_s or max((row.wall_s or 0.0 for row in rows), default=0.0)


def due_time(data: RunData, row: Row, time_s: float, limit_s: float) -> float:
    """When a snapshot was due. Otherwise the variant that freezes sooner would find things first.

    A trial's last snapshot counts as the next that was due, when the others are looked at too.
    """
    periods = time_s / data.snapshot_period_s
    is_last = not row.snapshots or time_s >= row.snapshots[-1].time_s
    return min(limit_s, data.snapshot_period_s * (ceil if is_last else round)(periods))


def times_of(data: RunData, rows: Sequence[Row], metric: str) -> Times | None:
    """Of one cell. A trial that failed by its own doing never saw the event."""
    if not rows or not (horizon := data.horizons.get((place_of(data, rows[0].params)[0], metric))):
        return None
    events_s, ends_s = [], [horizon.time_s] * sum(map(variant_failed, rows))
    for row in rows:
        if row.state != "done" or (value := row.metrics.get(metric)) is None:
            continue
        wall_s = row.wall_s or inf
        if value <= horizon.time_s:
            events_s.append(value)
        elif horizon.is_by_wall and wall_s < (data.total_time_s or inf) - _SAME_TIME_S:
            ends_s.append(min(wall_s, horizon.time_s))
        else:
            ends_s.append(horizon.time_s)
    return Times(events_s, ends_s, horizon.time_s) if events_s or ends_s else None


def events_in(data: RunData, combinations: Sequence[Combination]) -> Iterator[Event]:
    for metric in data.events:
        for each in combinations:
            for variant, cell in each.cells.items():
                if times := times_of(data, cell.rows, metric):
                    yield event_of(metric, each, variant, times)


def event_of(metric: str, each: Combination, variant: str, times: Times) -> Event:
    return Event(
        metric=metric,
        where=dict(each.where),
        variant=variant,
        found=len(times.events_s),
        trials=times.trials,
        restricted_mean_s=survival.restricted_mean(times),
        horizon_s=times.horizon_s,
        curve=survival.kaplan_meier(times),
        ended_early_s=sorted(end for end in times.ends_s if end < times.horizon_s),
    )


def times_of_both(
    data: RunData, a: Sequence[Row], b: Sequence[Row], metric: str
) -> tuple[Times, Times] | None:
    """None for any other kind of metric, or if a side has no trial yet."""
    if metric not in data.events:
        return None
    first, second = times_of(data, a, metric), times_of(data, b, metric)
    return (first, second) if first and second else None


def tested(a: Times, b: Times) -> EventTest:
    test = survival.log_rank(a, b)
    return EventTest(test.p_value, survival.confirmed_p(a, b, test), test.sooner > 0)


def with_counts(test: Comparison, a: Times, b: Times) -> Comparison:
    return replace(
        test.with_ratio(survival.ratio_of_means(a, b)),
        found=(len(a.events_s), len(b.events_s)),
        restricted_means_s=(survival.restricted_mean(a), survival.restricted_mean(b)),
    )


def depends_on_early_ends(a: Times, b: Times) -> bool:
    """The log-rank test assumes that a trial that ended early would have gone on like the rest.

    A fuzzer that gives up would gain by that. So the test has to come out the same without it.
    """
    if not (a.ends_early or b.ends_early):
        return False
    tests = survival.log_rank(a, b), survival.log_rank(a.if_never(), b.if_never())
    return len({test.sooner > 0 if test.p_value < ALPHA else None for test in tests}) > 1


def _given(row: Row, metric: str) -> list[tuple[float | None, Any]]:
    """Each value that the trial gave, with the time of its snapshot."""
    every = [(None, row.metrics), *((each.time_s, each.metrics or {}) for each in row.snapshots)]
    return [(time_s, metrics[metric]) for time_s, metrics in every if metric in metrics]


def _first_time(data: RunData, row: Row, metric: str, limit_s: float) -> float | None:
    """Infinite if the event did not happen, and None if a value is no time, as -1 is not."""
    given = [(at_s, value) for at_s, value in _given(row, metric) if value is not None]
    if not all(type(value) in (int, float) and 0 <= value < _LATEST_S for _, value in given):
        return None
    first_s = float(min((value for _, value in given), default=inf))
    for at_s, _ in given:
        if at_s is not None and abs(first_s - at_s) < _SAME_TIME_S:  # it is $SNAPSHOT_TIME_S
            return due_time(data, row, at_s, limit_s)
    return first_s


def _with_value(row: Row, metric: str, value: float | None) -> Row:
    """The snapshots lose the metric, since it is no curve."""
    snapshots = tuple(
        replace(each, metrics={key: v for key, v in each.metrics.items() if key != metric})
        if each.metrics
        else each
        for each in row.snapshots
    )
    return replace(row, metrics={**row.metrics, metric: value}, snapshots=snapshots)
