"""The comparisons of a run with a fixed number of trials."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations as every_pair
from typing import NamedTuple

from msgspec.structs import replace

from dispatcher.analysis import events
from dispatcher.analysis.cautions.answers import is_disputed
from dispatcher.analysis.cautions.checker import Checker
from dispatcher.analysis.cautions.conditions import Sides
from dispatcher.analysis.cautions.evidence import may_depend_on_speed
from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination, compares_only_the_first, grouped
from dispatcher.analysis.comparisons import Comparison, Outcome
from dispatcher.analysis.data import RunData
from dispatcher.analysis.layouts import layouts_in, spread_in
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import ratio_of_medians
from dispatcher.statistics.samples import Sample
from dispatcher.statistics.shares import SET_ASIDE, Design
from dispatcher.statistics.significance import ALPHA, a12, holm, smallest_p
from dispatcher.statistics.spreads import confirmed_p_values
from dispatcher.statistics.survival import Times

_MOST_LEFT_OUT = 0.25


class Pair(NamedTuple):
    """Two variants in one combination, which holds the trials that they are compared on."""

    combination: Combination
    a: str
    b: str
    checker: Checker
    is_partial: bool = False  # it leaves out the repetitions from before both variants ran


class FixedTests:
    """The tests of every metric, pair of variants and combination, as one family for Holm."""

    def __init__(
        self, data: RunData, metrics: Sequence[Metric], combinations: Sequence[Combination]
    ) -> None:
        self._has_layouts = any(row.layout for row in data.rows)
        only_first = compares_only_the_first(data, combinations)
        whole = [
            _pair(data, each, a, b)
            for each in combinations
            for a, b in _pairs(list(each.cells), data.baseline, only_first)
        ]
        # Where each variant meets only one rival, and that one fails, no pair shows a wrong answer.
        checked = combinations if only_first or data.baseline is not None else ()
        self._disputed = {each.where for each in checked if is_disputed(data, each)}
        fresh = [_on_one_host(data, _side_by_side(data, pair)) for pair in whole]
        self.pairs = {m.name: fresh if may_depend_on_speed(data, m) else whole for m in metrics}

        # A test whose values are all equal cannot err, so it takes nothing from the others.
        family = {
            (metric.name, index): scores
            for metric in metrics
            for index, (each, a, b, *_) in enumerate(self.pairs[metric.name])
            if (scores := _scores(each, a, b, metric)) and not _are_equal(*scores)
        }
        best_case = [smallest_p(len(a), len(b)) for a, b in family.values()]
        rivals = grouped(whole, lambda pair: (pair.a, pair.b)).values()
        is_aside = data.holds_means or data.holds_elements
        share = SET_ASIDE if is_aside else 1 - SET_ASIDE * bool(data.harness or data.sets)
        most = max(map(len, rivals), default=0)
        self.design = Design(len(family), len(metrics) * len(rivals), most, share)
        if data.holds_elements:  # they are not tested across combinations
            self.design = self.design._replace(contests=0, combinations=0)
        self.shares = self.design.shares(data.earlier_trials, min(best_case, default=1.0))

        self._of_events = {
            (name, index): events.tested(*times)
            for name, index in family
            if (times := _times(self.pairs[name][index], name))
        }
        ranked = iter(confirmed_p_values([family[k] for k in family if k not in self._of_events]))
        raw = [e.confirmed if (e := self._of_events.get(key)) else next(ranked) for key in family]
        within = self.shares.within
        # Holm is monotone, so the best that each test could give bounds what any outcome could.
        results = zip(raw, holm(raw, within), holm(best_case, within), strict=True)
        self._results = dict(zip(family, results, strict=True))
        self.differing = {name for (name, _), (_, p, _) in self._results.items() if p < ALPHA}
        # Raising `trials` is another look, but waiting for those that were asked for is not.
        reached = max((row.repetition for row in data.rows), default=1)
        looks = [*data.earlier_trials, *[reached] * (data.state == "finished" and data.has_file)]
        design = self.design._replace(tests=len(family) or len(whole) * len(metrics))
        self._needed = design.trials_needed(looks)

    def comparisons(self, metric: Metric) -> Iterator[Comparison]:
        for index, pair in enumerate(self.pairs[metric.name]):
            each, a, b, checker, _ = pair
            p_value = p_adjusted = effect = None
            verdict: Outcome = "too few trials"
            if scores := _scores(each, a, b, metric):
                result = self._results.get((metric.name, index)) or self._of_equal_values(*scores)
                (p_value, p_adjusted, lowest_possible), effect = result, a12(*scores)
                wins = (effect > 0.5) == (metric.better == "higher")
                if of_event := self._of_events.get((metric.name, index)):
                    p_value, _, wins = of_event
                if p_adjusted < ALPHA:
                    verdict = "better" if wins else "worse"
                elif lowest_possible < ALPHA:
                    verdict = "no difference found"
            layouts = layouts_in(checker.sides) if self._has_layouts else 1
            test = Comparison(
                metric=metric.name,
                where=dict(each.where),
                a=a,
                b=b,
                verdict=verdict,
                p_value=p_value,
                p_adjusted=p_adjusted,
                a12=effect,
                trials_needed=self._needed if verdict == "too few trials" else None,
                failed_a=each.cells[a].own_failures,
                failed_b=each.cells[b].own_failures,
                layouts=layouts,
                layout_spread=spread_in(checker.sides, metric.name) if layouts > 1 else None,
            )
            samples = each.sample(a, metric.name), each.sample(b, metric.name)
            if times := _times(pair, metric.name):
                test = events.with_counts(test, *times)
            elif all(samples):
                test = test.with_ratio(ratio_of_medians([samples]))
            test = checker.checked(test, metric, samples)
            if each.where in self._disputed and [each.cells[v].done for v in (a, b)].count(0) == 1:
                test = replace(test, cautions=(CautionKind.DISAGREEMENT, *test.cautions))
                test = test.withheld(CautionKind.DISAGREEMENT)
            yield test

    def _of_equal_values(self, a: Sample, b: Sample) -> tuple[float, float, float]:
        return 1.0, 1.0, max(1, self.design.tests) * smallest_p(len(a), len(b)) / self.shares.within


def _pair(data: RunData, each: Combination, a: str, b: str) -> Pair:
    return Pair(each, a, b, Checker(Sides(data, each.cells[a].rows, each.cells[b].rows)))


def _times(pair: Pair, metric: str) -> tuple[Times, Times] | None:
    sides = pair.checker.sides
    return events.times_of_both(sides.data, sides.a, sides.b, metric)


def _side_by_side(data: RunData, pair: Pair) -> Pair:
    """If a variant was added later, keep only the repetitions in which both took turns, if any."""
    if before := pair.checker.sides.repetitions_before_both():
        later = pair.combination.only(lambda number: number > before, (pair.a, pair.b), data)
        if all(cell.rows for cell in later.cells.values()):
            return _pair(data, later, pair.a, pair.b)._replace(is_partial=True)
    return pair


def in_turns(data: RunData, each: Combination, variants: Sequence[str]) -> Combination:
    """Likewise for several variants: only the repetitions in which all of them took turns."""
    if len(data.launches) < 2:
        return each
    present = [name for name in variants if name in each.cells and each.cells[name].rows]
    pairs = every_pair([each.cells[name].rows for name in present], 2)
    before = max((Sides(data, a, b).repetitions_before_both() for a, b in pairs), default=0)
    return each.only(lambda number: number > before, present, data) if before else each


def _on_one_host(data: RunData, pair: Pair) -> Pair:
    """Leave out the few pairs that a lost host has split. One such can move a median a long way."""
    sides = pair.checker.sides
    split = sides.repetitions_on_two_hosts()
    if not 0 < len(split) <= _MOST_LEFT_OUT * min(len(sides.a), len(sides.b)):
        return pair
    whole = pair.combination.only(lambda number: number not in split, (pair.a, pair.b), data)
    return _pair(data, whole, pair.a, pair.b)._replace(is_partial=pair.is_partial)


def _are_equal(a: Sample, b: Sample) -> bool:
    return a[0] == a[-1] == b[0] == b[-1]


def _scores(each: Combination, a: str, b: str, metric: Metric) -> tuple[Sample, Sample] | None:
    """Return None if a side has nothing to rank, or if both have only failures."""
    first, second = each.scores(a, metric), each.scores(b, metric)
    has_value = each.sample(a, metric.name) or each.sample(b, metric.name)
    return (first, second) if first and second and has_value else None


def _pairs(
    variants: Sequence[str], baseline: str | None, only_first: bool
) -> Iterable[tuple[str, str]]:
    if baseline is not None:
        others = [variant for variant in variants if variant != baseline]
        return [(other, baseline) for other in others] if baseline in variants else []
    if only_first:
        return [(variants[0], other) for other in variants[1:]]
    return every_pair(variants, 2)
