"""The verdicts of a run with a fixed number of trials, in words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Combination
from dispatcher.analysis.changes import both_only_failed
from dispatcher.analysis.comparisons import MIRRORED, Comparison, Outcome, in_terms_of
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.ranks import Friedman, Rank, scores_in
from dispatcher.reporting.text.sentences import (
    Sentence,
    across,
    by_rank,
    counted_once,
    mixed,
    ratio_text,
)
from dispatcher.reporting.wording import TIMES, amounts, factor, interval, label, probability
from dispatcher.statistics.metrics import Metric
from dispatcher.wording import counted, listed

_OUTCOMES: tuple[Outcome, ...] = (
    "better",
    "worse",
    "higher",
    "lower",
    "no difference found",
    "too few trials",
    "withheld",
)


def of_one(test: Comparison) -> Sentence:
    """A variant against the baseline in one combination."""
    a, b = label(test.a), label(test.b)
    if test.p_value is None:
        return _untested([test])
    if test.differs:
        return Sentence(f"{a} is {test.verdict} than {b}.", _medians(test), test.winner)
    if test.verdict == "too few trials":
        return Sentence(_too_few(test), _medians(test))
    return Sentence(f"no difference found between {a} and {b}.", _medians(test))


def of_the_best(metric: Metric, combination: Combination, tests: Sequence[Comparison]) -> Sentence:
    """The variant with the best median, against the next best that it was tested with."""
    tested = [test for test in tests if test.p_value is not None]
    if not tested:
        return _untested(tests)
    scores = scores_in(metric, combination)
    leader, rival, (duel,) = _top_two(tested, scores)
    if _leads(metric, duel, rival):  # the test weighs all values, not just medians
        leader, rival = rival, leader
    a, b, evidence = label(leader), label(rival), _medians(duel.seen_from(leader))
    beaten = sorted(
        (test.rival_of(leader) for test in tested if _leads(metric, test, leader)),
        key=scores.__getitem__,
    )
    word = in_terms_of(metric, "better")
    if duel.winner == leader:
        word = "better"  # the rival failed
    claim = f"{a} is {word} than {listed([label(name) for name in beaten], 3)}."
    if rival in beaten:
        return Sentence(claim, evidence, duel.winner)
    if duel.verdict == "too few trials":
        return Sentence(_too_few(duel), evidence)
    undecided = f"no difference found between {a} and {b}"
    return Sentence(f"{undecided}; {claim}" if beaten else f"{undecided}.", evidence)


def of_a_pair(overall: Overall, tests: Sequence[Comparison], among: str = "") -> Sentence:
    """`overall.a` against `overall.b`, over several combinations."""
    tested = [test for test in tests if test.p_value is not None]
    if not tested:
        return Sentence("too few trials.", "No combination has values of two variants.")
    first, other = overall.a, overall.b
    if (
        overall.repeats
        and overall.combinations == 1
        and all(t.verdict == tested[0].verdict for t in tested)
    ):
        said = of_one(tested[0].seen_from(first))
        return Sentence(said.claim, f"{said.evidence} {counted_once(overall)}", said.winner)
    a, b = label(first), f"{label(other)}{among}"
    tally = Counter(test.seen_from(first).verdict for test in tested)
    evidence = _mean_ratio(overall, "restricted mean" if tested[0].found else "median")
    evidence = f"{evidence} {counted_once(overall)}".strip()
    if untested := len(tests) - len(tested):
        left_out = f"{counted(untested, 'more combination')} gave nothing to compare."
        evidence = f"{evidence} {left_out}".lstrip()
    rest = {outcome: f"{outcome} in {tally[outcome]:,}" for outcome in _OUTCOMES if tally[outcome]}
    if overall.test == "signed rank" or overall.exceptions:
        if overall.verdict == "mixed":
            claim = mixed(overall)
        elif overall.differs:
            claim = f"{a} is {overall.verdict} than {b} {across(overall)}"
        else:
            claim = f"no difference found between {a} and {b} {across(overall)}"
        if tally.keys() & MIRRORED.keys():
            claim += f". One by one, for {a}: {listed(list(rest.values()))}"
        return Sentence(f"{claim}.", evidence, overall.winner)

    total = counted(len(tested), "combination")
    if rest.keys() == {"too few trials"}:
        return Sentence(_too_few(tested[0]), evidence)
    if rest.keys() == {"no difference found"}:
        return Sentence(f"no difference found between {a} and {b} in {total}.", evidence)
    if not tally.keys() & MIRRORED.keys():
        return Sentence(f"{a} against {b} in {total}: {listed(list(rest.values()))}.", evidence)
    lead = max(MIRRORED, key=lambda outcome: (tally[outcome], outcome == "worse"))
    del rest[lead]
    others = f" ({listed(list(rest.values()))})" if rest else ""
    winner = (
        {"better": first, "worse": other}.get(lead) if tally[lead] > tally[MIRRORED[lead]] else None
    )
    claim = f"{a} is {lead} than {b} in {tally[lead]:,} of {total}{others}."
    return Sentence(claim, evidence, winner)


def of_the_field(
    metric: Metric,
    tests: Sequence[Comparison],
    overall: Sequence[Overall],
    ranks: Sequence[Rank],
    friedman: Friedman | None,
) -> Sentence:
    """The variant that ranks first against the runner-up, over several combinations."""
    tested = [test for test in tests if test.p_value is not None]
    if not tested:
        return of_a_pair(overall[0], tests)
    # Where no combination has every variant there are no ranks, and wins decide the order.
    scores = {rank.variant: float(n) for n, rank in enumerate(ranks)} or _net_losses(metric, tested)
    leader, rival, duels = _top_two(tested, scores)
    (pair,) = [each for each in overall if (each.a, each.b) == (duels[0].a, duels[0].b)]
    duels = [test for test in tests if {test.a, test.b} == {leader, rival}]
    said = of_a_pair(pair.seen_from(leader), duels, ", the runner-up," if len(scores) > 2 else "")
    evidence = [said.evidence]
    if len(scores) > 2 and said.winner is None and not pair.differs:
        beaten = [label(each.rival_of(leader)) for each in overall if each.winner == leader]
        found = sum(test.verdict in MIRRORED for test in tested)
        if beaten:
            evidence.append(f"Overall, {label(leader)} is better than {listed(beaten, 3)}.")
        elif any(test.verdict != "too few trials" for test in tested):
            evidence.append(f"Of all {len(tested):,} comparisons, {found:,} found a difference.")
    if len(ranks) > 2:
        order = [f"{label(rank.variant)} ({rank.mean_rank:.2f})" for rank in ranks]
        evidence.append(f"By mean rank: {listed(order, 4)}.")
    if friedman:
        evidence.append(of_friedman(friedman))
    return Sentence(said.claim, " ".join(filter(None, evidence)), said.winner)


def of_friedman(test: Friedman) -> str:
    return (
        f"Friedman's p is {probability(test.p_value)}, and the critical difference "
        f"{test.critical_difference:.2f}."
    )


def _leads(metric: Metric, test: Comparison, variant: str) -> bool:
    """Whether the variant is shown to come first, in the order in which the metric is ranked."""
    return variant in (test.a, test.b) and test.seen_from(variant).verdict in (
        "better",
        metric.better,
    )


def _medians(test: Comparison) -> str:
    a, b = label(test.a), label(test.b)
    if test.median_a is None or test.median_b is None:
        return f"No trial of {a if test.median_a is None else b} gave a value."
    if test.found and test.restricted_means_s:
        ours, theirs = amounts("time_s", test.restricted_means_s)
        return (
            f"It happened in {test.found[0]:,} of {counted(test.n_a + test.failed_a, 'trial')} of "
            f"{a} and in {test.found[1]:,} of {test.n_b + test.failed_b:,} of {b}. "
            f"The restricted means are {ours} and {theirs}."
        )
    ours, theirs = amounts(test.metric, [test.median_a, test.median_b])
    whose = " of the successes" if test.failed_a or test.failed_b else ""
    ratio = f", a ratio of {ratio_text(test.estimate)}" if test.estimate else ""
    return f"The medians{whose} are {ours} for {a} and {theirs} for {b}{ratio}.{by_rank(test)}"


def _mean_ratio(overall: Overall, of: str) -> str:
    if (ratio := overall.estimate) is None:
        return ""
    the = "Where both succeeded, the" if CautionKind.FAILED in overall.cautions else "The"
    return (
        f"{the} {of} of {label(overall.a)} is {factor(ratio.value)}{TIMES} that of "
        f"{label(overall.b)} (geometric mean; {interval(ratio)}).{by_rank(overall)}"
    )


def _untested(tests: Sequence[Comparison]) -> Sentence:
    sides = [side for test in tests for side in ((test.a, test.n_a), (test.b, test.n_b))]
    lacking = [label(name) for name, values in dict(sides).items() if not values]
    if all(map(both_only_failed, tests)):
        return Sentence("no verdict.", f"Every trial of {listed(lacking)} failed.")
    return Sentence("too few trials.", f"There is no value for {listed(lacking)}.")


def _too_few(test: Comparison) -> str:
    return f"too few trials: it takes at least {test.trials_needed} of each to show a difference."


def _top_two(
    tested: Sequence[Comparison], scores: Mapping[str, Any]
) -> tuple[str, str, list[Comparison]]:
    """The variant with the best score, the best of those it was tested with, and those tests."""
    entrants = dict.fromkeys(name for test in tested for name in (test.a, test.b))
    leader = min(entrants, key=scores.__getitem__)
    own = [test for test in tested if leader in (test.a, test.b)]
    rival = min((test.rival_of(leader) for test in own), key=scores.__getitem__)
    return leader, rival, [test for test in own if rival in (test.a, test.b)]


def _net_losses(metric: Metric, tested: Sequence[Comparison]) -> dict[str, float]:
    losses: dict[str, float] = defaultdict(float)
    for test in tested:
        for name in (test.a, test.b):
            losses[name] += _leads(metric, test, test.rival_of(name)) - _leads(metric, test, name)
    return losses
