"""One variant against the baseline: which metrics, when it closes, and how it resumes."""

import subprocess
import sys
from itertools import chain, islice, repeat
from math import inf, log
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from benchmarks import replay
from dispatcher.statistics.sequential.blocks import pairs_by_variant
from dispatcher.statistics.sequential.candidate import Candidate
from dispatcher.statistics.sequential.decisions import Decision
from tests.statistics.pairs import FAILED, LOST, noisy, row, rule, run

EVERYTHING = {"wall_s": 1.0, "cpu_s": 1.0, "x": 1, "note": "text"}


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"directions": {}}, ["wall_s", "x"]),
        ({"directions": {}, "fixed_time": True}, ["x"]),
        ({"directions": {}, "instrumented": True}, ["x"]),
        ({"directions": {"cpu_s": "lower"}}, ["cpu_s"]),
    ],
)
def test_the_decided_metrics_share_the_error_rate(settings, names):
    candidate = run(repeat((EVERYTHING, EVERYTHING)), candidates=5, **settings)
    found = [(decision.metric, decision.comparisons) for decision in candidate.decisions]
    assert found == [(name, 5 * len(names)) for name in names]


def test_a_metric_that_turns_up_late_is_decided_too():
    early, late = {"wall_s": 1.0}, {"wall_s": 1.0, "x": 1}
    pairs = chain(repeat((early, early), 3), repeat(({**late, "x": 2}, late)))
    candidate = run(pairs, directions={}, gate=True)
    found = [(each.gate, each.pairs, each.comparisons) for each in candidate.decisions]
    assert (found, candidate.gate) == ([("pass", 9, 2), ("fail", 12, 2)], "fail")


def test_each_decision_is_returned_once_and_read_no_further():
    candidate = Candidate(rule(directions={"x": "lower", "y": "lower"}))
    made = []
    for block, (a, b) in enumerate(islice(noisy(Random(0)), 200)):
        made += candidate.add(row({"x": 1 if block < 9 else 5, "y": a}), row({"x": 1, "y": b}))
    x, y = candidate.summaries()
    assert [decision.metric for decision in made] == ["x", "y"]
    assert (x.verdict, x.pairs, x.ratio.overall) == ("within threshold", 9, 1)
    assert 9 < y.pairs == candidate.pairs < 200


@pytest.mark.parametrize("pair", [(FAILED, FAILED), (LOST, LOST), ({}, {}), (None, 1)])
@pytest.mark.parametrize("settings", [{}, {"directions": {}, "fixed_time": True}])
def test_a_hopeless_comparison_closes_and_does_not_pass(pair, settings):
    candidate = run(repeat(pair), gate=True, **settings)
    assert (candidate.pairs, candidate.decisions, candidate.gate) == (10, (), "undecided")
    assert all(each.verdict == "undecided" for each in candidate.summaries())


def test_a_metric_that_is_never_given_neither_holds_up_the_others_nor_passes():
    candidate = run(noisy(Random(0)), gate=True, directions={"x": "lower", "typo": "lower"})
    assert candidate.pairs == candidate.decisions[0].pairs
    assert (candidate.undecided, candidate.gate) == (("typo",), "undecided")


def test_raising_the_limit_reopens():
    pairs = list(islice(noisy(Random(0)), 200))
    short = run(pairs, max_pairs=5)
    assert (short.is_open, short.need(), short.undecided) == (False, (0, 0), ("x",))
    assert run(pairs[:5], short.decisions).is_open


@pytest.mark.parametrize("changes", [{}, {"candidates": 1000}, {"max_pairs": 3}])
def test_a_stored_decision_stands(changes):
    pairs = list(islice(noisy(Random(0), 1.05), 200))
    first = run(pairs)
    stored = msgspec.json.decode(msgspec.json.encode(first.decisions), type=list[Decision])
    again = Candidate(rule(**changes), stored)
    assert not any([again.add(row(a), row(b)) for a, b in pairs])  # noqa: C419
    assert not again.is_open
    assert again.summaries() == first.summaries()


