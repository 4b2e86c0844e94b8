"""A metric along a numeric axis or the releases, with a line for each variant."""

from collections.abc import Sequence
from functools import partial
from math import ceil, nan

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from dispatcher.names import fitted
from dispatcher.reporting.charts.frame import (
    INK,
    MOST_LINES,
    Chart,
    Positions,
    colour,
    dashes,
    frame,
    marker,
    plain_numbers,
    scale_y,
)
from dispatcher.reporting.charts.scaling_data import Scaling
from dispatcher.reporting.wording import TIMES, label, place

_LETTERS_ACROSS = 45
_NAMED_TICKS = 16


def scaling_chart(scaling: Scaling, positions: Positions) -> Chart:
    names = [n for n, line in scaling.lines.items() if any(p.sample or p.failed for p in line)]
    drawn = sorted(names, key=lambda n: not any(p.sample for p in scaling.lines[n]))[:MOST_LINES]
    notes = ["Medians, with the middle half of the trials as a band."]
    if any(point.failed for name in drawn for point in scaling.lines[name]):
        notes.append(f"{TIMES} marks failures.")
    if len(drawn) < len(names):
        notes.append(f"Only {len(drawn)} of {len(names):,} variants are drawn.")
    return Chart(
        "releases" if scaling.names else "scaling",
        label(scaling.metric.name),
        f"by {label(scaling.axis)}; {scaling.metric.better} is better",
        partial(_draw, scaling, {name: positions.get(name or "", 0) for name in drawn}),
        {name: "" for name in drawn if name is not None},
        " ".join(notes),
        place(scaling.where),
    )


def _draw(scaling: Scaling, positions: dict[str | None, int]) -> Figure:
    figure, axes = frame(3.0, label(scaling.axis, 40))
    quartiles = {
        name: np.array(
            [
                np.quantile(point.sample, [0.25, 0.5, 0.75]) if point.sample else [nan] * 3
                for point in scaling.lines[name]
            ]
        )
        for name in positions
    }
    values = np.concatenate(list(quartiles.values()))
    factor = scale_y(axes, scaling.metric.name, values[~np.isnan(values)].tolist())
    failing = 0
    for name, position in positions.items():
        line, shade = scaling.lines[name], colour(position)
        xs, (low, middle, high) = [point.x for point in line], quartiles[name].T / factor
        axes.fill_between(xs, low, high, color=shade, alpha=0.2, linewidth=0)
        size = 4.5 if len(xs) <= 40 else 2
        axes.plot(
            xs,
            middle,
            marker=marker(position),
            color=shade,
            linestyle=dashes(position),
            markersize=size,
        )
        if failed := [point.x for point in line if point.failed]:
            top = [0.98 - 0.05 * failing] * len(failed)
            across = axes.get_xaxis_transform()
            axes.plot(failed, top, "x", color=shade, markeredgewidth=2, transform=across)
            # The mark's height is no value.
            axes.text(
                1.01, top[0], "failed", size=9, color=shade, va="center", transform=axes.transAxes
            )
            failing += 1
    axes.margins(y=0.05 + 0.06 * failing)
    if axes.get_yscale() == "linear" and np.nanmin(values) >= 0 < np.nanmax(values):
        axes.set_ylim(bottom=0)
    if scaling.names:
        _name_x(axes, scaling.names)
    else:
        _scale_x(axes, sorted({point.x for name in positions for point in scaling.lines[name]}))
    return figure


def _name_x(axes: Axes, names: Sequence[str]) -> None:
    """Of many names, evenly spaced ones are shown, and always the last."""
    places = range(len(names) - 1, -1, -ceil(len(names) / _NAMED_TICKS))
    shown = fitted([label(names[place]) for place in places], 24)
    axes.set_xticks(places, shown, rotation=45, ha="right", rotation_mode="anchor")
    axes.grid(axis="x", color=INK, alpha=0.08, linewidth=0.8)


def _scale_x(axes: Axes, xs: list[float]) -> None:
    """Logarithmic if that spaces the values more evenly. Values that have room are the ticks."""
    places = np.array(xs)
    if xs[0] > 0 and _gaps(np.log(xs)).max() < _gaps(places).max():
        places = np.log(xs)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(plain_numbers())
        axes.xaxis.set_minor_formatter(NullFormatter())
        if xs[-1] < 100 * xs[0]:
            axes.xaxis.set_major_locator(LogLocator(10, (1, 2, 5)))
    if _gaps(places).min() * _LETTERS_ACROSS > max(len(f"{x:,.10g}") for x in xs) + 2:
        axes.set_xticks(xs)
        axes.xaxis.set_minor_locator(NullLocator())


def _gaps(places: np.ndarray) -> np.ndarray:
    return np.diff(places) / float(np.ptp(places) or 1)
