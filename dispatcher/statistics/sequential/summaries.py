"""What a report says of one paired comparison."""

from collections.abc import Callable
from math import exp, expm1, fsum, inf, isfinite, log

from msgspec import Struct
from msgspec.structs import replace

from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import LARGEST_LOG
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.decisions import Decision, Gate, Verdict
from dispatcher.statistics.sequential.differences import Differences
from dispatcher.statistics.sequential.evidence import evidence_needed
from dispatcher.statistics.sequential.intervals import centre, interval
from dispatcher.statistics.sequential.paired import PairedTest

_DECIMALS = 10  # the rest is left over from bisection


class Effect(Struct, frozen=True, kw_only=True):
    value: float | None  # in the typical pair; None if failures outweigh the values
    interval: tuple[float, float] | None  # an end may be unbounded; None if no value fits
    overall: float  # the ratio of the totals, or the mean difference
    changed: bool  # the interval is empty: the effect changed in mid-run
    overall_outside: bool  # the typical pair is not the whole story
    carries_over: bool = False  # one side may win only because it harms the run after it


class Summary(Struct, frozen=True, kw_only=True):
    """`a` is the variant and `b` the baseline."""

    metric: Metric
    verdict: Verdict
    gate: Gate | None
    ratio: Effect | None  # `a` over `b`, if every value is above 0
    difference: Effect | None  # otherwise `a` less `b`; neither without a pair of values
    p_value: float
    p_adjusted: float
    comparisons: int
    pairs: int  # that were read
    measured: int  # pairs with a value on both sides
    failed_a: int
    failed_b: int
    missing_a: int
    missing_b: int
    lost: int
    lopsided: bool  # failures, missing values or far pairs are mostly on one side
    totals_differ: bool  # the typical pair speaks for a side that does worse in total
    ruled_out: float | None  # under an undecided gate: it is not worse by this share or more
    differences: tuple[float, ...]  # of the values that said anything; above 0 where `a` did worse
    layouts: int = 0  # of each side, that those values rest on; 0 if programs ran as built
    layout_spread: tuple[float, float] | None = None


def summarise(test: PairedTest, decision: Decision | None) -> Summary:
    positive = all(min(pair) > 0 for pair in test.measured)
    verdict = decision.verdict if decision else test.verdict
    gate = decision.gate if decision else test.gate and "undecided"
    ruled_out = test.ruled_out() if gate == "undecided" else None
    return Summary(
        metric=test.metric,
        verdict=verdict,
        gate=gate,
        ratio=_ratio(test) if test.compared and positive else None,
        difference=_difference(test, verdict) if test.compared and not positive else None,
        p_value=test.p_value,
        p_adjusted=min(1.0, test.p_value * test.comparisons),
        comparisons=test.comparisons,
        pairs=test.counts.pairs,
        measured=len(test.measured),
        failed_a=test.counts.failed_a,
        failed_b=test.counts.failed_b,
        missing_a=test.missing_a,
        missing_b=test.missing_b,
        lost=test.counts.lost,
        lopsided=test.is_held_back,
        totals_differ=test.is_held_back_by_totals,
        ruled_out=None
        if ruled_out is None
        else round(expm1(min(ruled_out, LARGEST_LOG)), _DECIMALS),
        differences=tuple(test.differences.values),
        layouts=test.over_layouts.layouts,
        layout_spread=test.over_layouts.spread.bounds(),
    )


def _ratio(test: PairedTest) -> Effect:
    sign = 1 if test.metric.better == "lower" else -1
    total_a, total_b = map(fsum, zip(*test.measured, strict=True))
    low, high = interval(test.differences, evidence_needed(test.comparisons))
    overall = sign * (log(total_a) - log(total_b))

    def shown(value: float) -> float:
        value = round(sign * value, _DECIMALS + 1)
        return inf if value > LARGEST_LOG else float(f"{exp(value):.{_DECIMALS}g}")

    effect = _effect(centre(test.differences), low, high, overall, shown)
    return replace(effect, carries_over=test.carries_over)


def _difference(test: PairedTest, verdict: Verdict) -> Effect:
    """The same method once more, in the metric's own unit."""
    sign = 1 if test.metric.better == "lower" else -1
    unit = median(sorted(abs(a - b) for a, b in test.compared if a != b) or [1.0])
    plain = (max(-1e100, min(1e100, sign * (a - b) / unit)) for a, b in test.compared)
    differences = Differences()
    for value, order in zip(test.differences.values, test.differences.orders, strict=True):
        differences.add(next(plain) if isfinite(value) else value, order)
    low, high = interval(differences, evidence_needed(test.comparisons))
    # The verdict rests on relative differences, which may have settled the sign first.
    low = max(low, 0.0) if verdict == "worse" else low
    high = min(high, 0.0) if verdict == "better" else high
    overall = fsum(differences.finite) / len(differences.finite)

    def shown(value: float) -> float:
        return float(f"{round(sign * value, _DECIMALS) * unit:.{_DECIMALS}g}") + 0.0  # not -0.0

    effect = _effect(centre(differences), low, high, overall, shown)
    return replace(effect, carries_over=test.carries_over)


def _effect(
    typical: float, low: float, high: float, overall: float, shown: Callable[[float], float]
) -> Effect:
    slack = 10.0**-_DECIMALS
    changed = low > high + slack
    if changed or low == inf or high == -inf:
        return Effect(
            value=shown(typical) if isfinite(typical) else None,
            interval=None,
            overall=shown(overall),
            changed=changed,
            overall_outside=False,
        )
    ends = shown(low), shown(high)
    return Effect(
        value=shown(max(low, min(high, typical))) if isfinite(typical) else None,
        interval=(min(ends), max(ends)),
        overall=shown(overall),
        changed=False,
        overall_outside=not low - slack <= overall <= high + slack,
    )
