"""Kaplan-Meier curves: the share of trials that have not yet seen an event."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator, PercentFormatter

from dispatcher.analysis.cells import grouped
from dispatcher.analysis.events import Event
from dispatcher.analysis.result import Analysis
from dispatcher.analysis.sets import most_telling
from dispatcher.reporting.charts.axis_titles import axis_title
from dispatcher.reporting.charts.frame import (
    MOST_LINES,
    Chart,
    Positions,
    colour,
    dashes,
    frame,
    marker,
)
from dispatcher.reporting.wording import label, place, unit_for


def survival_charts(analysis: Analysis, positions: Positions) -> Iterator[Chart]:
    """One for each `time-to-event` and combination, and then for the elements of small sets."""
    for own in grouped(analysis.events, lambda e: (e.metric, *e.where.values())).values():
        yield _chart(label(own[0].metric), own, positions)
    for each, name in most_telling(analysis.sets):
        if each.is_timed:
            title = f"{label(each.metric)}: {label(name, 120)}"
            yield _chart(title, list(each.curves_of(name)), positions)


def _chart(title: str, events: Sequence[Event], positions: Positions) -> Chart:
    drawn = sorted(events, key=lambda each: each.restricted_mean_s)[:MOST_LINES]
    notes = [
        f"Only the best {len(drawn)} variants are drawn." * (len(drawn) < len(events)),
        "A tick is a trial that ended without it." * any(each.ended_early_s for each in drawn),
    ]
    return Chart(
        "survival",
        title,
        "Kaplan-Meier estimate",
        partial(_draw, drawn, positions),
        {each.variant: f"found in {each.found:,} of {each.trials:,}" for each in drawn},
        " ".join(filter(None, notes)),
        place(drawn[0].where.items()),
        heading=title,
    )


def _draw(events: Sequence[Event], positions: Positions) -> Figure:
    factor, unit = unit_for("time_s", horizon_s := events[0].horizon_s)
    figure, axes = frame(2.8, axis_title("time_s", unit))
    for each in reversed(events):
        position = positions[each.variant]
        steps = [(0.0, 1.0), *each.curve]
        # The estimate ends with the last trial that was still watched.
        is_watched = each.found + len(each.ended_early_s) < each.trials
        end_s = horizon_s if is_watched else max([steps[-1][0], *each.ended_early_s])
        times, shares = zip(*steps, (end_s, steps[-1][1]), strict=True)
        axes.step(
            [time_s / factor for time_s in times],
            shares,
            where="post",
            color=colour(position),
            linestyle=dashes(position),
            linewidth=1.8,
            marker=marker(position),
            markevery=[-1],
            markersize=5,
        )
        heights = [min(s for at_s, s in steps if at_s <= end_s) for end_s in each.ended_early_s]
        ticks = [end_s / factor for end_s in each.ended_early_s]
        axes.plot(ticks, heights, "|", color=colour(position), markersize=8)
    axes.set_xlim(0, 1.02 * horizon_s / factor or 1)
    axes.set_ylim(-0.03, 1.03)
    axes.set_ylabel("trials without the event (%)")
    axes.yaxis.set_major_locator(MultipleLocator(0.25))
    axes.yaxis.set_major_formatter(PercentFormatter(1.0, symbol=None))
    return figure
