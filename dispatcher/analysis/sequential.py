"""The comparisons of a run with `trials: auto`, read as the loop reads them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from msgspec import UNSET
from msgspec.structs import replace

from dispatcher.analysis.cautions.answers import disagreements, is_disputed_without
from dispatcher.analysis.cautions.checker import Checker
from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination, Where, grouped, place_of
from dispatcher.analysis.comparisons import UNBOUNDED, Comparison, WhyUndecided
from dispatcher.analysis.data import RunData
from dispatcher.analysis.suites import (
    benchmarks_to_compare,
    for_each_benchmark,
    part_of,
    rows_by_benchmark,
)
from dispatcher.config.model import BISECT_AXIS
from dispatcher.statistics.failures import build_failed
from dispatcher.statistics.metric_keys import unmatched
from dispatcher.statistics.metrics import Metric, values_of
from dispatcher.statistics.samples import Sample
from dispatcher.statistics.sequential.bisect_steps import Sizing
from dispatcher.statistics.sequential.blocks import pairs_by_variant
from dispatcher.statistics.sequential.candidate import HOPELESS_AFTER, Candidate
from dispatcher.statistics.sequential.decisions import Decision, Gate
from dispatcher.statistics.sequential.paired import PairedTest
from dispatcher.statistics.sequential.summaries import Effect, Summary, summarise
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import Row

_Values = Sequence[Sequence[Mapping[str, float]]]  # of the successes of each side


class CheckedCandidate(Candidate):
    """A candidate whose verdicts the cautions may withhold. The loop and the report both use it."""

    def __init__(
        self, data: RunData, where: Where, variant: str, earlier: Iterable[Decision] = ()
    ) -> None:
        """The rows of `data` are not read."""
        assert data.rule
        super().__init__(data.rule, earlier)
        self._data, self._where, self._variant = data, where, variant
        self._rows: tuple[list[Row], list[Row]] = [], []
        self._final: dict[str, Comparison] = {}  # of the metrics that read no further pairs
        self._summaries: dict[str, Summary] = {}  # likewise
        self.disputed: set[int] = set()  # blocks in which the baseline failed and others disagree

    @property
    def gate(self) -> Gate | None:
        if (unchecked := super().gate) is None:
            return None
        gates = {test.gate for test in self._final.values()}
        return (
            "fail"
            if "fail" in gates
            else "pass"
            if {unchecked, *gates} == {"pass"}
            else "undecided"
        )

    @property
    def withheld_decisions(self) -> int:
        return sum(
            bool(t.why_withheld) for name, t in self._final.items() if name in self._decisions
        )

    @property
    def place(self) -> tuple[Where, str]:
        return self._where, self._variant

    @property
    def closed(self) -> Mapping[str, Comparison]:
        """By metric, the comparisons that read no further pairs."""
        return self._final

    @property
    def unclosed(self) -> list[PairedTest]:
        return [test for name, test in self._tests.items() if name not in self._final]

    def add(self, variant: Row, baseline: Row) -> list[Decision]:
        before, made = self.pairs, super().add(variant, baseline)
        if self.pairs == before:
            return made
        self._rows[0].append(variant)
        self._rows[1].append(baseline)
        if variant.state == "done" and variant.repetition in self.disputed:
            self._withhold_all()
            return made
        rounds, rest = divmod(self.pairs, HOPELESS_AFTER)
        is_due = not rest and rounds.bit_count() == 1
        # One wrong answer settles every metric, also those that were decided before it.
        if self._data.agreed and disagreements(Sides(self._data, [variant], [baseline])):
            is_due = True
            self._withhold_decided()
        lasting = self._withheld_for_good() if is_due else {}
        for name in lasting:
            self.give_up(name)
        ended = [name for name, each in self._decisions.items() if each.pairs == self.pairs]
        ended += lasting if self.is_open else [n for n in self.undecided if n not in self._final]
        for summary, test in self._checked(ended):
            self._summaries[test.metric] = summary
            self._final[test.metric] = _withheld_like(test, lasting.get(test.metric))
        return made

    def summaries(self) -> list[Summary]:
        return [self._summaries.get(name) or self._summary(name) for name in self._tests]

    def comparisons(self) -> list[Comparison]:
        still_open = self._checked([name for name in self._tests if name not in self._final])
        found = self._final | {test.metric: test for _, test in still_open}
        return [found[name] for name in self._tests]

    def _summary(self, name: str) -> Summary:
        return summarise(self._tests[name], self._decisions.get(name))

    def _withhold_all(self) -> None:
        for each in self._open_tests():
            self.give_up(each.metric.name)
        for summary, test in self._checked([n for n in self._tests if n not in self._final]):
            self._summaries[test.metric], self._final[test.metric] = summary, test
        self._withhold_decided()

    def _withhold_decided(self) -> None:
        kind = CautionKind.DISAGREEMENT
        for name, test in self._final.items():
            if not ((decision := self._decisions.get(name)) and decision.is_of_an_old_format):
                marked = replace(test, cautions=tuple(dict.fromkeys((kind, *test.cautions))))
                self._final[name] = marked.withheld(kind, fails_gate=True)

    def _withheld_for_good(self) -> dict[str, Comparison]:
        """This leaves out the intervals, which would slow the loop."""
        if not (tests := self._open_tests()):
            return {}
        checker = Checker(Sides(self._data, *self._rows), only_lasting=True)
        values = _values_of(self._rows)
        found = (
            checker.checked(self._blank(each.metric), each.metric, _samples(values, each.metric))
            for each in tests
        )
        return {test.metric: test for test in found if test.why_withheld}

    def _checked(self, names: Sequence[str]) -> Iterator[tuple[Summary, Comparison]]:
        if not names:
            return
        checker, values = Checker(Sides(self._data, *self._rows)), _values_of(self._rows)
        for name in names:
            summary, decision = self._summary(name), self._decisions.get(name)
            samples = _samples(values, summary.metric)
            test = _filled(self._blank(summary.metric), summary, has_values=any(samples))
            test = replace(test, why_undecided=_why_undecided(summary, self))
            effect = summary.ratio or summary.difference
            is_old = decision is not None and decision.is_of_an_old_format
            yield (
                summary,
                checker.checked(test, summary.metric, samples, effect, may_withhold=not is_old),
            )

    def _blank(self, metric: Metric) -> Comparison:
        return Comparison(
            metric=metric.name,
            where=dict(self._where),
            a=self._variant,
            b=str(self._data.baseline),
            verdict="undecided",
            pairs=self.pairs,
            gate="undecided" if self._rule.gate else None,
        )


class BenchmarkCandidate(CheckedCandidate):
    """The candidate on one benchmark of a `suite`. Give it the pairs whose group has that one."""

    def __init__(
        self,
        data: RunData,
        where: Where,
        variant: str,
        benchmark: str,
        earlier: Iterable[Decision] = (),
    ) -> None:
        super().__init__(data, where, variant, earlier)
        self._benchmark = benchmark

    @property
    def gate(self) -> Gate | None:
        return None if self.has_nothing_to_judge else super().gate

    @property
    def has_nothing_to_judge(self) -> bool:
        """It is new, or gave no number on either side, or `metrics` passes it over."""
        return not (self._tests or self.is_open or self._counts.failed_a or self._counts.lost)

    def add(self, variant: Row, baseline: Row) -> list[Decision]:
        if variant.state != "done" and self._benchmark and self.is_open:
            # Even if it never gives a number, a comparison then names it and says why.
            self._found[f"{self._benchmark} ns/op"] = None
            self._choose_metrics()
        return super().add(part_of(variant, self._benchmark), part_of(baseline, self._benchmark))

    def unmatched_keys(self, so_far: set[str] | None) -> set[str]:
        """The keys of `metrics` and `only` that match nothing here, nor in any benchmark before."""
        keys = [*self._rule.directions, *self._rule.thresholds] if so_far is None else so_far
        return {*unmatched(keys, self._found), *self._data.unmatched_only}


@dataclass(frozen=True)
class Reading:
    """One variant against the baseline in one combination and, in a `suite`, on one benchmark."""

    where: Where
    variant: str
    baseline: str
    candidate: CheckedCandidate
    pairs: Sequence[tuple[Row, Row]]  # the unbroken prefix, which may go on past a decision
    summaries: Sequence[Summary]


def read_pairs(data: RunData, combinations: Sequence[Combination]) -> list[Reading]:
    assert data.rule and data.compare and data.baseline is not None
    earlier: dict[tuple[Where, str], list[Decision]] = defaultdict(list)
    for decided in data.decisions:
        earlier[place_of(data, decided.params)].append(decided.decision)
    if data.rule.suite:
        return list(_read_benchmarks(data, combinations, earlier))
    readings = []
    for each in combinations:
        rows = (row for cell in each.cells.values() for row in cell.rows)
        by_variant = pairs_by_variant(rows, data.compare, data.baseline)
        disputed = _disputed_blocks(data, by_variant.values())
        for variant in each.cells:
            if variant == data.baseline:
                continue
            candidate = CheckedCandidate(data, each.where, variant, earlier[each.where, variant])
            candidate.disputed |= disputed
            readings.append(_reading(data, candidate, by_variant.get(variant, [])))
    return readings


def _disputed_blocks(data: RunData, pairs: Iterable[Sequence[tuple[Row, Row]]]) -> set[int]:
    blocks = grouped((pair for own in pairs for pair in own), lambda pair: pair[0].repetition)
    return {
        number
        for number, block in blocks.items()
        if is_disputed_without(data, block[0][1], (row for row, _ in block))
    }


def _read_benchmarks(
    data: RunData,
    combinations: Sequence[Combination],
    earlier: Mapping[tuple[Where, str], Sequence[Decision]],
) -> Iterator[Reading]:
    compare, baseline = data.compare, str(data.baseline)
    # While a damaged build is made again, its list is gone and its rows are not.
    lists = {
        (each.where, variant): data.benchmarks.get((each.where, variant))
        or rows_by_benchmark(row for row in cell.rows if not build_failed(row))
        for each in combinations
        for variant, cell in each.cells.items()
    }
    chosen = benchmarks_to_compare(lists, baseline)
    data = for_each_benchmark(data, chosen)
    for each in combinations:
        rows = rows_by_benchmark(row for cell in each.cells.values() for row in cell.rows)
        pairs = {name: pairs_by_variant(own, compare, baseline) for name, own in rows.items()}
        for variant in each.cells:
            place = each.where, variant
            decisions = grouped(earlier.get(place, ()), lambda d: benchmark_and_unit(d.metric)[0])
            for name in chosen.get(place, ()):
                candidate = BenchmarkCandidate(data, *place, name, decisions[name])
                yield _reading(data, candidate, pairs.get(name, {}).get(variant, []))


def _reading(data: RunData, candidate: CheckedCandidate, pairs: list[tuple[Row, Row]]) -> Reading:
    for pair in pairs:
        candidate.add(*pair)
    return Reading(*candidate.place, str(data.baseline), candidate, pairs, candidate.summaries())


def keys_without_a_benchmark(readings: Sequence[Reading]) -> set[str]:
    """Of `metrics` or `only`. Outside a `suite`, such a key is among each candidate's metrics."""
    keys = None
    for candidate in (each.candidate for each in readings):
        if isinstance(candidate, BenchmarkCandidate):
            keys = candidate.unmatched_keys(keys)
    return keys or set()


