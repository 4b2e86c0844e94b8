import random

import msgspec
import pytest

from dispatcher.analysis.result import analyse
from dispatcher.reporting.json_report import analysis_json
from dispatcher.statistics.sequential.decisions import Decision
from dispatcher.store.ledger.records import Decided
from tests.reporting.reading import lines, report_of
from tests.reporting.runs import auto, blocks, gated_suite, noisy, row, run_of


def only(rows, **fields):
    (test,) = report_of(rows, **fields)["comparisons"]
    return test


@pytest.mark.parametrize(
    ("ratio", "verdict", "words"),
    [
        (1.2, "worse", "new is worse than old."),
        (0.8, "better", "new is better than old."),
        (1.0, "within threshold", "new is within 5% of old."),
    ],
)
def test_a_verdict_with_the_interval_that_it_rests_on(ratio, verdict, words):
    rows = blocks(noisy(ratio))

    report = report_of(rows, **auto())

    (test,), (overall,) = report["comparisons"], report["overall"]
    assert (test["a"], test["b"], test["verdict"], test["gate"]) == ("new", "old", verdict, None)
    assert test["ratio_ci"][0] < ratio < test["ratio_ci"][1]
    assert test["pairs"] == test["n_a"] == test["n_b"] < 30  # later rows are not read
    assert (overall["verdict"], overall["ratio_ci"]) == (verdict, test["ratio_ci"])
    assert report["caveats"] == []
    assert lines(rows, **auto())[0].startswith(f"wall_s: {words} The ratio is")


def test_nothing_is_read_past_a_block_that_has_not_ended():
    rows = [each for each in blocks(noisy(2)) if each.repetition != 4]

    test = only(rows, state="running", **auto())

    assert (test["verdict"], test["pairs"], test["ratio_ci"]) == ("undecided", 3, None)
    assert test["why_undecided"] == "unfinished"
    assert "run the file again" in lines(rows, state="stopped", **auto())[0]


def test_a_late_variant_is_paired_with_its_own_blocks():
    rows = blocks(noisy(2, 12)) + blocks([(3.0, 3.0)] * 12, start=13, variant="late")

    tests = report_of(rows, **auto(2))["comparisons"]

    assert [(t["a"], t["verdict"]) for t in tests] == [
        ("new", "worse"),
        ("late", "within threshold"),
    ]
    assert (tests[1]["median_b"], tests[1]["cautions"]) == (3, [])


def test_a_decision_in_the_ledger_stands_when_comparisons_are_added():
    rows = blocks([(2.0, 1.0)] * 8)
    decision = Decision(
        metric="wall_s",
        verdict="worse",
        gate=None,
        pairs=8,
        comparisons=1,
        threshold=0.05,
        better="lower",
        assumed=False,
    )
    decisions = [Decided(params={"tool": "new"}, decision=decision)]

    assert only(rows, **auto(100))["verdict"] == "undecided"
    assert only(rows, decisions=decisions, **auto(100))["verdict"] == "worse"


def test_a_comparison_appears_before_its_first_pair():
    cells = [{"tool": tool, "n": n} for tool in ("old", "new") for n in "12"]
    fields = {"cells": cells, "axes": ["tool", "n"], "state": "running", **auto(2, gate=True)}

    empty = report_of([], variants=["old", "new"], **fields)
    begun = report_of(blocks([({"x": 1}, {"x": 1})], {"n": "1"}), **fields)

    assert [(t["pairs"], t["gate"]) for t in empty["comparisons"]] == [(0, "undecided")] * 2
    assert empty["gate"] == "undecided"
    assert [t["pairs"] for t in begun["comparisons"]] == [1, 0, 1, 0]


def test_an_end_without_a_bound_is_a_number_that_compares_rightly():
    rows = blocks([(2.0, 1.0), (None, 1.0), (2.1, 1.0)] * 4)

    text = msgspec.json.encode(analysis_json(analyse(run_of(rows, **auto()))))

    low, high = msgspec.json.decode(text)["comparisons"][0]["ratio_ci"]
    assert 1 < low < 1e300 < high
    assert "or more" in lines(rows, **auto())[0]


def test_values_of_zero_give_a_difference():
    fields = auto(directions={"errors": "lower"})
    rows = blocks([({"errors": 3}, {"errors": 0})] * 12)

    test = only(rows, **fields)

    assert (test["verdict"], test["ratio"], test["difference"]) == ("worse", None, 3)
    assert "The difference is 3" in lines(rows, **fields)[0]


