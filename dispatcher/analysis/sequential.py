"""The comparisons of a run with `trials: auto`, read as the loop reads them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from dispatcher.analysis.cautions.checker import Checker
from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cells import Combination, Where, place_of
from dispatcher.analysis.comparisons import UNBOUNDED, Comparison, WhyUndecided
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metrics import Metric, values_of
from dispatcher.statistics.sequential.blocks import pairs_by_variant
from dispatcher.statistics.sequential.candidate import Candidate
from dispatcher.statistics.sequential.decisions import Decision, Gate
from dispatcher.statistics.sequential.summaries import Effect, Summary
from measurer.shared.results import Row


@dataclass(frozen=True)
class Reading:
    """One variant against the baseline in one combination."""

    where: Where
    variant: str
    baseline: str
    candidate: Candidate
    pairs: Sequence[tuple[Row, Row]]  # the unbroken prefix, which may go on past a decision
    summaries: Sequence[Summary]


def read_pairs(data: RunData, combinations: Sequence[Combination]) -> list[Reading]:
    assert data.rule and data.compare and data.baseline is not None
    earlier: dict[tuple[Where, str], list[Decision]] = defaultdict(list)
    for decided in data.decisions:
        earlier[place_of(data, decided.params)].append(decided.decision)
    readings = []
    for each in combinations:
        rows = (row for cell in each.cells.values() for row in cell.rows)
        by_variant = pairs_by_variant(rows, data.compare, data.baseline)
        for variant in each.cells:
            if variant == data.baseline:
                continue
            candidate = Candidate(data.rule, earlier[each.where, variant])
            pairs = by_variant.get(variant, [])
            for pair in pairs:
                candidate.add(*pair)
            summaries = candidate.summaries()
            readings.append(
                Reading(each.where, variant, data.baseline, candidate, pairs, summaries)
            )
    return readings


def gate_of(readings: Sequence[Reading], comparisons: Sequence[Comparison]) -> Gate:
    """A verdict that is withheld neither passes the gate nor fails it."""
    gates = {reading.candidate.gate for reading in readings}
    if any(test.why_withheld for test in comparisons):
        gates = {test.gate for test in comparisons}
    return "fail" if "fail" in gates else "pass" if gates == {"pass"} else "undecided"


def comparisons_of(
    data: RunData, reading: Reading, metrics: Sequence[Metric]
) -> Iterator[Comparison]:
    """`metrics` are all that the run decides. The rows come from `reading`, not from `data`."""
    values = [[_values(row) for row in pair] for pair in reading.pairs[: reading.candidate.pairs]]
    checkers: dict[int, Checker] = {}  # by the number of pairs that a metric's test read
    for summary in reading.summaries:
        name, read = summary.metric.name, summary.pairs
        if read not in checkers:
            a, b = ([pair[side] for pair in reading.pairs[:read]] for side in (0, 1))
            checkers[read] = Checker(Sides(data, a, b), len(metrics))
        first, second = (
            sorted(pair[side][name] for pair in values[:read] if name in pair[side])
            for side in (0, 1)
        )
        ratio, difference = summary.ratio, summary.difference
        test = Comparison(
            metric=name,
            where=dict(reading.where),
            a=reading.variant,
            b=reading.baseline,
            verdict=summary.verdict,
            p_value=summary.p_value if first or second else None,
            p_adjusted=summary.p_adjusted if first or second else None,
            ratio=finite(ratio.value) if ratio else None,
            ratio_ci=bounds_of(ratio, 0.0),
            failed_a=summary.failed_a,
            failed_b=summary.failed_b,
            pairs=read,
            gate=summary.gate,
            why_undecided=_why_undecided(summary, reading.candidate),
            ratio_of_totals=finite(ratio.overall) if ratio else None,
            difference=finite(difference.value) if difference else None,
            difference_ci=bounds_of(difference, -inf),
        )
        yield checkers[read].checked(test, summary.metric, (first, second), ratio or difference)
    if not reading.pairs or not reading.summaries:
        yield from _awaited(reading, metrics)


def _awaited(reading: Reading, metrics: Sequence[Metric]) -> Iterator[Comparison]:
    """Empty comparisons on the metrics that only other combinations have given so far."""
    known = {summary.metric.name for summary in reading.summaries}
    for metric in metrics:
        if metric.name not in known:
            yield Comparison(
                metric=metric.name,
                where=dict(reading.where),
                a=reading.variant,
                b=reading.baseline,
                verdict="undecided",
                pairs=reading.candidate.pairs,
                gate=reading.candidate.gate and "undecided",
                why_undecided="no value" if reading.pairs else "unfinished",
            )


def _why_undecided(summary: Summary, candidate: Candidate) -> WhyUndecided | None:
    if summary.gate in ("pass", "fail"):
        return "gate settled" if summary.verdict == "undecided" else None
    if summary.gate is None and summary.verdict != "undecided":
        return None
    effect, pairs = summary.ratio or summary.difference, summary.pairs
    unfailed = pairs - summary.lost - summary.failed_a - summary.failed_b
    reasons: dict[WhyUndecided, bool] = {
        "assumed direction": summary.metric.name not in candidate.undecided,
        "effect changed": effect is not None and effect.changed,
        "both fail": 2 * min(summary.failed_a, summary.failed_b) > pairs,
        "machine failures": 2 * summary.lost > pairs,
        "no value": unfailed > 0 and not summary.measured,
        "unfinished": candidate.is_open,
        "one side fails": summary.lopsided,
    }
    return next((reason for reason, holds in reasons.items() if holds), "max_trials")


def _values(row: Row) -> dict[str, float]:
    return values_of(row) if row.state == "done" else {}


def finite(value: float | None) -> float | None:
    return value if value is not None and abs(value) < inf else None


def bounds_of(effect: Effect | None, least: float) -> tuple[float, float] | None:
    if effect is None or effect.interval is None or effect.interval == (least, inf):
        return None
    low, high = (max(-UNBOUNDED, min(UNBOUNDED, end)) for end in effect.interval)
    return low, high
