"""The verdicts in sentences, for the terminal and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dispatcher.analysis.cautions.kinds import CautionKind as Kind
from dispatcher.analysis.cells import Combination, grouped
from dispatcher.analysis.changes import size_of
from dispatcher.analysis.comparisons import Comparison, Judgement
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.ranks import Friedman, Rank
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.text import auto_sentences, fixed_sentences
from dispatcher.reporting.text.auto_sentences import urgency
from dispatcher.reporting.text.cautions import caution, note_on, why_withheld
from dispatcher.reporting.text.sentences import Sentence
from dispatcher.reporting.wording import label, metric_labels
from dispatcher.statistics.metrics import Metric
from dispatcher.wording import counted, listed

# Of variants against a baseline, for one metric. The tables have the rest.
MOST_SENTENCES = 8
# From this many on, metrics are sorted by what they show, and not as in the file.
_MANY_METRICS = 5


@dataclass
class MetricVerdicts:
    """What the tests of one metric say, overall and in each combination."""

    analysis: Analysis
    metric: Metric
    comparisons: Sequence[Comparison]
    overall: Sequence[Overall]
    ranks: Sequence[Rank]
    friedman: Friedman | None

    def __post_init__(self) -> None:
        self._data = self.analysis.data
        self._by_place = grouped(self.comparisons, lambda test: test.place)
        self._by_variant = grouped(self.comparisons, lambda test: test.a)
        self.combinations = [c for c in self.analysis.combinations if c.where in self._by_place]

    @property
    def shows_a_difference(self) -> bool:
        return any(test.differs for test in (*self.comparisons, *self.overall))

    def headlines(self) -> list[Sentence]:
        """A sentence for each variant against the baseline or, without one, a sentence for all."""
        if len(self.combinations) == 1:
            return self.within(self.combinations[0])
        if self._data.baseline is None:
            tests = self.comparisons
            said = fixed_sentences.of_the_field(
                self.metric, tests, self.overall, self.ranks, self.friedman
            )
            return [self._with_cautions(said, tests, self.overall)]
        pairs = sorted(
            self.overall, key=lambda each: min(map(self._order, self._by_variant[each.a]))
        )
        return _with_the_rest([self._of_a_pair(each) for each in pairs[:MOST_SENTENCES]], pairs)

    def within(self, combination: Combination) -> list[Sentence]:
        tests = self._by_place.get(combination.where, [])
        if tests and self._data.baseline is None:
            said = fixed_sentences.of_the_best(self.metric, combination, tests)
            return [self._with_cautions(said, tests)]
        tests = sorted(tests, key=self._order)
        return _with_the_rest([self.of_one(test) for test in tests[:MOST_SENTENCES]], tests)

    @cached_property
    def _places(self) -> dict[str, int]:
        boards = self.analysis.leaderboards if self.analysis.has_many_variants else ()
        own = (board for board in boards if board.metric == self.metric.name)
        return {each.variant: at for board in own for at, each in enumerate(board.places, 1)}

    def _order(self, test: Comparison) -> tuple[object, ...]:
        """Of many variants, those that fail a gate or have no place lead, and then the best."""
        return 0 if test.gate == "fail" else self._places.get(test.a, 0), urgency(test)

    def of_one(self, test: Comparison) -> Sentence:
        if self._data.rule:
            said = auto_sentences.of_one(self._data, test)
        else:
            said = fixed_sentences.of_one(test)
        return self._with_cautions(said, [test])

    def _of_a_pair(self, overall: Overall) -> Sentence:
        tests = self._by_variant[overall.a]
        if self._data.rule:
            said = auto_sentences.of_a_pair(self._data, overall, tests)
        else:
            said = fixed_sentences.of_a_pair(overall, tests)
        return self._with_cautions(said, tests, [overall])

    def _with_cautions(
        self, said: Sentence, tests: Sequence[Comparison], across: Sequence[Overall] = ()
    ) -> Sentence:
        withheld = [test for test in tests if test.why_withheld]
        # Without a baseline the sentence ranks all variants, so one withheld verdict is enough.
        deciding: Sequence[Judgement] = across or tests
        if withheld and any(each.why_withheld for each in deciding):
            names = dict.fromkeys(label(name) for test in withheld for name in (test.a, test.b))
            return Sentence(f"no verdict on {listed(list(names))}.", why_withheld(withheld))
        return replace(said, caution=caution(self.metric, tests, across))


def verdicts(analysis: Analysis) -> list[MetricVerdicts]:
    """One for each metric that has anything to compare. Of many, the largest change is first."""
    tests = grouped(analysis.comparisons, lambda each: each.metric)
    overall = grouped(analysis.overall, lambda each: each.metric)
    ranks = grouped(analysis.ranks, lambda each: each.metric)
    friedman = {test.metric: test for test in analysis.friedman}
    found = [
        MetricVerdicts(
            analysis, metric, tests[name], overall[name], ranks[name], friedman.get(name)
        )
        for metric in analysis.metrics
        if (name := metric.name) in tests
    ]
    if len(found) >= _MANY_METRICS or analysis.untested:
        found.sort(key=lambda v: (not v.shows_a_difference, -max(map(size_of, v.comparisons))))
    return found


def metrics_in_order(analysis: Analysis) -> list[Metric]:
    """Metrics with a verdict come first, in the order of the verdicts."""
    return list(dict.fromkeys([*(each.metric for each in verdicts(analysis)), *analysis.metrics]))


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


def verdict_lines(analysis: Analysis, limit: int = 12) -> list[str]:
    """About `limit` lines, with the headlines of each metric.

    What is said of the whole run follows, with the gate last. They are plain text, not markup. An
    experiment with one variant has none.
    """
    found = verdicts(analysis)
    if found:
        lines = _lines(analysis, found, limit)
    else:
        lines = [why_no_verdict(analysis)] if len(analysis.variants) > 1 else []
    if Kind.DISAGREEMENT in analysis.cautions:
        lines.append(note_on(Kind.DISAGREEMENT, analysis))
    if gate := gate_sentence(analysis):
        lines.append(str(gate))
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def _lines(analysis: Analysis, found: Sequence[MetricVerdicts], limit: int) -> list[str]:
    names = metric_labels(analysis.metrics)
    is_named = analysis.data.has_file or [v.metric.name for v in found] != ["wall_s"]
    headlines = [
        [f"{names[verdict.metric.name]}: " * is_named + str(said) for said in verdict.headlines()]
        for verdict in found[:limit]
    ]
    if len(found) > limit or sum(map(len, headlines)) > limit:
        while len(headlines) > 1 and sum(map(len, headlines)) >= limit:
            headlines.pop()
    lines = [line for own in headlines for line in own]
    if rest := found[len(headlines) :]:
        differing = sum(verdict.shows_a_difference for verdict in rest)
        share = f", with a difference in {differing:,}" if differing else ""
        lines.append(f"The report has {counted(len(rest), 'more metric')}{share}.")
    return lines


def _with_the_rest(said: list[Sentence], of: Sequence[object]) -> list[Sentence]:
    if more := len(of) - len(said):
        said.append(Sentence(f"The report's tables have {counted(more, 'more variant')}."))
    return said
