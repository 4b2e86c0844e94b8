import json
import random
import subprocess
import sys
from math import comb

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.text.verdicts import verdict_lines
from measurer.shared.results import SnapshotRow
from tests.reporting.reading import HIGH, LOW, caveats, lines, outcomes, report_of, scored
from tests.reporting.runs import LOST, all_failed, many_cells, one_cell, row, run_of, timed


def test_a_comparison_holds_the_whole_evidence():
    (test,) = report_of(timed({"file": "x"}, old=HIGH, new=LOW))["comparisons"]

    low, high = test.pop("ratio_ci")
    assert 2.0 / 1.4 <= low < 2 < high <= 2.8 / 1.0
    assert test == {
        "metric": "wall_s",
        "where": {"file": "x"},
        "a": "old",
        "b": "new",
        "verdict": "worse",
        "p_value": pytest.approx(2 / 252),
        "p_adjusted": pytest.approx(2 / 252 / 0.8),
        "a12": 1,
        "n_a": 5,
        "n_b": 5,
        "median_a": 2.4,
        "median_b": 1.2,
        "ratio": 2,
        "trials_needed": None,
        "failed_a": 0,
        "failed_b": 0,
        "cautions": [],
        "layouts": 1,
        "layout_spread": None,
        **dict.fromkeys(("pairs", "gate", "why_undecided", "ratio_of_totals")),
        **dict.fromkeys(("difference", "difference_ci")),
    }


def test_all_metrics_pairs_and_combinations_are_one_family():
    tests = analyse(many_cells(tools=3, files=2)).comparisons

    sizes = [test for test in tests if test.metric == "bytes"]
    assert len(tests) == 12
    assert [test.p_adjusted for test in sizes] == pytest.approx([12 * 2 / comb(20, 10) / 0.8] * 6)


def test_too_few_trials_says_how_many_would_do_and_those_do():
    def run(trials):
        values = {"a": range(1, trials + 1), "b": range(50, 50 + trials)}
        return [each for file in "12345" for each in timed({"file": file}, **values)]

    tests = report_of(run(4))["comparisons"]

    assert {(test["verdict"], test["trials_needed"]) for test in tests} == {("too few trials", 5)}
    assert "too few trials: it takes at least 5 of each" in render_html(run_of(run(4)))
    assert set(outcomes(run(5))) == {("wall_s", "better")}


def test_a_small_sample_is_enough_when_the_other_tests_clear_its_way():
    plenty = {"a": range(1, 11), "b": range(21, 31)}
    rows = timed({"file": "1"}, **plenty) + timed({"file": "2"}, a=LOW[:4], b=HIGH[:4])

    assert outcomes(rows) == [("wall_s", "better")] * 2


def test_the_same_values_are_never_called_equal():
    (line,) = lines(timed(a=LOW, b=LOW))

    assert line.startswith("wall_s: no difference found between a and b.")
    assert "equal" not in line


def test_noise_is_seldom_a_finding_and_a_tenth_slower_is():
    noise = random.Random(0)

    def found(slowdown):
        a, b = ([scale * noise.gauss(1, 0.05) for _ in range(20)] for scale in (1, slowdown))
        return analyse(run_of(timed(a=a, b=b))).comparisons[0].verdict != "no difference found"

    assert sum(found(1) for _ in range(200)) <= 16
    assert sum(found(1.1) for _ in range(40)) == 40


def test_only_numbers_of_successful_trials_of_the_matrix_count():
    rows = [
        *scored("n", a=[5, None, "7", True, float("nan"), float("inf"), 10**400, [1]], b=[6]),
        row("a", state="failed", metrics={"n": 0}),
        row("a", parent="trial-a", metrics={"n": 0}),
    ]

    (test,) = [test for test in report_of(rows)["comparisons"] if test["metric"] == "n"]

    assert (test["n_a"], test["median_a"]) == (1, 5)
    assert "(n: 7)" in caveats(rows)["missing values"]
    assert "1 child trial" in caveats(rows)["children"]


