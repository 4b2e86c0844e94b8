"""The time that each variant needs to solve so many combinations."""

from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dispatcher.analysis.solving import Solved
from dispatcher.reporting.charts.frame import (
    INK,
    MOST_LINES,
    Chart,
    Positions,
    colour,
    dashes,
    frame,
    scale_y,
)


def cactus_chart(solved: Sequence[Solved], positions: Positions) -> Chart:
    drawn = solved[:MOST_LINES]
    return Chart(
        "cactus",
        "wall_s",
        "of those solved, quickest first",
        partial(_draw, drawn, positions),
        {each.variant: f"{each.solved:,}" for each in drawn},
        f"Only the best {len(drawn)} variants are drawn." if len(drawn) < len(solved) else "",
    )


def _draw(solved: Sequence[Solved], positions: Positions) -> Figure:
    total = solved[0].combinations
    figure, axes = frame(3.0, f"solved, of {total:,}")
    factor = scale_y(axes, "wall_s", [time for each in solved for time in each.times_s])
    for each in solved:
        if each.times_s:
            position = positions[each.variant]
            axes.plot(
                range(1, each.solved + 1),
                [time / factor for time in each.times_s],
                "o",
                color=colour(position),
                linestyle=dashes(position),
                markersize=3.5 if total <= 40 else 4.5,
                markevery=1 if total <= 40 else [-1],
            )
    axes.axvline(total, color=INK, alpha=0.4, linewidth=0.8, linestyle=":")
    axes.set_xlim(0, total * 1.03)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    return figure
