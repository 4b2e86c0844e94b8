from dataclasses import replace

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.analysis.sequential import read_pairs
from dispatcher.errors import UsageError
from dispatcher.reporting.stored.rereading import reread
from dispatcher.store.ledger.records import Decided
from tests.reporting.reading import HIGH, LOW
from tests.reporting.runs import auto, blocks, noisy, run_of, timed

FIXED = run_of(
    timed({"size": "big", "os": "x"}, a=HIGH, b=HIGH)
    + timed({"size": "small", "os": "x"}, a=LOW, b=LOW),
    baseline="a",
)
PAIRS = blocks(noisy(1.2, 30), {"n": "1"})


def test_another_baseline_turns_the_ratio_round():
    run = run_of(timed(a=LOW, b=HIGH, c=HIGH), baseline="a")

    tests = analyse(reread(run, "b", None)).comparisons

    assert [(t.a, t.b, t.ratio, t.verdict) for t in tests] == [
        ("a", "b", 0.5, "better"),
        ("c", "b", 1, "no difference found"),
    ]


def test_another_axis_is_compared_with_a_caution():
    analysis = analyse(reread(FIXED, "small", "size"))

    assert [(t.where["tool"], t.a, t.ratio, t.cautions) for t in analysis.comparisons] == [
        (tool, "big", 2, ("not interleaved",)) for tool in "ab"
    ]
    assert analysis.cautions == ["not interleaved"]
    assert reread(FIXED, "a", "tool") is FIXED


@pytest.mark.parametrize(("ratio", "verdict"), [(1.2, "better"), (1, "within threshold")])
def test_two_paired_variants_may_change_places(ratio, verdict):
    run = run_of(blocks(noisy(ratio, 60)), **auto())
    (reading,) = read_pairs(run, analyse(run).combinations)
    made = [Decided(params={"tool": "new"}, decision=d) for d in reading.candidate.decisions]
    (before,) = analyse(run).comparisons

    for decisions in ((), made):
        (test,) = analyse(reread(replace(run, decisions=decisions), "new", None)).comparisons

        assert (test.a, test.verdict, test.pairs) == ("old", verdict, before.pairs)
        assert test.ratio_ci == pytest.approx([1 / end for end in reversed(before.ratio_ci)])


@pytest.mark.parametrize(
    ("run", "baseline", "compare", "words"),
    [
        (FIXED, "z", None, "no value of tool"),
        (FIXED, "a", "size", "no value of size"),
        (FIXED, None, "sise", "did you mean `size`"),
        (FIXED, None, "os", "only one value"),
        (run_of(PAIRS, **auto()), None, "n", "only the values of tool ran in pairs"),
        (run_of(PAIRS, **auto(gate=True)), "new", None, "opposite question"),
        (run_of(PAIRS, variants=["old", "new", "x"], **auto()), "new", None, "not paired"),
    ],
)
def test_what_the_trials_cannot_answer_is_refused(run, baseline, compare, words):
    with pytest.raises(UsageError, match=words):
        reread(run, baseline, compare)