def test_a_variant_that_only_lost_machines_has_no_statistics_and_costs_the_others_none():
    rows = [*timed(a=LOW, b=HIGH), row("c", state="failed", reason=LOST)]

    first, *others = report_of(rows)["comparisons"]

    assert first["p_adjusted"] == first["p_value"] / 0.8
    assert {(t["verdict"], t["p_value"], t["a12"], t["n_b"]) for t in others} == {
        ("too few trials", None, None, 0)
    }


@pytest.mark.parametrize(
    ("name", "fields", "verdict", "assumed"),
    [
        ("score", {"directions": {"score": "higher"}}, "worse", False),
        ("score", {"directions": {"score": "lower"}, "fixed_time": True}, "better", False),
        ("score", {}, "lower", True),
        ("score", {"fixed_time": True}, "lower", True),
        ("p99_ms", {"fixed_time": True}, "better", False),
        ("seconds", {}, "better", False),
        ("ops_per_s", {}, "worse", False),
        ("errors_per_s", {}, "lower", True),
        ("requests_s", {}, "lower", True),
        ("compress_s", {}, "better", False),
        ("heap_mb", {}, "better", False),
        ("saved_bytes", {}, "lower", True),
        ("bytes", {"fixed_time": True}, "lower", True),
        ("instructions", {"fixed_time": True}, "better", False),
    ],
)
def test_which_way_is_better(name, fields, verdict, assumed):
    rows = scored(name, a=LOW, b=HIGH)

    assert (name, verdict) in outcomes(rows, **fields)
    assert ("does not say which way" in "".join(lines(rows, **fields))) == assumed


def test_which_built_in_metrics_are_compared():
    rows = [row(tool, cpu_s=1.0, max_rss_bytes=1) for tool in "ab"]

    assert dict(outcomes(rows)).keys() == {"wall_s"}
    assert dict(outcomes(rows, directions={"cpu_s": "lower"})).keys() == {"wall_s", "cpu_s"}
    assert outcomes(rows, fixed_time=True) == []
    assert outcomes(rows, instrumented=True) == []
    assert "instrumented" in caveats(rows, instrumented=True)


def test_a_metric_cannot_replace_a_built_in_one():
    assert outcomes(scored("wall_s", a=LOW, b=HIGH)) == [
        ("wall_s", "no difference found"),
        ("metrics.wall_s", "better"),
    ]


def test_a_curve_counts_by_its_last_snapshot_and_never_by_an_earlier_one():
    first = SnapshotRow(time_s=1, metrics={"edges": 1})
    rows = [
        row("a", snapshots=(first, SnapshotRow(time_s=2, metrics={"edges": 9}))),
        row("b", snapshots=(first, SnapshotRow(time_s=2, metrics=None, error="bad JSON"))),
    ]

    (test,) = report_of(rows, fixed_time=True)["comparisons"]

    assert (test["median_a"], test["median_b"]) == (9, None)
    assert "bad JSON" in caveats(rows)["unmeasured snapshots"]


def test_mean_ranks_share_ties_and_skip_a_combination_that_lacks_a_variant():
    rows = [
        *timed({"file": "1"}, a=[3], b=[1], c=[2]),
        *timed({"file": "2"}, a=[5], b=[5], c=[9]),
        *timed({"file": "3"}, a=[1], c=[2]),
    ]

    ranks = [(r["variant"], r["mean_rank"], r["combinations"]) for r in report_of(rows)["ranks"]]

    assert ranks == [("b", 1.25, 2), ("a", 2.25, 2), ("c", 2.5, 2)]


def test_each_source_of_bias_is_named():
    rows = [
        row("a", state="failed"),
        row("a", attempts=2, cpu_model="Zen", machine_type="n2d"),
        row("b", attempts=2, lost_attempts=1, restored=True, cpu_model="Xeon", machine_type="n2"),
        row("b", paused_s=3.0),
    ]

    found = caveats(rows, emulated=True, state="stopped", total_trials=9)

    assert found.keys() == {
        *("emulated", "unfinished", "failed", "retried", "lost", "paused", "restored"),
        *("mixed CPU models", "mixed machine types", "unequal counts"),
    }
    assert found["retried"].startswith("1 of 4 trials succeeded only on a retry (a: 1).")
    assert "4 of 9 trials" in found["unfinished"]
    assert caveats(timed(a=LOW, b=HIGH)) == {}