@pytest.mark.parametrize(
    "changes", [{"threshold": 0.5}, {"gate": True}, {"directions": {"x": "higher"}}]
)
def test_a_decision_under_another_rule_is_made_again(changes):
    pairs = list(islice(noisy(Random(0), 1.05), 200))
    first = run(pairs).decisions
    assert run(pairs, first, **changes).decisions == run(pairs, **changes).decisions != first


def test_a_restart_between_two_decisions_comes_to_the_same_ones():
    noise = islice(noisy(Random(0)), 200)
    pairs = [({"wall_s": 1.0, "x": a}, {"wall_s": 1.0, "x": b}) for a, b in noise]
    whole = run(pairs, directions={})
    assert run(pairs, whole.decisions[:1], directions={}).summaries() == whole.summaries()


@pytest.mark.parametrize("seed", range(20))
def test_the_need_stays_within_what_is_left(seed):
    random = Random(seed)
    candidate = Candidate(rule(max_pairs=60, candidates=10, gate=seed % 2 == 1))
    assert (candidate.need().surely, candidate.width()) == (12, inf)
    values = [FAILED, LOST, None, 0, -1, *[1] * seed, 1.01]
    while candidate.is_open:
        assert 1 <= candidate.need().surely <= candidate.need().likely <= 60 - candidate.pairs
        candidate.add(row(random.choice(values)), row(random.choice(values)))
    assert candidate.summaries()


def test_rounds_are_few_and_waste_little():
    benchmarks = [each for seed in range(5) for each in replay.suite(seed)]
    assert sum(sum(each.sizes) for each in benchmarks) < 1.1 * sum(b.needed for b in benchmarks)
    assert sum(len(each.sizes) for each in benchmarks) < 3 * len(benchmarks)


@pytest.mark.parametrize(("pairs", "slowed"), [(70, ()), (14, (1, 4, 6, 9, 10, 13))])
def test_the_rough_width_is_near_the_real_one(pairs, slowed):
    """Other load may double the time of one side of a pair."""
    values = [list(pair) for pair in islice(noisy(Random(0)), pairs)]
    for index in slowed:
        values[index][index % 2] *= 2
    candidate = run(values, threshold=0.001)
    low, high = candidate.summaries()[0].ratio.interval
    assert candidate.width() == pytest.approx(log(high / low), rel=0.35)


def block(number, variants):
    return [replace(row(1), repetition=number, params={"v": variant}) for variant in variants]


def test_only_the_unbroken_prefix_of_blocks_is_read():
    child = replace(block(4, "b")[0], parent="another")
    rows = [*block(5, "bxz"), *block(3, "yb"), *block(1, "xb"), *block(2, "bxy"), child]
    found = pairs_by_variant([*rows, *block(4, "x")], "v", "b")
    numbers = {v: [(a.repetition, b.repetition) for a, b in pairs] for v, pairs in found.items()}
    assert numbers == {"x": [(1, 1), (2, 2)], "y": [(2, 2), (3, 3)], "z": []}
    assert [each.params["v"] for each in found["x"][0]] == ["x", "b"]
    with pytest.raises(ValueError, match="two rows"):
        pairs_by_variant(rows + rows, "v", "b")


def test_the_loop_needs_no_numpy():
    code = (
        "import sys, dispatcher.statistics.sequential.candidate; sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_metric_may_have_its_own_threshold_or_be_ignored():
    pairs = [({"a": 108, "b": 108, "c": 500}, {"a": 100, "b": 100, "c": 100})] * 40
    directions = {"*": "lower"}

    found = run(pairs, gate=True, directions=directions, thresholds={"b": 0.2}, ignored=("c",))

    assert {each.metric: each.gate for each in found.decisions} == {"a": "fail", "b": "pass"}
    assert not found.undecided