def checked_step(data: RunData, step: Sizing) -> Comparison:
    """In a bisection, a commit against its parent."""
    older, newer = zip(*step.blocks, strict=True)
    summary, (a, b) = (
        summarise(step.test, None),
        (place_of(data, s[0].params) for s in (newer, older)),
    )
    samples = _samples(_values_of((newer, older)), summary.metric)
    where = {axis: value for axis, value in a[0] if axis != BISECT_AXIS}
    test = Comparison(metric=summary.metric.name, where=where, a=a[1], b=b[1], verdict="undecided")
    test, effect = _filled(test, summary, has_values=True), summary.ratio or summary.difference
    return Checker(Sides(data, newer, older)).checked(test, summary.metric, samples, effect)


def gate_of(readings: Sequence[Reading]) -> Gate:
    gates = {reading.candidate.gate for reading in readings} - {None}
    passes = gates == {"pass"} and not keys_without_a_benchmark(readings)
    return "fail" if "fail" in gates else "pass" if passes else "undecided"


def comparisons_of(
    data: RunData, readings: Sequence[Reading], metrics: Sequence[Metric]
) -> Iterator[Comparison]:
    """`metrics` are all that the run decides."""
    was_cut_short = data.state == "finished" and gate_of(readings) == "fail"
    for reading in readings:
        tests = reading.candidate.comparisons()
        if not ((reading.pairs and reading.summaries) or data.is_grouped):
            tests += _awaited(reading, metrics)
        for test in tests:
            is_left = was_cut_short and test.why_undecided == "unfinished"
            yield replace(test, why_undecided="gate failed") if is_left else test
    if keys := keys_without_a_benchmark(readings):
        for reading in {each.candidate.place: each for each in reversed(readings)}.values():
            yield from _awaited(reading, [metric for metric in metrics if metric.name in keys])