def test_hundreds_of_variants_are_compared_with_the_first():
    rows = timed(**{f"v{n}": [500 - n] for n in range(400)})

    report = report_of(rows)

    assert [test["a"] for test in report["comparisons"]] == ["v0"] * 399
    assert report["ranks"][0]["variant"] == "v399"
    assert "many variants" in caveats(rows)
    assert "v399" in lines(rows)[0]


def test_the_order_in_which_trials_ended_changes_nothing():
    run = many_cells(tools=3, files=12, trials=5)
    shuffled = random.Random(0).sample(run.rows, len(run.rows))

    assert report_of(shuffled, variants=run.variants) == report_of(run.rows)


def test_the_sentence_names_the_winner_with_the_ratio_and_its_interval():
    assert lines(timed(old=[2.0] * 5, new=[0.5] * 5)) == [
        "wall_s: new is better than old. The medians are 0.500 s for new and 2.00 s for old, "
        "a ratio of 0.25 (95% CI 0.25 to 0.25)."
    ]


def test_a_close_second_is_not_said_to_be_beaten():
    (line,) = lines(timed(a=LOW, b=[value + 0.01 for value in LOW], c=HIGH))

    assert "no difference found between a and b; a is better than c." in line


def test_a_winner_over_combinations_does_not_hide_its_losses():
    rows = [each for file in "12" for each in timed({"file": file}, a=LOW, b=HIGH)]
    rows += timed({"file": "3"}, a=HIGH, b=LOW)

    (headline,) = lines(rows)

    assert "a is better than b in 2 of 3 combinations (worse in 1)." in headline
    assert "0.79" in headline  # the cube root of 1/2 * 1/2 * 2


def test_variants_that_never_all_meet_still_get_a_verdict():
    rows = timed({"file": "1"}, a=HIGH, b=LOW) + timed({"file": "2"}, b=LOW, c=HIGH)

    assert lines(rows)[0].startswith("wall_s: b is better than a")


def test_the_lines_keep_to_their_limit():
    rows = [row(tool, metrics={f"m{n}": n for n in range(9)}) for tool in "ab"]

    assert lines(rows, limit=4)[3:] == ["The report has 7 more metrics."]


def test_an_emulated_timing_is_said_to_mean_nothing():
    timing, size = lines(scored("size", a=LOW, b=HIGH), emulated=True)

    assert "means nothing" in timing
    assert "means nothing" not in size


def test_values_cannot_steer_or_flood_the_terminal():
    first, second = (f"\x1b[2J\n{'x' * 30_000}{n}{'x' * 30_000}" for n in "12")

    (line,) = lines(timed(**{first: LOW, second: HIGH}))

    assert line.isprintable()
    assert len(line) < 500
    winner, loser = line.removeprefix("wall_s: ").split(". ")[0].split(" is better than ")
    assert winner != loser


def test_runs_without_a_verdict():
    assert verdict_lines(analyse(all_failed())) == ["No verdict: every trial failed."]
    assert verdict_lines(analyse(one_cell())) == []
    assert lines([], variants=["a", "b"]) == ["No verdict: no trial has ended."]


@pytest.mark.parametrize(("trials", "loaded"), [(1, []), (5, ["numpy"])])
def test_heavy_libraries_load_only_for_a_test(trials, loaded, pytestconfig):
    script = f"""
import json, sys
from dispatcher.analysis.result import analyse
from dispatcher.reporting.text.verdicts import verdict_lines
from tests.reporting.reading import HIGH, LOW, caveats, lines, outcomes, report_of, scored
from tests.reporting.runs import many_cells
verdict_lines(analyse(many_cells(2, 2, {trials})))
print(json.dumps(sorted(sys.modules.keys() & {{"numpy", "scipy", "matplotlib", "jinja2"}})))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)

    assert json.loads(output) == loaded
