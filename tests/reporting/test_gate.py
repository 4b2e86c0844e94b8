"""A gate that a team can require: what must pass, what must not, and what it then says."""

import re
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from benchmarks import gate as replays
from dispatcher.analysis.result import analyse
from dispatcher.config import Experiment
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.comparisons import Comparisons
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.statistics.sequential.decisions import Decision
from dispatcher.store.ledger.records import Decided
from tests.reporting.reading import lines, report_of
from tests.reporting.runs import auto, blocks, noisy, run_of
from tests.reporting.test_messages import text_of

NOISE = noisy(1, 600, sigma=0.035)


def gated(**rule):
    return auto(**{"gate": True, "min_pairs": 30, **rule})


def only(rows, **fields):
    (test,) = report_of(rows, **fields)["comparisons"]
    return test


def outcomes(runs, threshold, **case):
    case = replays.Case("", threshold, **case)
    return Counter(replays.run(case, NOISE, seed)[0] for seed in range(runs))


def in_random_order(seed, time_of):
    """`time_of` is given a row, the variant that ran before it, and its place in the block."""
    random, rows, before = Random(seed), [], None
    for number, pair in enumerate(noisy(1, 100, 0.01, seed), 1):
        for place, each in enumerate(random.sample(blocks([pair], start=number), 2)):
            factor = time_of(each.params["tool"], before, place)
            rows.append(replace(each, wall_s=each.wall_s * factor, started_at=2 * number + place))
            before = each.params["tool"]
    return rows


def test_twice_the_total_time_does_not_pass():
    random = Random(0)
    pairs = [
        ((1000 if n % 8 == 2 else 100) + random.random(), 100 + random.random())
        for n in range(1, 201)
    ]

    test = only(blocks(pairs), **gated(threshold=0.02))

    assert (test["gate"], test["verdict"]) == ("undecided", "undecided")
    assert (test["why_undecided"], test.get("ruled_out")) == ("one side fails", None)


def test_a_crash_in_one_run_of_ten_seldom_passes():
    assert outcomes(60, 0.05, crashes=0.1)["pass"] <= 3


@pytest.mark.parametrize("ratio", [0.8, 0.3])
def test_a_faster_variant_that_crashes_in_one_run_of_five_is_not_better(ratio):
    pairs = [(None if n % 5 == 4 else a, b) for n, (a, b) in enumerate(noisy(ratio))]

    assert only(blocks(pairs), **auto())["verdict"] == "undecided"
    assert only(blocks([pair[::-1] for pair in pairs]), **auto())["verdict"] == "undecided"


def test_forty_unchanged_benchmarks_pass():
    assert outcomes(3, 0.03, benchmarks=40) == {"pass": 3}
    assert outcomes(4, 0.02, benchmarks=40)["pass"] > 0


def test_no_row_fails_with_a_change_below_its_threshold():
    tests = [
        only(blocks(noisy(ratio, 60, 0.04, seed)), **gated(threshold=0.2))
        for seed in range(10)
        for ratio in (1.12, 1.19, 1.21)
    ]

    assert {test["gate"] for test in tests[::3]} == {"pass"}
    assert min(test["ratio"] for test in tests if test["gate"] == "fail") >= 1.2


@pytest.mark.parametrize(("min_pairs", "pairs"), [(1, 8), (30, 30), (45, 45)])
def test_no_gate_passes_before_min_trials(min_pairs, pairs):
    test = only(blocks([(1.0, 1.0)] * 50), **gated(min_pairs=min_pairs))

    assert (test["gate"], test["pairs"]) == ("pass", pairs)


@pytest.mark.parametrize("stray", [31, 9])
def test_one_stray_value_leaves_a_constant_metric_level(stray):
    pairs = [({"allocs": stray if n == 2 else 7}, {"allocs": 7}) for n in range(200)]

    test = only(blocks(pairs), **gated(threshold=0.02, directions={"allocs": "lower"}))

    assert (test["gate"], test["ratio"], test["ratio_ci"]) == ("pass", 1, [1, 1])
    assert test["pairs"] <= 50


@pytest.mark.parametrize("seed", range(5))
def test_a_slow_first_run_does_not_hide_a_small_change(seed):
    def time_of(tool, _, place):
        return (1.03 if tool == "new" else 1) * (1 if place else 1.2)

    test = only(in_random_order(seed, time_of), **auto(threshold=0.02))

    assert (test["verdict"], test["ratio"]) == ("worse", pytest.approx(1.03, abs=0.015))


@pytest.mark.parametrize("gate", [False, True])
@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_a_variant_does_not_win_by_slowing_the_next_run_of_the_other(order, gate):
    for seed in range(10):
        rows = in_random_order(seed, lambda tool, before, _: 1.3 if (before, tool) == order else 1)

        test = only(rows, **auto(threshold=0.02, gate=gate))

        assert test["verdict"] not in ("better", "worse")
        assert test["gate"] != "fail"
        assert test.get("why_withheld", "carry-over") == "carry-over"