def _values_of(sides: Sequence[Sequence[Row]]) -> _Values:
    return [[values_of(row) for row in side if row.state == "done"] for side in sides]


def _samples(values: _Values, metric: Metric) -> tuple[Sample, Sample]:
    a, b = (sorted(each[metric.name] for each in side if metric.name in each) for side in values)
    return a, b


def _withheld_like(test: Comparison, other: Comparison | None) -> Comparison:
    if other is None or not other.why_withheld:
        return test
    test = replace(test, cautions=tuple(dict.fromkeys(test.cautions + other.cautions)))
    return test.withheld(other.why_withheld, fails_gate=other.gate == "fail")


def _filled(test: Comparison, summary: Summary, *, has_values: bool) -> Comparison:
    ratio, difference = summary.ratio, summary.difference
    return replace(
        test,
        verdict=summary.verdict,
        p_value=summary.p_value if has_values else None,
        p_adjusted=summary.p_adjusted if has_values else None,
        ratio=finite(ratio.value) if ratio else None,
        ratio_ci=bounds_of(ratio, 0.0),
        failed_a=summary.failed_a,
        failed_b=summary.failed_b,
        layouts=summary.layouts or 1,
        layout_spread=summary.layout_spread,
        pairs=summary.pairs,
        gate=summary.gate,
        ruled_out=UNSET if summary.ruled_out is None else summary.ruled_out,
        ratio_of_totals=finite(ratio.overall) if ratio else None,
        difference=finite(difference.value) if difference else None,
        difference_ci=bounds_of(difference, -inf),
    )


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
        "baseline fails": 2 * summary.failed_b > pairs >= 2 * summary.failed_a,
        "assumed direction": summary.metric.name not in candidate.undecided,
        "effect changed": effect is not None and effect.changed,
        "both fail": 2 * min(summary.failed_a, summary.failed_b) > pairs,
        "machine failures": 2 * summary.lost > pairs,
        "no value": unfailed > 0 and not summary.measured,
        "unfinished": candidate.is_open,
        "one side fails": summary.lopsided,
        "totals differ": summary.totals_differ,
    }
    return next((reason for reason, holds in reasons.items() if holds), "max_trials")


def finite(value: float | None) -> float | None:
    return value if value is not None and abs(value) < inf else None


def bounds_of(effect: Effect | None, least: float) -> tuple[float, float] | None:
    if effect is None or effect.interval is None or effect.interval == (least, inf):
        return None
    low, high = (max(-UNBOUNDED, min(UNBOUNDED, end)) for end in effect.interval)
    return low, high
