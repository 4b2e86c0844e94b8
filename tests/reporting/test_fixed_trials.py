"""A run with a fixed `trials` has one 5% chance of a false verdict, and compares like with like."""

import random

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.reporting.tables.opening import table_of
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.reporting.text.verdicts import verdict_lines
from tests.reporting.reading import HIGH, LOW, lines, outcomes, report_of
from tests.reporting.runs import blocks, noisy, row, run_of, timed


def differs(rows, **fields):
    analysis = analyse(run_of(rows, **fields))
    return any(test.winner for test in (*analysis.comparisons, *analysis.overall))


def test_100_benchmarks_against_themselves_seldom_differ_in_any():
    noise = random.Random(0)

    def rows():
        names = [f"b{n} ns/op" for n in range(100)]
        return [row(v, metrics={name: noise.gauss(1, 0.02) for name in names}) for v in "ab" * 10]

    assert sum(differs(rows(), harness=True) for _ in range(20)) <= 2


@pytest.mark.parametrize("trials", [4, 10, 40])
def test_equal_medians_with_unequal_spreads_seldom_differ(trials):
    noise = random.Random(trials)

    def rows():
        a, b = ([noise.gauss(1, spread) for _ in range(trials)] for spread in (0.01, 0.1))
        return timed(a=a, b=b)

    assert sum(differs(rows()) for _ in range(600)) <= 36


def test_one_wild_value_does_not_hide_a_clear_difference():
    assert differs(timed(a=LOW * 2, b=[*HIGH, *HIGH[1:], 1e9]))


def test_a_later_look_needs_more_evidence_unless_the_earlier_could_give_no_verdict():
    def adjusted(*earlier):
        rows = timed(a=LOW * 2, b=HIGH * 2)
        (test,) = analyse(run_of(rows, earlier_trials=earlier)).comparisons
        return test.p_adjusted / test.p_value

    assert adjusted() == adjusted(1, 3) == pytest.approx(1 / 0.8)
    assert [adjusted(4), adjusted(4, 8)] == pytest.approx([10, 30])


def test_the_trials_needed_suffice_for_the_next_look():
    def run(trials, **fields):
        rows = [
            row(tool, level + n, where={"file": file}, repetition=n + 1)
            for file in "1234567"
            for tool, level in (("a", 1), ("b", 50))
            for n in range(trials)
        ]
        return {
            (t["verdict"], t["trials_needed"]) for t in report_of(rows, **fields)["comparisons"]
        }

    assert run(1) == {("too few trials", 7)}  # its verdict across the files was a look
    assert run(7, earlier_trials=[1]) == {("better", None)}
    assert run(6, earlier_trials=[1]) != run(6) == {("better", None)}


def test_a_metric_that_never_varies_costs_the_others_nothing():
    zeros = {f"b{n} allocs/op": 0 for n in range(50)}
    rows = [row(v, time, metrics=zeros) for v, own in (("a", LOW), ("b", HIGH)) for time in own]

    assert outcomes(rows)[0] == ("wall_s", "better")


def launch(name, tool, repetitions, speed):
    return [
        row(
            tool, speed + n % 10 / 1000, repetition=n, launch=name, metrics={"out_bytes": len(tool)}
        )
        for n in repetitions
    ]


def test_a_variant_that_is_added_while_the_machine_is_slower_is_not_blamed():
    fields = {"baseline": "old", "directions": {"out_bytes": "lower"}}
    rows = launch("x", "old", range(1, 11), 1.0) + launch("y", "newer", range(1, 11), 1.2)

    assert outcomes(rows, **fields) == [("out_bytes", "worse"), ("wall_s", "withheld")]
    assert "raise `trials`" in lines(rows, **fields)[1]

    rows += launch("z", "old", range(11, 21), 1.5) + launch("z", "newer", range(11, 21), 1.5)
    size, time = report_of(rows, **fields)["comparisons"]
    assert (time["verdict"], time["ratio"], time["n_a"]) == ("no difference found", 1, 10)
    assert (time["cautions"], size["n_a"]) == ([], 20)

    rows.append(row("newer", None, state="failed", repetition=21, launch="z"))
    rows += launch("z", "old", [21], 1.5)
    (_, line) = table_of(analyse(run_of(rows, **fields)), 9).lines
    assert line.entries[1].ratio.value == pytest.approx(1, abs=0.001)


def test_trials_that_ran_again_in_a_later_launch_still_count():
    rows = launch("x", "a", range(1, 6), 1.0) + launch("x", "b", [1], 2.0)
    rows += launch("y", "b", range(2, 6), 2.0)

    assert ("wall_s", "better") in outcomes(rows)


@pytest.mark.parametrize("trials", [1, 3])
def test_the_summary_shows_a_small_change_that_is_everywhere(trials):
    noise = random.Random(0)

    def metrics(tool):
        real = (1.03 if tool == "new" else 1) * noise.gauss(1, 0.005)
        return {f"m{n}_s": noise.gauss(1, 0.1) for n in range(120)} | {"real_s": real}

    rows = [
        row(tool, metrics=metrics(tool), where={"file": str(file)})
        for file in range(50)
        for tool in ("old", "new") * trials
    ]
    analysis = analyse(run_of(rows, baseline="old", directions={"*": "lower"}), 100)

    assert verdict_lines(analysis)[0].startswith("real_s: new is worse than old across 50")
    assert "geometric mean real_s" in table_text(analysis, 120)
    assert {test.metric for test in analysis.regressions} == {"real_s"}


def test_six_trials_of_three_solvers_on_eight_instances_get_verdicts():
    times = {"a": [*LOW, 1.5], "b": [*HIGH, 3.0], "c": [*LOW, 1.5]}
    rows = [each for n in range(8) for each in timed({"instance": str(n)}, **times)]

    found = {(t["a"], t["verdict"]) for t in report_of(rows, baseline="a")["comparisons"]}

    assert found == {("b", "worse"), ("c", "no difference found")}


def _with_slow_runs(usual, slow_runs):
    pairs = enumerate(noisy(1, 40, sigma=0.003))
    return [(a * (10 if n in slow_runs else usual), b) for n, (a, b) in pairs]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("metric", ["wall_s", "ops_per_s"])
def test_a_side_that_is_worse_in_total_does_not_win(side, metric):
    pairs = _with_slow_runs(0.97, range(0, 40, 8))
    if metric == "ops_per_s":
        pairs = [({metric: 1 / a}, {metric: 1 / b}) for a, b in pairs]

    report = report_of(blocks([pair[::side] for pair in pairs]), baseline="old")

    (test,) = (each for each in report["comparisons"] if each["metric"] == metric)
    assert (test["verdict"], test.get("why_withheld")) == ("withheld", "worse in total")


@pytest.mark.parametrize(("usual", "slow_runs"), [(0.95, [3]), (0.3, [3, 20])])
def test_one_stray_run_or_a_lower_total_keeps_a_win(usual, slow_runs):
    (test,) = report_of(blocks(_with_slow_runs(usual, slow_runs)), baseline="old")["comparisons"]

    assert (test["verdict"], test["cautions"]) == ("better", [])
