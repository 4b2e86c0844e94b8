"""One variant's time against another's, with a dot for each combination."""

from collections.abc import Iterator
from functools import partial
from math import inf

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from dispatcher.analysis.solving import Solving
from dispatcher.reporting.charts.axis_titles import axis_title
from dispatcher.reporting.charts.frame import INK, Chart, Positions, colour, frame, unit_of_logs
from dispatcher.reporting.wording import labels

_LEAST_S = 1e-4


def scatter_charts(solving: Solving, baseline: str | None, positions: Positions) -> Iterator[Chart]:
    """Each variant against the baseline or, without one, against the best. The best come first."""
    names = [each.variant for each in solving.solved]
    b = baseline if baseline in solving.medians_s and baseline is not None else names[0]
    for a in (name for name in names if name != b):
        of_a, of_b = labels([a, b], 36)
        yield Chart(
            "scatter",
            f"{of_a} against {of_b}",
            f"a dot for each combination; below the diagonal, {of_a} is quicker",
            partial(_draw, solving, a, b, positions[a]),
        )


def _draw(solving: Solving, a: str, b: str, position: int) -> Figure:
    times = [max(t, _LEAST_S) for name in (a, b) for t in solving.medians_s[name] if t < inf]
    high = max(solving.limit_s, *times, _LEAST_S)
    low = min(*times, high / 10, high) / 1.5
    step = (high / low) ** 0.07
    unsolved, limits = high * step**2, (low, high * step**3)
    xs, ys = ([min(max(t, _LEAST_S), unsolved) for t in solving.medians_s[n]] for n in (b, a))
    factor, unit = unit_of_logs("wall_s", low, high)
    title = axis_title(solving.solved[0].metric, unit)
    y_title, x_title = (f"{name}: {title}" for name in labels([a, b], 28))
    figure, axes = frame(4.0, x_title)
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits, ylabel=y_title, box_aspect=1)
    places = LogLocator(10, (1, 3) if high < 100 * low else (1,), numticks=7).tick_values(low, high)
    ticks = {time: f"{time / factor:,.6g}" for time in places if low <= time <= high}
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([*ticks, unsolved], [*ticks.values(), "unsolved"], fontsize=9)
        axis.set_minor_locator(NullLocator())
    axes.grid(color=INK, alpha=0.15, linewidth=0.8)
    axes.plot((low, unsolved), (low, unsolved), color=INK, alpha=0.5, linewidth=0.8)
    axes.plot((low, high, high), (high, high, low), color=INK, alpha=0.5, linewidth=0.8, ls=":")
    axes.plot(xs, ys, "o", color=colour(position), alpha=0.7, markersize=5, mew=0)
    return figure
