"""Mean ranks on a line, with bars over those that Nemenyi's test does not tell apart."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dispatcher.analysis.rankings import Ranking
from dispatcher.reporting.charts.axis_titles import axis_title
from dispatcher.reporting.charts.frame import INK, WIDTH, Chart, Positions, colour, dashes
from dispatcher.reporting.wording import label, labels, probability
from dispatcher.statistics.across import critical_difference
from dispatcher.statistics.significance import ALPHA
from dispatcher.wording import counted

_LINE = 0.22  # inches, as are all heights here
_BAR = 0.09


def critical_difference_chart(ranking: Ranking, positions: Positions) -> Chart:
    test = f" Friedman's p is {probability(ranking.friedman.p_value)}." if ranking.friedman else ""
    return Chart(
        "ranks",
        label(ranking.name),
        f"mean rank over {_over(ranking)}; 1 is best",
        partial(_draw, ranking, positions),
        note=f"A bar joins ranks that may differ by chance.{test}",
        heading=axis_title(ranking.name, ""),
    )


def alike(ranking: Ranking) -> list[tuple[float, float]]:
    """The longest runs of ranks that lie within the critical difference."""
    means = list(ranking.means.values())
    if ranking.friedman and ranking.friedman.p_value >= ALPHA:
        return [(means[0], means[-1])]
    critical = critical_difference(len(means), ranking.independent)
    runs, reached = [], 0
    for first, mean in enumerate(means):
        last = sum(other - mean <= critical for other in means) - 1
        if last > max(first, reached):
            runs.append((mean, means[last]))
            reached = last
    return runs


def _draw(ranking: Ranking, positions: Positions) -> Figure:
    """All names stand on one side, which leaves long ones room on a narrow screen."""
    ranks, bars = ranking.means, alike(ranking)
    names = labels(ranks, 28)
    critical = critical_difference(len(ranks), ranking.independent)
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
    end = min(len(ranks), 1 + critical)
    plot([1, end], [-0.36, -0.36], marker="|")
    axes.text(1, -0.45, f"critical difference {critical:.2f}", size=9)
    axes.text(1 - (len(ranks) - 1) / 25, -0.09, "mean rank", ha="right")
    slack = (len(ranks) - 1) / 60
    for line, ((variant, x), name) in enumerate(zip(ranks.items(), names, strict=True)):
        y, shade = top + _LINE * (line + 0.4), colour(positions[variant])
        plot(
            [x, x, 1 - slack],
            [0, y, y],
            color=shade,
            linestyle=dashes(positions[variant]),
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


def _over(ranking: Ranking) -> str:
    if ranking.blocks:
        return f"{counted(ranking.over, 'benchmark')} in {counted(ranking.blocks, 'block')}"
    return counted(ranking.over, "combination")