@pytest.mark.parametrize(
    ("slowdown", "rule", "gate"),
    [(5, {}, "fail"), (5, {"ignored": ("wall_s",)}, "pass"), (1.01, {}, "pass")],
)
def test_the_time_is_watched_by_a_gate_on_other_metrics(slowdown, rule, gate):
    rows = [replace(each, metrics={"bytes": 9}) for each in blocks(noisy(slowdown, 30, 0.2))]

    report = report_of(rows, **gated(directions={"bytes": "lower"}, **rule))

    assert report["gate"] == gate
    assert {test["metric"]: test["gate"] for test in report["comparisons"]} == {
        "bytes": "pass",
        **({"wall_s": "fail"} if gate == "fail" else {}),
    }


def test_a_pass_that_an_old_format_stored_stays():
    rows = [replace(each, metrics={"bytes": 9}) for each in blocks(noisy(5, 8))]
    asked = {"comparisons": 1, "threshold": 0.05, "better": "lower", "assumed": False}
    old = Decision(metric="bytes", verdict="within threshold", gate="pass", pairs=8, **asked)
    stored = [Decided(params={"tool": "new"}, decision=old)]

    assert (
        report_of(rows, decisions=stored, **gated(directions={"bytes": "lower"}))["gate"] == "pass"
    )


def test_an_undecided_gate_says_what_it_has_ruled_out():
    rows, fields = blocks(noisy(1.01, 40, 0.05)), {"threshold": 0.005, "max_pairs": 40}

    bound = only(rows, **gated(**fields))["ruled_out"]

    assert "it has ruled out a regression of" in lines(rows, **gated(**fields))[-1]
    assert only(rows, **gated(**fields | {"threshold": bound + 1e-6}))["gate"] == "pass"
    assert only(rows, **gated(**fields | {"threshold": bound - 1e-6}))["gate"] == "undecided"


def test_precision_goes_on_after_a_verdict():
    rows = blocks(noisy(1.2, sigma=0.03))

    rough, precise = only(rows, **auto()), only(rows, **auto(precision=0.015))

    low, high = precise["ratio_ci"]
    assert (rough["verdict"], precise["verdict"]) == ("worse", "worse")
    assert rough["pairs"] < precise["pairs"] < 200
    assert max(high / precise["ratio"], precise["ratio"] / low) <= 1.015
    assert only(rows, **gated(precision=0.0001))["gate"] == "fail"  # at `max_trials`


def test_once_the_gate_has_failed_the_other_comparisons_get_thirty_more_pairs():
    experiment = Experiment(
        experiment="gate",
        matrix={"tool": ("old", "new"), "n": ("slow", "noisy")},
        compare="tool",
        baseline="old",
        trials="auto",
        gate=True,
        threshold=0.02,
    )
    comparisons, read = Comparisons(experiment, Catalog(experiment, 0), ()), []
    sources = blocks(noisy(2), {"n": "slow"}), blocks(noisy(1, sigma=0.15), {"n": "noisy"})
    for each, rows in zip(comparisons.combinations, map(iter, sources), strict=True):
        while each.open:
            block = {cell: next(rows) for cell in (each.baseline, *each.open)}
            comparisons.add(each, each.read + 1, block)
            read += block.values()

    assert [each.read for each in comparisons.combinations] == [9, 39]
    assert (comparisons.are_closed, comparisons.counts().gate) == (True, "fail")
    tests = report_of(read, **gated(candidates=2, threshold=0.02))["comparisons"]
    assert {test["why_undecided"] for test in tests} == {None, "gate failed"}


@pytest.mark.parametrize("fields", [auto(threshold=0.02, harness=True, max_pairs=30), {}])
def test_the_trials_own_means_show_a_change_that_no_benchmark_of_a_harness_does(fields):
    random = Random(0)

    def trial(factor):
        return {f"B{n} ns/op": factor * (n + 1) * random.lognormvariate(0, 0.08) for n in range(40)}

    rows = blocks([(trial(1.04), trial(1)) for _ in range(30)])
    fields = {"baseline": "old", "harness": True, **fields}

    (mean,) = report_of(rows, **fields)["means"]

    assert (mean["metric"], mean["verdict"], mean["combinations"]) == ("ns/op", "worse", 40)
    assert 1.02 < mean["ratio_ci"][0] < 1.04 < mean["ratio_ci"][1] < 1.06
    table = table_text(analyse(run_of(rows, **fields))).splitlines()
    assert any("geometric mean" in line and "worse" in line for line in table)


def test_a_crash_in_one_run_of_five_has_time_to_show_before_a_variant_is_better():
    assert outcomes(100, 0.02, slowdown=-0.2, crashes=0.2, gate=False)["better"] <= 6


