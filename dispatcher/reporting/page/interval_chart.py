"""Lays out the intervals of one metric against the threshold. The template draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, inf, log, log1p

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.comparisons import UNBOUNDED, Comparison
from dispatcher.reporting.text.auto_sentences import urgency
from dispatcher.reporting.wording import factor
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.sequential.decisions import Rule

WIDTH = 1000
MOST_BARS = 200


@dataclass(frozen=True)
class Bar:
    test: Comparison
    x: int | None  # of the ratio
    span: tuple[int, int] | None  # an end at the edge goes on beyond it


@dataclass(frozen=True)
class IntervalChart:
    bars: Sequence[Bar]
    threshold: float
    band: tuple[int, int]  # within the threshold
    gate_x: int | None  # the gate fails on an interval that lies wholly beyond this
    ticks: Sequence[tuple[int, str]]
    left_out: int


def lay_out_intervals(metric: Metric, tests: Sequence[Comparison], rule: Rule) -> IntervalChart:
    """On a log scale with 1 in the middle. What needs attention comes first, then large changes."""
    shown = sorted(tests, key=lambda test: (urgency(test), -abs(log(test.ratio or 1))))[:MOST_BARS]
    threshold = rule.threshold_of(metric.name)
    margin = log1p(threshold)
    reach = max(1.5 * margin, 0.005, *(abs(log(test.ratio)) for test in shown if test.ratio))
    # An early interval may be vast, and must not squeeze the others.
    bounds = [abs(_log(end)) for test in shown for end in test.ratio_ci or ()]
    reach = min(600, 1.08 * max([reach, *(end for end in bounds if end <= 3 * reach)]))

    def x_of(logarithm: float) -> int:
        return round(WIDTH / 2 * (1 + max(-1.0, min(1.0, logarithm / reach))))

    def span_of(test: Comparison) -> tuple[int, int] | None:
        if test.ratio_ci:
            return x_of(_log(test.ratio_ci[0])), x_of(_log(test.ratio_ci[1]))
        # No bounds yet, which a bare dot would pass off as certainty.
        return (
            (0, WIDTH) if test.ratio and CautionKind.EFFECT_CHANGED not in test.cautions else None
        )

    bars = [
        Bar(test, x_of(log(test.ratio)) if test.ratio else None, span_of(test)) for test in shown
    ]
    worse = 1 if metric.better == "lower" else -1
    return IntervalChart(
        bars=bars,
        threshold=threshold,
        band=(x_of(-margin), x_of(margin)),
        gate_x=x_of(worse * log1p(threshold / 2)) if rule.gate else None,
        ticks=[(x_of(at), factor(exp(at))) for at in (-0.8 * reach, 0.0, 0.8 * reach)],
        left_out=len(tests) - len(shown),
    )


def _log(end: float) -> float:
    return -inf if end <= 0 else inf if end >= UNBOUNDED else log(end)