@pytest.mark.parametrize(
    ("pairs", "rule", "why", "advice"),
    [
        (noisy(1, sigma=0.5), {"max_pairs": 20}, "max_trials", "raise that"),
        (noisy(2), {"max_pairs": 3}, "max_trials", "before 8 pairs, so raise max_trials,"),
        ([(None, None)] * 10, {}, "both fail", "Both sides fail"),
        (noisy(1), {"directions": {"typo": "lower"}}, "no value", "never came"),
        (
            [(None, 1.0), *[(1.0, 1.0)] * 4, (None, 1.0), *[(1.0, 1.0)] * 24],
            {"max_pairs": 30},
            "one side fails",
            "One side fails",
        ),
        ([({"x": 1}, {"x": 2})] * 20, {"gate": True}, "assumed direction", "name the direction"),
    ],
)
def test_why_a_comparison_is_undecided_and_what_to_do(pairs, rule, why, advice):
    test = report_of(blocks(pairs), **auto(**rule))["comparisons"][-1]

    assert test["why_undecided"] == why
    assert advice in lines(blocks(pairs), **auto(**rule))[-1]


def test_where_higher_is_better_the_gate_names_the_fall_at_which_it_fails():
    rows = blocks([({"qps": 905 + n}, {"qps": 1000 + n}) for n in (0, 1)] * 10)

    _, gate = lines(rows, **auto(gate=True, threshold=0.1, directions={"qps": "higher"}))

    assert "by 10% or more, which is a fall of 9.09% where higher is better" in gate


@pytest.mark.parametrize(
    ("odd", "included", "words"),
    [
        ([(None, 1.0)] * 21, 11, "In 11 of the 12 combinations, the geometric mean"),
        ([(None, 1.0), (None, 1.0), (3.0, 1.0)] * 7, 11, "In 11 of the 12 combinations, the"),
        ([(None, 1.0), *[(3.0, 1.0)] * 20], 12, "The geometric mean"),
    ],
)
def test_a_mean_says_if_it_lacks_a_combination(odd, included, words):
    rows = blocks(odd, {"n": "odd"})
    for number in range(11):
        rows += blocks(noisy(0.3, 20, seed=number), {"n": str(number)})

    assert report_of(rows, **auto(12))["overall"][0]["combinations_in_ratio"] == included
    assert words in lines(rows, **auto(12))[0]


def test_an_effect_that_changed_is_said_to_have():
    # The early failures keep the gate from passing, so it reads on into the second effect.
    rows = blocks([(None, 1.0)] * 2 + [(0.9, 1.0)] * 30 + [(1.02, 1.0)] * 60)
    fields = auto(gate=True, max_pairs=92)

    test = only(rows, **fields)

    assert (test["gate"], test["why_undecided"]) == ("undecided", "effect changed")
    assert test["ratio_ci"] is None
    assert "The effect changed" in lines(rows, **fields)[0]


def test_rare_slow_runs_show_in_the_totals():
    pairs = noisy(1.0)
    pairs[5] = (30.0, 1.0)

    test = only(blocks(pairs), **auto())

    assert (test["verdict"], test["cautions"]) == ("within threshold", ["totals differ"])
    assert test["ratio_of_totals"] > 1.5
    assert "the ratio of totals is" in lines(blocks(pairs), **auto())[0]


@pytest.mark.parametrize(
    ("pairs", "gate", "claim", "last"),
    [
        (noisy(1.0), "pass", "passes the gate", "The gate passed."),
        (noisy(1.2), "fail", "is worse than old, and fails", "The gate failed on wall_s of new."),
        ([(None, 1.0)] * 20, "fail", "8 trials of new failed", "The gate failed"),
        ([(1.04, 1.0)] * 20, "pass", "is within 5% of old, and passes", "The gate passed."),
        (noisy(1.0, 3), "undecided", "is undecided", "The gate is undecided on wall_s of new."),
    ],
)
def test_the_gate_is_said_plainly_and_last(pairs, gate, claim, last):
    report = report_of(blocks(pairs), **auto(gate=True))

    first, final = lines(blocks(pairs), **auto(gate=True))

    assert report["gate"] == report["comparisons"][0]["gate"] == gate
    assert claim in first
    assert final.startswith(last)


def test_a_gate_with_no_metric_is_undecided():
    fields = {"fixed_time": True, **auto(gate=True, fixed_time=True)}

    assert lines(blocks(noisy(1)), **fields)[-1].startswith("The gate is undecided.")


def test_only_the_metrics_that_the_file_names_are_decided():
    rows = blocks([({"x": 1, "y": 5}, {"x": 1, "y": 1})] * 20)

    report = report_of(rows, **auto(directions={"x": "lower"}))

    assert [each["name"] for each in report["metrics"] if each["compared"]] == ["x"]
    assert [test["metric"] for test in report["comparisons"]] == ["x"]


