"""The verdicts in sentences, for the terminal and the page alike."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dispatcher.reporting.analysis import Analysis
from dispatcher.reporting.cells import Combination, Where
from dispatcher.reporting.comparisons import Comparison, Outcome
from dispatcher.reporting.metrics import TIMINGS, Metric
from dispatcher.reporting.wording import TIMES, amounts, factor, interval, label, place
from dispatcher.statistics.ratios import ratio_of_medians
from dispatcher.statistics.samples import median
from dispatcher.wording import counted, listed

_MIRRORED: dict[Outcome, Outcome] = {"better": "worse", "worse": "better"}


@dataclass(frozen=True)
class Sentence:
    claim: str
    evidence: str
    winner: str | None = None

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}".rstrip()


class Verdict:
    """What the tests of one metric say, overall and in each combination."""

    def __init__(self, analysis: Analysis, metric: Metric, tests: Sequence[Comparison]) -> None:
        self.metric = metric
        self.comparisons = tests
        self.ranks = [rank for rank in analysis.ranks if rank.metric == metric.name]
        self.caution = _caution(analysis, metric)
        self._by_place: dict[Where, list[Comparison]] = defaultdict(list)
        for test in tests:
            self._by_place[tuple(test.where.items())].append(test)
        self.combinations = [each for each in analysis.combinations if each.where in self._by_place]

    def overall(self) -> Sentence:
        if len(self.combinations) == 1:
            return self.within(self.combinations[0])
        tested = [test for test in self.comparisons if test.p_value is not None]
        if not tested:
            return Sentence("too few trials.", "No combination has values of two variants.")
        # Where no combination has every variant there are no ranks, and wins decide the order.
        places = {rank.variant: float(index) for index, rank in enumerate(self.ranks)}
        standing = places or _net_losses(tested)
        leader, rival, duels = _top_two(tested, standing)
        a, b = label(leader), label(rival)
        tally = Counter(_outcome_for(leader, duel) for duel in duels)
        total = counted(len(duels), "combination")
        among = ", the runner-up," if len(standing) > 2 else ""
        evidence = self._mean_ratio(leader, rival)
        if all(test.verdict == "too few trials" for test in tested):
            return Sentence(_too_few(tested[0]), evidence)

        rest = [
            f"{outcome} in {tally[outcome]:,}"
            for outcome in ("worse", "no difference found", "too few trials")
            if tally[outcome]
        ]
        if tally["better"]:
            share = f"{tally['better']:,} of {total}"
            claim = (
                f"{a} is better than {b}{among} in {share}{f' ({listed(rest)})' if rest else ''}."
            )
        elif len(rest) == 1 and tally["no difference found"]:
            claim = f"no difference found between {a} and {b}{among} in {total}."
        else:
            claim = f"{a} against {b}{among} in {total}: {listed(rest)}."
        if len(standing) > 2 and not tally["better"]:
            found = sum(test.verdict in _MIRRORED for test in tested)
            evidence += f" Of all {len(tested):,} comparisons, {found:,} found a difference."
        if len(self.ranks) > 2:
            order = [f"{label(rank.variant)} ({rank.mean_rank:.2f})" for rank in self.ranks]
            evidence = f"{evidence} By mean rank: {listed(order, 4)}.".lstrip()
        return Sentence(claim, evidence, leader if tally["better"] > tally["worse"] else None)

    def within(self, combination: Combination) -> Sentence:
        """The variant with the best median, against the next best that it was tested with."""
        tested = [test for test in self._by_place[combination.where] if test.p_value is not None]
        samples = {name: combination.sample(name, self.metric.name) for name in combination.cells}
        if not tested:
            lacking = [label(name) for name, sample in samples.items() if not sample]
            return Sentence("too few trials.", f"There is no value for {listed(lacking)}.")
        sign = 1 if self.metric.better == "lower" else -1
        standing = {name: sign * median(sample) for name, sample in samples.items() if sample}
        leader, rival, (duel,) = _top_two(tested, standing)
        if _outcome_for(leader, duel) == "worse":  # the test weighs all values, not just medians
            leader, rival = rival, leader
        a, b = label(leader), label(rival)
        ours, theirs = amounts(self.metric.name, [median(samples[leader]), median(samples[rival])])
        evidence = f"The medians are {ours} for {a} and {theirs} for {b}"
        # Taken in the table's order and turned round, so that both show the same interval.
        if ratio := ratio_of_medians([(samples[duel.a], samples[duel.b])]):
            ratio = ratio if leader == duel.a else ratio.inverted()
            evidence += f", a ratio of {factor(ratio.value)} ({interval(ratio)})"
        evidence += "."

        beaten = sorted(
            (_rival_of(leader, test) for test in tested if _beats(leader, test)),
            key=standing.__getitem__,
        )
        claim = f"{a} is better than {listed([label(name) for name in beaten], 3)}."
        if rival in beaten:
            return Sentence(claim, evidence, leader)
        if duel.verdict == "too few trials":
            return Sentence(_too_few(duel), evidence)
        undecided = f"no difference found between {a} and {b}"
        return Sentence(f"{undecided}; {claim}" if beaten else f"{undecided}.", evidence)

    def _mean_ratio(self, leader: str, rival: str) -> str:
        pairs = [
            (each.sample(leader, self.metric.name), each.sample(rival, self.metric.name))
            for each in self.combinations
            if leader in each.cells and rival in each.cells
        ]
        ratio = ratio_of_medians([(ours, theirs) for ours, theirs in pairs if ours and theirs])
        if ratio is None:
            return ""
        return (
            f"The median of {label(leader)} is {factor(ratio.value)}{TIMES} that of "
            f"{label(rival)} (geometric mean; {interval(ratio)})."
        )


def verdicts(analysis: Analysis) -> list[Verdict]:
    """One for each metric that has anything to compare."""
    tests = defaultdict(list)
    for test in analysis.comparisons:
        tests[test.metric].append(test)
    return [
        Verdict(analysis, metric, tests[metric.name])
        for metric in analysis.metrics
        if metric.name in tests
    ]


def why_no_verdict(analysis: Analysis) -> str:
    if not analysis.done:
        return f"No verdict: {'every trial failed' if analysis.failed else 'no trial has ended'}."
    if len(analysis.variants) < 2:
        return "Nothing to compare: the experiment has one variant."
    if not any(metric.compared for metric in analysis.metrics):
        return "No verdict: wall time says nothing in this run, and no other metric has a value."
    return "No verdict: no combination has results of two variants."


def verdict_lines(analysis: Analysis, limit: int = 12) -> list[str]:
    """At most `limit` lines: one for each metric and, if all fit, one for each combination.

    They are plain text, not markup. An experiment with one variant has none.
    """
    found = verdicts(analysis)
    if not found:
        return [why_no_verdict(analysis)][:limit] if len(analysis.variants) > 1 else []
    detailed = sum(1 + len(verdict.combinations) for verdict in found) <= limit
    shown = found if len(found) <= limit else found[: max(0, limit - 1)]
    lines = []
    for verdict in shown:
        lines.append(
            f"{label(verdict.metric.name)}: {verdict.overall()} {verdict.caution}".rstrip()
        )
        if detailed and len(verdict.combinations) > 1 and not _is_void(analysis, verdict.metric):
            lines += [
                f"  {place(each.where)}: {verdict.within(each)}" for each in verdict.combinations
            ]
    if len(shown) < len(found):
        lines.append(f"The report has {counted(len(found) - len(shown), 'more metric')}.")
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines[:limit]]


def _is_void(analysis: Analysis, metric: Metric) -> bool:
    return analysis.data.emulated and metric.name in TIMINGS


def _caution(analysis: Analysis, metric: Metric) -> str:
    if _is_void(analysis, metric):
        return "The run was emulated, so this timing means nothing."
    if metric.assumed:
        return f"This assumes that {metric.better} is better, since the file does not say."
    return ""


def _too_few(test: Comparison) -> str:
    return f"too few trials: it takes at least {test.trials_needed} of each to show a difference."


def _top_two(
    tested: Sequence[Comparison], standing: Mapping[str, float]
) -> tuple[str, str, list[Comparison]]:
    """The variant that stands best, the best of those it was tested with, and those tests."""
    entrants = dict.fromkeys(name for test in tested for name in (test.a, test.b))
    leader = min(entrants, key=standing.__getitem__)
    own = [test for test in tested if leader in (test.a, test.b)]
    rival = min((_rival_of(leader, test) for test in own), key=standing.__getitem__)
    return leader, rival, [test for test in own if rival in (test.a, test.b)]


def _net_losses(tested: Sequence[Comparison]) -> dict[str, float]:
    losses: dict[str, float] = defaultdict(float)
    for test in tested:
        for name in (test.a, test.b):
            losses[name] += _beats(_rival_of(name, test), test) - _beats(name, test)
    return losses


def _rival_of(variant: str, test: Comparison) -> str:
    return test.b if variant == test.a else test.a


def _outcome_for(variant: str, test: Comparison) -> Outcome:
    return test.verdict if variant == test.a else _MIRRORED.get(test.verdict, test.verdict)


def _beats(variant: str, test: Comparison) -> bool:
    return variant in (test.a, test.b) and _outcome_for(variant, test) == "better"
