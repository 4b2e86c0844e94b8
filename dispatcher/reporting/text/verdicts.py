"""The verdicts in sentences, for the terminal and the page alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from dispatcher.analysis.cautions.checker import MANY_METRICS
from dispatcher.analysis.cells import Combination, Where
from dispatcher.analysis.changes import size_of
from dispatcher.analysis.comparisons import MIRRORED, Comparison
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.ranks import Friedman, Rank
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.text import auto_sentences, fixed_sentences
from dispatcher.reporting.text.auto_sentences import urgency
from dispatcher.reporting.text.sentences import Sentence, caution
from dispatcher.reporting.wording import label, place
from dispatcher.statistics.metrics import TIMINGS, Metric
from dispatcher.wording import counted

# Of variants against a baseline, for one metric. The tables have the rest.
MOST_SENTENCES = 8

_Finding = TypeVar("_Finding", Comparison, Overall, Rank)


class Verdict:
    """What the tests of one metric say, overall and in each combination."""

    def __init__(
        self,
        analysis: Analysis,
        metric: Metric,
        tests: Sequence[Comparison],
        overall: Sequence[Overall],
        ranks: Sequence[Rank],
        friedman: Friedman | None,
    ) -> None:
        self.metric = metric
        self.comparisons = tests
        self.overall = overall
        self.ranks = ranks
        self.friedman = friedman
        self._data = analysis.data
        self._by_place: dict[Where, list[Comparison]] = defaultdict(list)
        self._by_variant: dict[str, list[Comparison]] = defaultdict(list)
        for test in tests:
            self._by_place[tuple(test.where.items())].append(test)
            self._by_variant[test.a].append(test)
        self.combinations = [each for each in analysis.combinations if each.where in self._by_place]

    @property
    def shows_a_difference(self) -> bool:
        tests: list[Comparison | Overall] = [*self.comparisons, *self.overall]
        return any(test.verdict in MIRRORED for test in tests)

    def headlines(self) -> list[Sentence]:
        """One for each variant against the baseline or, without a baseline, one for all."""
        if len(self.combinations) == 1:
            return self.within(self.combinations[0])
        if self._data.baseline is None:
            tests = self.comparisons
            said = fixed_sentences.of_the_field(tests, self.overall, self.ranks, self.friedman)
            return [replace(said, caution=caution(self.metric, tests, self.overall))]
        pairs = sorted(self.overall, key=lambda each: min(map(urgency, self._by_variant[each.a])))
        return _with_the_rest([self._of_a_pair(each) for each in pairs[:MOST_SENTENCES]], pairs)

    def within(self, combination: Combination) -> list[Sentence]:
        tests = self._by_place.get(combination.where, [])
        if tests and self._data.baseline is None:
            said = fixed_sentences.of_the_best(self.metric, combination, tests)
            return [replace(said, caution=caution(self.metric, tests))]
        tests = sorted(tests, key=urgency)
        return _with_the_rest([self.of_one(test) for test in tests[:MOST_SENTENCES]], tests)

    def of_one(self, test: Comparison) -> Sentence:
        if self._data.rule:
            said = auto_sentences.of_one(self._data, test, self.metric)
        else:
            said = fixed_sentences.of_one(test)
        return replace(said, caution=caution(self.metric, [test]))

    def _of_a_pair(self, overall: Overall) -> Sentence:
        tests = self._by_variant[overall.a]
        if self._data.rule:
            said = auto_sentences.of_a_pair(self._data, overall, tests)
        else:
            said = fixed_sentences.of_a_pair(overall, tests, overall.a)
        return replace(said, caution=caution(self.metric, tests, [overall]))


def verdicts(analysis: Analysis) -> list[Verdict]:
    """One for each metric that has anything to compare. Of many, the largest change is first."""
    tests, overall = _by_metric(analysis.comparisons), _by_metric(analysis.overall)
    ranks = _by_metric(analysis.ranks)
    friedman = {test.metric: test for test in analysis.friedman}
    found = [
        Verdict(analysis, metric, tests[name], overall[name], ranks[name], friedman.get(name))
        for metric in analysis.metrics
        if (name := metric.name) in tests
    ]
    if len(found) >= MANY_METRICS or analysis.untested:
        found.sort(key=lambda v: (not v.shows_a_difference, -max(map(size_of, v.comparisons))))
    return found


def metrics_in_order(analysis: Analysis) -> list[Metric]:
    """Those with a verdict first, in its order."""
    return list(dict.fromkeys([*(each.metric for each in verdicts(analysis)), *analysis.metrics]))


def _by_metric(findings: Sequence[_Finding]) -> dict[str, list[_Finding]]:
    groups = defaultdict(list)
    for each in findings:
        groups[each.metric].append(each)
    return groups


def gate_sentence(analysis: Analysis) -> Sentence | None:
    if analysis.gate is None:
        return None
    data, tests = analysis.data, analysis.comparisons
    return auto_sentences.of_the_gate(data, analysis.gate, tests, analysis.metrics)


def why_no_verdict(analysis: Analysis) -> str:
    if not analysis.done:
        return f"No verdict: {'every trial failed' if analysis.failed else 'no trial has ended'}."
    if len(analysis.variants) < 2:
        return "Nothing to compare: the experiment has one variant."
    if not any(metric.compared for metric in analysis.metrics):
        return "No verdict: wall time says nothing in this run, and no other metric has a value."
    if analysis.data.baseline is not None:
        return "No verdict: no combination has results of the baseline and another variant."
    return "No verdict: no combination has results of two variants."


def verdict_lines(analysis: Analysis, limit: int = 12, *, details: bool = True) -> list[str]:
    """About `limit` lines: those of each metric and, if they fit, of each combination.

    What is said of the whole run follows, with the gate last. They are plain text, not markup. An
    experiment with one variant has none.
    """
    found = verdicts(analysis)
    if found:
        lines = _lines(analysis, found, limit, details)
    else:
        lines = [why_no_verdict(analysis)] if len(analysis.variants) > 1 else []
    if any(verdict.shows_a_difference for verdict in found):
        lines += [caveat.text for caveat in analysis.caveats if caveat.kind == "many metrics"]
    if gate := gate_sentence(analysis):
        lines.append(str(gate))
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def _lines(
    analysis: Analysis, found: Sequence[Verdict], limit: int, has_details: bool
) -> list[str]:
    headlines = [
        [f"{label(verdict.metric.name)}: {said}" for said in verdict.headlines()]
        for verdict in found[:limit]
    ]
    if len(found) > limit or sum(map(len, headlines)) > limit:
        while len(headlines) > 1 and sum(map(len, headlines)) >= limit:
            headlines.pop()
    rest = found[len(headlines) :]
    room = 0 if rest else limit - sum(map(len, headlines))
    details = _details(analysis, found, room) if has_details else {}
    lines = [
        line
        for verdict, own in zip(found, headlines, strict=False)
        for line in (*own, *details.get(verdict.metric.name, ()))
    ]
    if rest:
        differing = sum(verdict.shows_a_difference for verdict in rest)
        share = f", with a difference in {differing:,}" if differing else ""
        lines.append(f"The report has {counted(len(rest), 'more metric')}{share}.")
    return lines


def _details(analysis: Analysis, found: Sequence[Verdict], room: int) -> dict[str, list[str]]:
    """By metric: every combination if all fit, or else the worst against a baseline."""
    data = analysis.data
    lines: dict[str, list[str]] = defaultdict(list)
    found = [
        verdict
        for verdict in found
        if len(verdict.combinations) > 1 and not (data.emulated and verdict.metric.name in TIMINGS)
    ]
    if data.baseline is not None:
        tests = [(verdict, test) for verdict in found for test in verdict.comparisons]
        if len(tests) > room:
            tests = [
                (v, test) for v, test in tests if test.gate == "fail" or test.verdict == "worse"
            ]
            tests = sorted(tests, key=lambda each: urgency(each[1]))[: max(0, room)]
        for verdict, test in tests:
            lines[test.metric].append(f"  {place(test.where.items())}: {verdict.of_one(test)}")
    elif sum(len(verdict.combinations) for verdict in found) <= room:
        for verdict in found:
            if verdict.overall and all(t.n_a == t.n_b == 1 for t in verdict.comparisons):
                continue  # with one trial each, the only verdict is across them
            lines[verdict.metric.name] = [
                f"  {place(each.where)}: {said}"
                for each in verdict.combinations
                for said in verdict.within(each)
            ]
    return lines


def _with_the_rest(said: list[Sentence], of: Sequence[object]) -> list[Sentence]:
    if more := len(of) - len(said):
        said.append(Sentence(f"The report's tables have {counted(more, 'more variant')}."))
    return said