def test_a_long_suite_shows_what_failed():
    run = gated_suite()

    said = lines(run.rows, limit=5, cells=run.cells, **auto(8, gate=True))

    assert "fails the gate in 2, leaves the gate undecided in 2 and passes the gate in 4" in said[0]
    assert all(f"bench={name}" in said[-1] for name in ("crash", "parse"))


def suite(ratio, seed, count=30, pairs=40):
    return [
        each
        for n in range(count)
        for each in blocks(noisy(ratio, pairs, 0.04, seed * count + n), {"n": str(n)})
    ]


def test_a_small_difference_shows_across_combinations_once_each_has_its_first_pairs():
    rows = suite(1.03, 0, pairs=8)
    fields = {"state": "running", **auto(30)}

    (ready,) = report_of(rows, **fields)["overall"]
    (early,) = report_of(rows[:-2], **fields)["overall"]

    assert (ready["verdict"], ready["test"]) == ("worse", "signed rank")
    assert ready["ratio_ci"][0] < 1.03 < ready["ratio_ci"][1]
    assert early["verdict"] == "undecided"


def test_where_a_gate_stopped_each_combination_has_no_say_overall():
    rows = suite(1.0, 0)
    first = [each for each in rows if each.repetition <= 8]

    (whole,), (begun,) = (
        report_of(each, **auto(30, gate=True))["overall"] for each in (rows, first)
    )

    assert whole["test"] == "signed rank"
    assert (whole["p_value"], whole["ratio"]) == (begun["p_value"], begun["ratio"])


def test_what_is_within_the_threshold_everywhere_is_so_overall():
    rows = [each for n in range(9) for each in blocks([(1.01, 1.0)] * 20, {"n": str(n)})]

    assert report_of(rows, **auto(9))["overall"][0]["verdict"] == "within threshold"
    assert "new is within 5% of old in each of 9 combinations" in lines(rows, **auto(9))[0]


def test_the_order_of_the_rows_and_child_trials_change_nothing():
    rows = blocks(noisy(1.1))
    mixed = [*random.Random(0).sample(rows, len(rows)), row("new", parent="t")]

    assert only(mixed, **auto()) == only(rows, **auto())


def steady_suite(ratios):
    return [
        each
        for number, ratio in enumerate(ratios)
        for each in blocks(noisy(ratio, sigma=0.001, seed=number), {"n": str(number)})
    ]


def test_differences_within_the_threshold_do_not_outvote_a_regression():
    (overall,) = report_of(steady_suite([0.995] * 19 + [3.0]), **auto(20))["overall"]
    assert (overall["test"], overall["verdict"]) == ("signed rank", "undecided")


def test_a_verdict_across_combinations_says_that_some_go_the_other_way():
    rows = steady_suite([0.9] * 19 + [30.0])
    assert report_of(rows, **auto(20))["overall"][0]["cautions"] == ["mixed outcomes"]
    assert "go the other way" in lines(rows, **auto(20))[0]


def changed(rows, tools, **fields):
    return [msgspec.structs.replace(r, **fields) if r.params["tool"] in tools else r for r in rows]


def test_a_variant_that_needs_retries_does_not_pass_the_gate():
    test = only(changed(blocks(noisy(1.0)), ["new"], retried_failures=2), **auto(gate=True))
    assert (test["gate"], test["why_undecided"]) == ("undecided", "one side fails")


def test_blocks_that_keep_being_lost_are_a_caution():
    rows = changed(blocks(noisy(1.0)), ["new", "old"], attempts=3, lost_attempts=2)
    assert only(rows, **auto())["cautions"] == ["lost"]


@pytest.mark.parametrize(
    ("rows", "rule", "words"),
    [
        (
            blocks([({"bytes": 9}, {"bytes": 9})] * 9),
            {"directions": {"bytes": "lower"}},
            "on bytes. wall_s was only watched",
        ),
        (
            blocks([(1.8 if n % 7 == 0 else new, old) for n, (new, old) in enumerate(noisy(1.0))]),
            {},
            "is undecided on wall_s of new. One side does well in the typical run, but worse in",
        ),
        (blocks([(1.0, None)] * 9), {}, "Caution: 8 trials of old failed"),
        (blocks([(None, 1.0)] * 9), {}, "Caution: 8 trials of new failed"),
        (
            changed(blocks(noisy(0.1)), ["new"], killed_processes=1),
            {},
            "withheld: trials left work running",
        ),
        (blocks([({"won": 200}, {"won": 100})] * 20), {}, "does not say which way is better"),
    ],
)
def test_the_gates_own_line_says_what_it_judged_and_what_casts_doubt(rows, rule, words):
    assert words in lines(rows, **auto(gate=True, **rule))[-1]
