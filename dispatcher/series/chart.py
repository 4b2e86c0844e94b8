"""Lays out one benchmark's chart, in a square of 1,000 that the page stretches."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log

from dispatcher.analysis.comparisons import UNBOUNDED
from dispatcher.reporting.charts.rows import ratio_ticks
from dispatcher.series.summary import Finding
from dispatcher.series.trends import Point, Trend
from dispatcher.statistics.nightly import margins, running_sums

_SIZE = 1000
_LEAST_REACH = log(1.01)


@dataclass(frozen=True)
class Chart:
    ticks: list[tuple[float, str]]  # from the top, in percent
    one: int
    whiskers: str
    dots: dict[str, str]  # by kind
    marks: list[tuple[float, Point]]  # the runs that found something, from the left in percent
    line: str
    band: str


def lay_out(trend: Trend, runs: int, tests: int) -> Chart:
    sums = running_sums(link.step for link in trend.chain)
    around = margins(sums, tests) if sums else []
    points = [(each, log(each.finding.ratio)) for each in trend.points if each.finding.ratio]
    spans = [(each.run, *_logs(ci)) for each, _ in points if (ci := each.finding.ratio_ci)]
    values = [0.0, *(value for _, value in points), *(each.size for each in sums)]
    low, high = min(*values, -_LEAST_REACH), max(*values, _LEAST_REACH)
    # An interval that is far wider than the rest leaves the chart, and does not flatten it.
    reach = (high - low) / 2
    limits = [limit for _, *both in spans for limit in both]
    limits += [
        each.size + sign * (m or 0)
        for each, m in zip(sums, around, strict=True)
        for sign in (1, -1)
    ]
    low, high = max(low - reach, min([low, *limits])), min(high + reach, max([high, *limits]))
    low, high = low - (high - low) / 16, high + (high - low) / 16
    scale = _SIZE / (high - low)
    xs = [round(_SIZE * (run + 0.5) / runs, 1) for run in range(runs)]

    def y(value: float) -> int:
        return 0 if value > high else _SIZE if value < low else round((high - value) * scale)

    dots = dict.fromkeys(("plain", "better", "worse"), "")
    for point, value in points:
        dots[_kind(point.finding)] += f"M{xs[point.run]} {y(value)}h0"
    chain = [
        (xs[link.run], s.size, m) for link, s, m in zip(trend.chain, sums, around, strict=True)
    ]
    known = [(x, size, margin) for x, size, margin in chain if margin is not None]
    edge = [(x, y(size + margin)) for x, size, margin in known]
    edge += [(x, y(size - margin)) for x, size, margin in reversed(known)]
    return Chart(
        ticks=[(y(at) / 10, text) for at, text in ratio_ticks(low, high).items()],
        one=y(0),
        whiskers="".join(f"M{xs[run]} {y(first)}V{y(last)}" for run, first, last in spans),
        dots={kind: path for kind, path in dots.items() if path},
        marks=[
            (xs[each.run] / 10, each) for each in trend.points if _kind(each.finding) != "plain"
        ],
        line=_path((x, y(size)) for x, size, _ in chain),
        band=_path(edge),
    )


def _logs(interval: tuple[float, float]) -> tuple[float, float]:
    return log(interval[0] or 1 / UNBOUNDED), log(interval[1] or 1 / UNBOUNDED)


def _kind(finding: Finding) -> str:
    return "worse" if finding.is_bad else "better" if finding.verdict == "better" else "plain"


def _path(corners: Iterable[tuple[float, int]]) -> str:
    return " ".join(f"{x},{y}" for x, y in corners)