@pytest.mark.parametrize(
    ("ratio", "min_pairs", "verdict", "pairs"),
    [(0.5, 14, "better", 14), (0.5, 1, "better", 8), (2, 14, "worse", 8)],
)
def test_only_a_win_waits_for_rare_crashes(ratio, min_pairs, verdict, pairs):
    test = only(blocks([(ratio, 1.0)] * 30), **auto(min_pairs=min_pairs))

    assert (test["verdict"], test["pairs"]) == (verdict, pairs)


@pytest.mark.parametrize("gate", [False, True])
@pytest.mark.parametrize(
    ("usual", "slow", "one_in"), [(0.99, 1.9, 6), (0.95, 1.9, 5), (0.4, 12, 6)]
)
def test_a_variant_that_is_slower_in_total_neither_passes_nor_wins(usual, slow, one_in, gate):
    pairs = [
        (a * (slow if n % one_in == 1 else usual), b)
        for n, (a, b) in enumerate(noisy(1, sigma=0.003))
    ]

    test = only(blocks(pairs), **gated(threshold=0.02, gate=gate))

    assert test["verdict"] == "undecided"
    assert test["why_undecided"] == ("totals differ" if slow < 2 else "one side fails")
    assert (test["gate"], test.get("ruled_out")) == ("undecided" if gate else None, None)


def test_a_wrong_answer_withholds_the_verdicts_that_came_before_it():
    pairs = [
        ({"quick_ms": a / 2, "level_ms": a, "sum": str(n == 24)}, {"quick_ms": b, "level_ms": b})
        for n, (a, b) in enumerate(noisy(1, 26, sigma=0.1))
    ]
    rows = blocks([(a, b | {"sum": "False"}) for a, b in pairs])
    fields = auto(gate=True, directions={"quick_ms": "lower", "level_ms": "lower"})

    report = report_of(rows, agreed=["sum"], state="stopped", **fields)

    assert {test.get("why_withheld") for test in report["comparisons"]} == {"disagreement"}
    assert report["gate"] == "fail"


def harness_rows(unit, trials=8):
    random = Random(0)

    def trial(factor):
        return {f"B{n} {unit}": factor * random.lognormvariate(0, 0.08) for n in range(40)}

    return blocks([(trial(1.04), trial(1)) for _ in range(trials)])


def test_a_harness_that_is_worse_only_in_its_mean_has_a_regression():
    analysis = analyse(run_of(harness_rows("ns/op"), baseline="old", harness=True))

    assert not any(test.differs for test in analysis.comparisons)
    assert analysis.has_regression
    assert re.search(
        r"found a regression(.|\n)*geometric mean ns/op: .* worse", text_of(analysis.data)
    )


def test_the_mean_of_a_unit_with_no_known_direction_is_neither_better_nor_worse():
    rows, fields = harness_rows("hits"), {"baseline": "old", "harness": True}

    assert [mean["verdict"] for mean in report_of(rows, **fields)["means"]] == ["higher"]
    assert analyse(run_of(rows, **fields)).changes_without_direction


def test_a_carry_over_is_seldom_a_win_on_a_noisy_machine():
    assert outcomes(40, 0.02, carry_over=0.3, gate=False)["better"] <= 4


def test_a_gate_does_not_pass_against_a_baseline_that_always_fails():
    test = only(blocks([(1.0, None)] * 40), **gated())
    assert (test["gate"], test["why_undecided"]) == ("undecided", "baseline fails")
    assert "ruled out" not in lines(blocks([(1.0, None)] * 40), **gated())[-1]


def test_failures_of_the_baseline_rule_out_no_regression():
    pairs = [(None, 1.0), (1.0, None), *[(1.0, 1.0)] * 3] * 8
    assert "ruled_out" not in only(blocks(pairs), **gated(min_pairs=100))


def closing_line(factor_of):
    def trial(factor):
        names = ((f"BenchmarkN{n} (x.com/m)", n) for n in range(6))
        return {f"{name} {u}": 100 * factor(n) for name, n in names for u in ("ns/op", "B/op")}

    pairs = [(trial(lambda n, at=at: factor_of(n, at)), trial(lambda _: 1)) for at in range(40)]
    return lines(blocks(pairs), **gated(harness=True), harness=True)[-1]


def test_the_closing_line_names_each_benchmark_once_or_counts_them():
    passed = closing_line(lambda n, pair: 1.3 if (n, pair) == (2, 20) else 1)
    assert "on any of the 6 benchmarks that were compared, in B/op and ns/op." in passed
    assert passed.endswith("outside the interval, for BenchmarkN2 (B/op, ns/op) of new.")
    failed = closing_line(lambda n, _: 1.2 if n == 3 else 1)
    assert failed.startswith("The gate failed on BenchmarkN3 (B/op, ns/op) of new. ")


@pytest.mark.parametrize("value", [1.0, 1.5])
def test_a_gate_does_not_pass_against_a_baseline_that_mostly_fails(value):
    test = only(blocks([(value, None if n % 5 else 1.0) for n in range(200)]), **gated())
    assert (test["gate"], test["why_undecided"]) == ("undecided", "baseline fails")
