"""Files of what the page draws by itself: the changes with their intervals, and trials as dots."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import exp, inf, log, log1p

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dispatcher.analysis.cells import Combination
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.charts.axis_titles import axis_title
from dispatcher.reporting.charts.frame import (
    INK,
    Chart,
    Positions,
    colour,
    frame,
    marker,
)
from dispatcher.reporting.tables.means import MEAN
from dispatcher.reporting.tables.opening import Table, table_of
from dispatcher.reporting.tables.rows import HIGHER
from dispatcher.reporting.wording import TIMES, amount, label, labels, percent, place, unit_for
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.samples import median

MOST_STRIPS = 30
_MOST_CHANGES = 30


def changes_charts(analysis: Analysis, positions: Positions) -> Iterator[Chart]:
    """One for each metric, or unit of a harness, that has a ratio."""
    compared = (metric for metric in analysis.metrics if metric.compared)
    for kind in dict.fromkeys(analysis.data.kind_of(metric.name) for metric in compared):
        table = table_of(analysis, _MOST_CHANGES, 8, kind)
        if table and any(entry.ratio for line in table.lines for entry in line.entries):
            yield _changes_chart(analysis, kind, table, positions)


def _changes_chart(analysis: Analysis, kind: str, table: Table, positions: Positions) -> Chart:
    rule = analysis.data.rule
    # Where metrics have thresholds of their own, no one band is right for all rows.
    threshold = (0.0 if rule.thresholds else rule.threshold) if rule else None
    notes = ["A bar is a 95% interval. A hollow dot was not found better or worse."]
    notes += [f"The band is the threshold of {percent(threshold)}."] if threshold else []
    notes += [f"{key}." for key in table.symbols]
    return Chart(
        "changes",
        label(kind),
        f"change against {label(table.baseline or '')}",
        partial(_changes, axis_title(kind, ""), table, threshold, positions),
        dict.fromkeys(table.variants[1:], ""),
        " ".join([*notes, *table.left_out]),
    )


def _changes(what: str, table: Table, threshold: float | None, positions: Positions) -> Figure:
    lines, others = [*table.lines, *table.means], table.variants[1:]
    columns = zip(*(line.names for line in table.lines), strict=True)
    names = [", ".join(row) for row in zip(*(labels(each, 40) for each in columns), strict=True)]
    names += [MEAN] * len(table.means)
    names = [n + f" {HIGHER}" * ln.higher_is_better for n, ln in zip(names, lines, strict=True)]
    for at, line in enumerate(lines):
        if line.entries[0].tone == "worse":
            names[at] += f" (baseline: {line.entries[0].main})"
    title = f"change in {what} against {labels([table.baseline or ''], 28)[0]}"
    figure, axes = _rows(names, 0.08 + 0.15 * len(others), title)
    ratios = [entry.ratio for line in lines for entry in line.entries if entry.ratio]
    logs = [log(ratio.value) for ratio in ratios]
    # An early interval may be vast, and must not squeeze the others.
    reach = 3 * max(0.01, log1p(threshold or 0), *map(abs, logs))
    ends = [log(end) for ratio in ratios for end in ratio.interval or () if end > 0]
    spread = [-reach / 30, reach / 30, *logs, *(end for end in ends if abs(end) <= reach)]
    spread += [sign * log1p(threshold or 0) for sign in (-1, 1)]
    margin = 0.05 * (max(spread) - min(spread))
    low, high = min(spread) - margin, max(spread) + margin
    for at, line in enumerate(lines):
        for number, (name, entry) in enumerate(zip(others, line.entries[1:], strict=True)):
            y, shade = at + 0.8 * ((number + 0.5) / len(others) - 0.5), colour(positions[name])
            words = f"{entry.main} {entry.verdict}"
            across = axes.get_yaxis_transform()
            shape = marker(positions[name])
            axes.plot(1.025, y, shape, color=shade, markersize=3.5, transform=across, clip_on=False)
            axes.text(1.045, y, words, size=8, va="center", transform=across)
            if entry.ratio:
                # Under `trials: auto`, a bare dot would pass off a lack of bounds as certainty.
                if bounds := entry.ratio.interval or (None if threshold is None else (0, inf)):
                    span = [min(high, max(low, log(max(end, 1e-300)))) for end in bounds]
                    axes.plot(span, [y, y], color=shade, linewidth=2, solid_capstyle="butt")
                fill = shade if entry.tone in ("better", "worse") else "none"
                axes.plot(log(entry.ratio.value), y, shape, color=shade, mfc=fill, markersize=5)
    axes.axvline(0, color=INK, alpha=0.6, linewidth=0.8)
    if threshold:
        axes.axvspan(-log1p(threshold), log1p(threshold), color=INK, alpha=0.08, linewidth=0)
    if table.means:
        axes.axhline(len(table.lines) - 0.5, color=INK, alpha=0.4, linewidth=0.8)
    ticks = ratio_ticks(low, high)
    axes.set(xticks=list(ticks), xticklabels=list(ticks.values()), xlim=(low, high))
    return figure


def ratio_ticks(low: float, high: float) -> dict[float, str]:
    """The axis holds logs, so that half and double are as far from no change."""
    if high - low < 1.2:
        shares = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(exp(low) - 1, exp(high) - 1)
        ticks = {log1p(x): f"{100 * x:+.3g}%" if abs(x) > 1e-9 else "0" for x in shares if x > -1}
    else:
        base = 2 if high - low < 5 else 10
        powers = MaxNLocator(6, integer=True).tick_values(low / log(base), high / log(base))
        ticks = {x * log(base): f"{base ** min(x, 300):.3g}{TIMES}" for x in powers}
    return {at: text for at, text in ticks.items() if low <= at <= high}


def trials_chart(metric: Metric, combination: Combination, positions: Positions) -> Chart:
    more = len(combination.cells) - MOST_STRIPS
    return Chart(
        "trials",
        label(metric.name),
        "" if metric.assumed else f"{metric.better} is better",
        partial(_trials, metric.name, combination, positions),
        note="Each dot is a trial, and the bar is the median."
        + f" Not shown: {more:,} more variants." * (more > 0),
        where=place(combination.where),
    )


def _trials(metric: str, combination: Combination, positions: Positions) -> Figure:
    variants = list(combination.cells)[:MOST_STRIPS]
    samples = [combination.sample(name, metric) for name in variants]
    factor, unit = unit_for(metric, max((abs(x) for each in samples for x in each), default=0))
    names = labels(variants, 40) if any(variants) else [""]
    figure, axes = _rows(names, 0.35, axis_title(metric, unit))
    for at, (name, sample) in enumerate(zip(variants, samples, strict=True)):
        words = [f"{failed:,} failed"] if (failed := combination.cells[name].failed) else []
        if sample:
            xs = [value / factor for value in sample]
            ys = [at + 0.08 * ((3 * n + 3) % 7 - 3) for n in range(len(xs))]
            axes.plot(xs, ys, "o", color=colour(positions[name]), alpha=0.8, markersize=4, mew=0)
            axes.plot([median(xs)] * 2, [at - 0.38, at + 0.38], color=INK, linewidth=1.2)
            words.insert(0, f"{amount(metric, median(sample))}, n={len(sample):,}")
        across = axes.get_yaxis_transform()
        axes.text(1.02, at, ", ".join(words), size=9, va="center", transform=across)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure


def _rows(names: Sequence[str], height: float, x_label: str) -> tuple[Figure, Axes]:
    figure, axes = frame(0.6 + height * len(names), x_label)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", visible=False)
    axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    for at, name in enumerate(names):
        axes.text(-0.02, at, name, ha="right", va="center", transform=axes.get_yaxis_transform())
        if at % 2:
            axes.axhspan(at - 0.5, at + 0.5, color=INK, alpha=0.03, linewidth=0)
    return figure, axes
