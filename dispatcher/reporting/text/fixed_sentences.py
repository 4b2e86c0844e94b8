"""The verdicts of a run with a fixed number of trials, in words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dispatcher.analysis.cells import Combination
from dispatcher.analysis.comparisons import MIRRORED, Comparison, Outcome
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.ranks import Friedman, Rank, standings
from dispatcher.reporting.text.sentences import Sentence, across, by_rank, mean_ratio
from dispatcher.reporting.wording import amounts, factor, interval, label, probability
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import Ratio
from dispatcher.wording import counted, listed

_OUTCOMES: tuple[Outcome, ...] = ("better", "worse", "no difference found", "too few trials")


def of_one(test: Comparison) -> Sentence:
    """A variant against the baseline in one combination."""
    a, b = label(test.a), label(test.b)
    if test.p_value is None:
        return _untested([test])
    if test.verdict in MIRRORED:
        winner = test.a if test.verdict == "better" else test.b
        return Sentence(f"{a} is {test.verdict} than {b}.", _medians(test, test.a), winner)
    if test.verdict == "too few trials":
        return Sentence(_too_few(test), _medians(test, test.a))
    return Sentence(f"no difference found between {a} and {b}.", _medians(test, test.a))


def of_the_best(metric: Metric, combination: Combination, tests: Sequence[Comparison]) -> Sentence:
    """The variant with the best median, against the next best that it was tested with."""
    tested = [test for test in tests if test.p_value is not None]
    if not tested:
        return _untested(tests)
    standing = standings(metric, combination)
    leader, rival, (duel,) = _top_two(tested, standing)
    if duel.verdict_on(leader) == "worse":  # the test weighs all values, not just medians
        leader, rival = rival, leader
    a, b, evidence = label(leader), label(rival), _medians(duel, leader)
    beaten = sorted(
        (test.rival_of(leader) for test in tested if _beats(leader, test)),
        key=standing.__getitem__,
    )
    claim = f"{a} is better than {listed([label(name) for name in beaten], 3)}."
    if rival in beaten:
        return Sentence(claim, evidence, leader)
    if duel.verdict == "too few trials":
        return Sentence(_too_few(duel), evidence)
    undecided = f"no difference found between {a} and {b}"
    return Sentence(f"{undecided}; {claim}" if beaten else f"{undecided}.", evidence)


def of_a_pair(
    overall: Overall, tests: Sequence[Comparison], first: str, among: str = ""
) -> Sentence:
    """The variant `first` against the other, over several combinations."""
    tested = [test for test in tests if test.p_value is not None]
    if not tested:
        return Sentence("too few trials.", "No combination has values of two variants.")
    other = tested[0].rival_of(first)
    a, b = label(first), f"{label(other)}{among}"
    tally = Counter(test.verdict_on(first) for test in tested)
    evidence = mean_ratio(overall, first, "failed" in overall.cautions)
    if untested := len(tests) - len(tested):
        left_out = f"{counted(untested, 'more combination')} gave nothing to compare."
        evidence = f"{evidence} {left_out}".lstrip()
    rest = {outcome: f"{outcome} in {tally[outcome]:,}" for outcome in _OUTCOMES if tally[outcome]}
    if overall.test == "signed rank":
        verdict = overall.verdict if first == overall.a else MIRRORED.get(overall.verdict)
        winner = {"better": first, "worse": other}.get(verdict or "")
        claim = f"no difference found between {a} and {b} {across(overall)}"
        if winner is not None:
            claim = f"{a} is {verdict} than {b} {across(overall)}"
        if tally["better"] or tally["worse"]:
            claim += f". One by one, for {a}: {listed(list(rest.values()))}"
        return Sentence(f"{claim}.", evidence, winner)

    total = counted(len(tested), "combination")
    if rest.keys() == {"too few trials"}:
        return Sentence(_too_few(tested[0]), evidence)
    if rest.keys() == {"no difference found"}:
        return Sentence(f"no difference found between {a} and {b} in {total}.", evidence)
    if not tally["better"] and not tally["worse"]:
        return Sentence(f"{a} against {b} in {total}: {listed(list(rest.values()))}.", evidence)
    lead: Outcome = "better" if tally["better"] > tally["worse"] else "worse"
    del rest[lead]
    others = f" ({listed(list(rest.values()))})" if rest else ""
    winner = None if tally["better"] == tally["worse"] else first if lead == "better" else other
    claim = f"{a} is {lead} than {b} in {tally[lead]:,} of {total}{others}."
    return Sentence(claim, evidence, winner)


def of_the_field(
    tests: Sequence[Comparison],
    overall: Sequence[Overall],
    ranks: Sequence[Rank],
    friedman: Friedman | None,
) -> Sentence:
    """The variant that ranks first against the runner-up, over several combinations."""
    tested = [test for test in tests if test.p_value is not None]
    if not tested:
        return of_a_pair(overall[0], tests, tests[0].a)
    # Where no combination has every variant there are no ranks, and wins decide the order.
    standing = {rank.variant: float(n) for n, rank in enumerate(ranks)} or _net_losses(tested)
    leader, rival, duels = _top_two(tested, standing)
    (pair,) = [each for each in overall if (each.a, each.b) == (duels[0].a, duels[0].b)]
    duels = [test for test in tests if {test.a, test.b} == {leader, rival}]
    said = of_a_pair(pair, duels, leader, ", the runner-up," if len(standing) > 2 else "")
    evidence = [said.evidence]
    if len(standing) > 2 and said.winner is None:
        beaten = [
            label(each.b if each.a == leader else each.a)
            for each in overall
            if _beats(leader, each)
        ]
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


def _medians(test: Comparison, first: str) -> str:
    medians = {test.a: test.median_a, test.b: test.median_b}
    other = test.rival_of(first)
    values = [value for name in (first, other) if (value := medians[name]) is not None]
    if len(values) < 2:
        return f"No trial of {label(first if medians[first] is None else other)} gave a value."
    ours, theirs = amounts(test.metric, values)
    whose = " of the successes" if test.failed_a or test.failed_b else ""
    text = f"The medians{whose} are {ours} for {label(first)} and {theirs} for {label(other)}"
    if test.ratio is None:
        return f"{text}."
    # Taken in the table's order and turned round, so that both show the same interval.
    ratio = Ratio(test.ratio, test.ratio_ci)
    ratio = ratio if first == test.a else ratio.inverted()
    return f"{text}, a ratio of {factor(ratio.value)} ({interval(ratio)}).{by_rank(test)}"


def _untested(tests: Sequence[Comparison]) -> Sentence:
    sides = [side for test in tests for side in ((test.a, test.n_a), (test.b, test.n_b))]
    lacking = [label(name) for name, values in dict(sides).items() if not values]
    if all(test.failed_a and test.failed_b and not (test.n_a or test.n_b) for test in tests):
        return Sentence("no verdict.", f"Every trial of {listed(lacking)} failed.")
    return Sentence("too few trials.", f"There is no value for {listed(lacking)}.")


def _too_few(test: Comparison) -> str:
    return f"too few trials: it takes at least {test.trials_needed} of each to show a difference."


def _top_two(
    tested: Sequence[Comparison], standing: Mapping[str, Any]
) -> tuple[str, str, list[Comparison]]:
    """The variant that stands best, the best of those it was tested with, and those tests."""
    entrants = dict.fromkeys(name for test in tested for name in (test.a, test.b))
    leader = min(entrants, key=standing.__getitem__)
    own = [test for test in tested if leader in (test.a, test.b)]
    rival = min((test.rival_of(leader) for test in own), key=standing.__getitem__)
    return leader, rival, [test for test in own if rival in (test.a, test.b)]


def _net_losses(tested: Sequence[Comparison]) -> dict[str, float]:
    losses: dict[str, float] = defaultdict(float)
    for test in tested:
        for name in (test.a, test.b):
            losses[name] += _beats(test.rival_of(name), test) - _beats(name, test)
    return losses


def _beats(variant: str, test: Comparison | Overall) -> bool:
    return (variant, test.verdict) in ((test.a, "better"), (test.b, "worse"))
