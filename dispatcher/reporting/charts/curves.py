"""Turns the snapshots of many trials into a median curve and a band for each variant."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dispatcher.analysis.cells import Where, place_of
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metrics import numbers_in

_STEPS = 80


@dataclass(frozen=True)
class Trace:
    """One metric of one trial over time."""

    times_s: list[float]
    values: list[float]
    ended: bool


@dataclass(frozen=True)
class Band:
    times_s: NDArray[np.float64]
    lower_quartile: NDArray[np.float64]
    median: NDArray[np.float64]
    upper_quartile: NDArray[np.float64]


def gather_traces(data: RunData) -> dict[Where, dict[str, dict[str, list[Trace]]]]:
    """By combination, metric and variant, from the trials that succeeded or still run."""
    trials = [
        (row.params, row.snapshots, True)
        for row in data.rows
        if row.snapshots and row.state == "done" and row.parent is None
    ] + [(curve.params, tuple(curve.snapshots), False) for curve in data.live]
    found: dict[Where, dict[str, dict[str, list[Trace]]]] = {}
    for params, snapshots, ended in trials:
        where, variant = place_of(data, params)
        points = defaultdict(list)
        for snapshot in snapshots:
            for metric, value in numbers_in(snapshot.metrics or {}).items():
                if metric not in data.events:
                    points[metric].append((snapshot.time_s, value))
        for metric, pairs in points.items():
            times_s, values = map(list, zip(*sorted(pairs), strict=True))
            # A value stands after its trial's end only if it was measured at that end.
            trace = Trace(times_s, values, ended and times_s[-1] >= snapshots[-1].time_s)
            found.setdefault(where, {}).setdefault(metric, {}).setdefault(variant, []).append(trace)
    return found


def band_of(traces: Sequence[Trace]) -> Band:
    """Join each trial's snapshots by straight lines, and take quartiles across the trials."""
    start = float(np.median([trace.times_s[0] for trace in traces]))
    end = max(trace.times_s[-1] for trace in traces)
    grid = np.linspace(start, end, _STEPS, dtype=np.float64)
    # The "same" snapshot is taken a little earlier in one trial than in the next.
    slack = 0.1 * float(np.median([next(filter(None, each.times_s), 0) for each in traces]))
    table = np.full((len(traces), _STEPS), np.nan)
    for row, trace in zip(table, traces, strict=True):
        known = (grid >= trace.times_s[0] - slack) & (
            trace.ended | (grid <= trace.times_s[-1] + slack)
        )
        row[known] = np.interp(grid[known], trace.times_s, trace.values)
    covered = ~np.isnan(table).all(axis=0)
    lower, middle, upper = np.nanquantile(table[:, covered], [0.25, 0.5, 0.75], axis=0)
    return Band(grid[covered], lower, middle, upper)
