"""Mean ranks on a line, with bars over those that Nemenyi's test does not tell apart."""

from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dispatcher.reporting.charts.frame import INK, WIDTH, Chart, Positions, colour, dashes
from dispatcher.reporting.fixed_sentences import of_friedman
from dispatcher.reporting.ranks import Friedman, Rank
from dispatcher.reporting.wording import label
from dispatcher.statistics.significance import ALPHA

MOST_VARIANTS = 30

_LINE = 0.22  # inches, as are all heights here
_BAR = 0.09


def critical_difference_chart(ranks: Sequence[Rank], test: Friedman, positions: Positions) -> Chart:
    return Chart(
        "ranks",
        label(test.metric),
        f"mean rank over {test.combinations:,} combinations; 1 is best",
        partial(_draw, ranks, test, positions),
        note=f"A bar joins ranks that may differ by chance. {of_friedman(test)}",
    )


def alike(ranks: Sequence[Rank], test: Friedman) -> list[tuple[float, float]]:
    """The longest runs of ranks that lie within the critical difference."""
    means = [rank.mean_rank for rank in ranks]
    if test.p_value >= ALPHA:
        return [(means[0], means[-1])]
    runs, reached = [], 0
    for first, mean in enumerate(means):
        last = sum(other - mean <= test.critical_difference for other in means) - 1
        if last > max(first, reached):
            runs.append((mean, means[last]))
            reached = last
    return runs


def _draw(ranks: Sequence[Rank], test: Friedman, positions: Positions) -> Figure:
    """All names stand on one side, which leaves long ones room on a narrow screen."""
    names, bars = [label(rank.variant, 28) for rank in ranks], alike(ranks, test)
    top = 0.15 + _BAR * len(bars)
    depth = top + _LINE * len(ranks)
    figure = Figure(figsize=(WIDTH, depth + 0.65))
    left = min(0.6, (0.7 + 0.088 * max(map(len, names))) / WIDTH)
    axes = figure.add_axes((left, 0, 0.97 - left, 1))
    axes.set_axis_off()
    axes.set(xlim=(1, len(ranks)), ylim=(depth, -0.65))
    plot = partial(axes.plot, color=INK, linewidth=1, clip_on=False)
    plot([1, len(ranks)], [0, 0])
    for tick in MaxNLocator(8, integer=True).tick_values(1, len(ranks)):
        if 1 <= tick <= len(ranks):
            plot([tick, tick], [0, -0.05])
            axes.text(tick, -0.09, f"{tick:.0f}", ha="center")
    end = min(len(ranks), 1 + test.critical_difference)
    plot([1, end], [-0.36, -0.36], marker="|")
    axes.text(1, -0.45, f"critical difference {test.critical_difference:.2f}", size=9)
    slack = (len(ranks) - 1) / 60
    for line, (rank, name) in enumerate(zip(ranks, names, strict=True)):
        x, y, shade = rank.mean_rank, top + _LINE * (line + 0.4), colour(positions[rank.variant])
        plot(
            [x, x, 1 - slack],
            [0, y, y],
            color=shade,
            linestyle=dashes(positions[rank.variant]),
            linewidth=1.4,
            marker="o",
            markevery=[0],
            markersize=5,
        )
        axes.text(1 - 2 * slack, y, f"{name} ({x:.2f})", ha="right", va="center")
    for line, (first, last) in enumerate(bars):
        y = 0.13 + _BAR * line
        plot([first - slack / 2, last + slack / 2], [y, y], linewidth=3.5, solid_capstyle="round")
    return figure
