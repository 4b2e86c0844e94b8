"""The time that each variant needs to solve so many combinations."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dispatcher.analysis.solving import Solving
from dispatcher.reporting.charts.frame import (
    INK,
    MOST_LINES,
    Chart,
    Positions,
    colour,
    dashes,
    frame,
    marker,
    scale_y,
)


def cactus_chart(solving: Solving, positions: Positions) -> Chart:
    solved, drawn = solving.solved, solving.solved[:MOST_LINES]
    return Chart(
        "cactus",
        solved[0].metric,
        "of those solved, quickest first",
        partial(_draw, solving, positions),
        {each.variant: f"{each.solved:,} solved" for each in drawn},
        f"Only the best {len(drawn)} variants are drawn." if len(drawn) < len(solved) else "",
    )


def _draw(solving: Solving, positions: Positions) -> Figure:
    solved, best = solving.solved[:MOST_LINES], solving.virtual_best.times_s
    total = solved[0].combinations
    figure, axes = frame(3.0, f"combinations solved (of {total:,})")
    every = [*best, *(time for each in solved for time in each.times_s)]
    factor = scale_y(axes, solved[0].metric, every)
    if len(solved) > 1:
        times = [time / factor for time in best]
        axes.plot(range(1, len(best) + 1), times, ":", color=INK, label="virtual best", zorder=3)
        axes.legend(loc="upper left", frameon=False, fontsize=9)
    for each in solved:
        if each.times_s:
            position = positions[each.variant]
            axes.plot(
                range(1, each.solved + 1),
                [time / factor for time in each.times_s],
                marker=marker(position),
                color=colour(position),
                linestyle=dashes(position),
                markersize=3.5,
                markevery=[*range(each.solved - 1, -1, -1 - total // 41)],
            )
    axes.axvline(total, color=INK, alpha=0.15, linewidth=0.8)
    axes.set_xlim(0, total * 1.03)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True))
    return figure
