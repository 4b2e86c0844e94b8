"""Charts of what changes over time: trials' curves, and the fleet."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import ceil

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dispatcher.analysis.cells import Where
from dispatcher.reporting.charts.axis_titles import axis_title
from dispatcher.reporting.charts.curves import Band, Trace, band_of
from dispatcher.reporting.charts.frame import (
    INK,
    MOST_LINES,
    Chart,
    Positions,
    colour,
    dashes,
    frame,
    marker,
)
from dispatcher.reporting.wording import label, place, unit_for
from dispatcher.store.ledger.records import FleetSample

_MOST_FLEET_SAMPLES = 1000
_MOST_MARKS = 8


def curves_chart(
    metric: str, where: Where, traces: Mapping[str, Sequence[Trace]], positions: Positions
) -> Chart:
    variants = sorted(traces, key=positions.__getitem__)[:MOST_LINES]
    draw = partial(_curves, metric, {positions[name]: traces[name] for name in variants})
    legend = {name: f"n={len(traces[name])}" for name in variants}
    note = "Medians, with the middle half of the trials as a band."
    return Chart("curves", label(metric), "over trial time", draw, legend, note, place(where))


def _curves(metric: str, traces: Mapping[int, Sequence[Trace]]) -> Figure:
    bands = {position: band_of(each) for position, each in traces.items()}
    time_factor, time_unit = unit_for("time_s", max(band.times_s[-1] for band in bands.values()))
    size = max(float(abs(band.median).max()) for band in bands.values())
    factor, unit = unit_for(metric, size)
    figure, axes = frame(2.8, axis_title("time_s", time_unit))
    axes.set_ylabel(axis_title(metric, unit))
    for position, band in bands.items():
        times = band.times_s / time_factor
        low, high = band.lower_quartile / factor, band.upper_quartile / factor
        axes.fill_between(times, low, high, color=colour(position), alpha=0.2, linewidth=0)
        axes.plot(
            times,
            band.median / factor,
            color=colour(position),
            linewidth=1.8,
            linestyle=dashes(position),
            marker=marker(position),
            markersize=4,
            markevery=_marks(band, traces[position]),
        )
    axes.set_xlim(left=0)
    if all(value == int(value) for own in traces.values() for t in own for value in t.values):
        axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=factor == 1))
    return figure


def _marks(band: Band, traces: Sequence[Trace]) -> list[int]:
    """A reader takes a marker for a measurement, so each stands at the time of a snapshot."""
    times_s = max((trace.times_s for trace in traces), key=lambda each: each[-1])
    stride = ceil(len(times_s) / _MOST_MARKS)
    return [int(abs(band.times_s - time).argmin()) for time in times_s[::-stride]]


def fleet_charts(samples: Sequence[FleetSample]) -> list[Chart]:
    """The machines with their preemptions, and the slots with those that were busy."""
    if len(samples) < 2 or samples[-1].at <= samples[0].at:
        return []
    origin = samples[0].at
    factor, unit = unit_for("time_s", samples[-1].at - origin)
    stride = len(samples) // _MOST_FLEET_SAMPLES + 1
    shown = [*samples[:-1:stride], samples[-1]]
    times = [(sample.at - origin) / factor for sample in shown]

    def draw(
        title: str, line: list[int], area: list[int], marks: list[tuple[float, int]]
    ) -> Figure:
        figure, axes = frame(2.1, f"time since the start ({unit})")
        axes.fill_between(times, area, step="post", color=INK, alpha=0.25, linewidth=0)
        axes.step(times, line, where="post", color=INK, linewidth=1.2)
        if marks:
            axes.plot(*zip(*marks, strict=True), "x", color=INK, markersize=7, markeredgewidth=2)
        axes.set_xlim(left=0)
        axes.set_ylim(0, max(1, *line, *area) * 1.15)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.set_ylabel(title)
        return figure

    vms = [sample.vms for sample in shown]
    preemptions = [
        ((after.at - origin) / factor, before.vms)
        for before, after in pairwise(shown)
        if after.preemptions > before.preemptions
    ]
    slots, busy = [each.slots for each in shown], [each.busy_slots for each in shown]
    marks = "\N{MULTIPLICATION SIGN} marks a preemption" if preemptions else ""
    return [
        Chart("fleet", "Machines", marks, partial(draw, "machines", vms, vms, preemptions)),
        Chart(
            "fleet",
            "Slots for trials",
            "shaded where busy",
            partial(draw, "slots", slots, busy, []),
        ),
    ]
