"""Draws what changes over time, as SVG to place in the page.

No name or value from an experiment reaches matplotlib, which would read `$` as mathematics.
Titles and legends are part of the page.
"""

import io
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from dispatcher.reporting.curves import Band
from dispatcher.reporting.wording import unit_for
from dispatcher.store.ledger.records import FleetSample

# Okabe and Ito's palette, without the yellow that is faint on white, and with grey for black.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c")

_INK = "#010203"  # stands for the page's text colour, which follows the reader's theme
_MOST_FLEET_SAMPLES = 1000


def is_dashed(position: int) -> bool:
    """Each second time round the palette, lines are dashed."""
    return position // len(PALETTE) % 2 == 1


def curves_chart(metric: str, bands: Mapping[int, Band]) -> Markup:
    """`bands` is keyed by each variant's position in the experiment, which gives its colour."""
    figure, axes = _frame(height=2.6)
    time_factor, time_unit = unit_for("time_s", max(band.times_s[-1] for band in bands.values()))
    size = max(float(abs(band.median).max()) for band in bands.values())
    factor, unit = unit_for(metric, size)
    for position, band in bands.items():
        colour = PALETTE[position % len(PALETTE)]
        times = band.times_s / time_factor
        low, high = band.lower_quartile / factor, band.upper_quartile / factor
        axes.fill_between(times, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(
            times,
            band.median / factor,
            color=colour,
            linewidth=1.8,
            linestyle="--" if is_dashed(position) else "-",
            marker="o",
            markersize=4,
            markevery=[-1],
        )
    axes.set_xlim(left=0)
    return _svg(figure, axes, time_unit, unit)


def fleet_charts(samples: Sequence[FleetSample]) -> tuple[Markup, Markup]:
    """The machines with their preemptions, and the slots with those that were busy."""
    origin = samples[0].at
    factor, unit = unit_for("time_s", samples[-1].at - origin)
    stride = len(samples) // _MOST_FLEET_SAMPLES + 1
    shown = [*samples[:-1:stride], samples[-1]]
    times = [(sample.at - origin) / factor for sample in shown]

    def chart(line: list[int], area: list[int], marks: list[tuple[float, int]]) -> Markup:
        figure, axes = _frame(height=1.9)
        axes.fill_between(times, area, step="post", color=_INK, alpha=0.25, linewidth=0)
        axes.step(times, line, where="post", color=_INK, linewidth=1.2)
        if marks:
            axes.plot(*zip(*marks, strict=True), "x", color=_INK, markersize=7, markeredgewidth=2)
        axes.set_xlim(left=0)
        axes.set_ylim(0, max(1, *line, *area) * 1.15)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        return _svg(figure, axes, unit, "")

    vms = [sample.vms for sample in shown]
    preemptions = [
        ((after.at - origin) / factor, before.vms)
        for before, after in pairwise(shown)
        if after.preemptions > before.preemptions
    ]
    slots, busy = [each.slots for each in shown], [each.busy_slots for each in shown]
    return chart(vms, vms, preemptions), chart(slots, busy, [])


def _frame(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, height))
    axes = figure.add_axes((0.13, 0.3 / height, 0.83, 1 - 0.4 / height))
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set(color=_INK, alpha=0.4)
    axes.tick_params(length=0, pad=6, labelsize=10, labelcolor=_INK)
    axes.grid(axis="y", color=_INK, alpha=0.15, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure, axes


def _svg(figure: Figure, axes: Axes, x_unit: str, y_unit: str) -> Markup:
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g} {x_unit}"))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g} {y_unit}".strip()))
    buffer = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report", "text.usetex": False}):
        figure.savefig(buffer, format="svg", transparent=True)
    # Inside a page, a document's prologue, style sheet and group names would clash with others'.
    drawing = buffer.getvalue().partition("</defs>")[2]
    drawing = re.sub(r'<g id="[^"]*"', "<g", drawing).replace(_INK, "currentColor")
    drawing = re.sub(r"font-family: [^;\"]*;? ?", "", re.sub(r"\s+", " ", drawing))
    width, height = figure.get_size_inches() * 72
    return Markup(f'<svg class="chart" role="img" viewBox="0 0 {width:g} {height:g}">{drawing}')
