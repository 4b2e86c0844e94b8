"""The ranking of many variants, the effects of several compared axes, and solvers' limits."""

import math
import random
from dataclasses import replace
from itertools import product

import pytest
from msgspec import structs

from benchmarks.ranking import NOISES, Design, ranked
from dispatcher.analysis.result import analyse
from dispatcher.reporting.charts.choice import overview_charts
from dispatcher.reporting.charts.frame import style
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.tables.leaderboards import effects, rankings
from dispatcher.reporting.tables.opening import table_of
from dispatcher.reporting.tables.side_tables import of_solving
from dispatcher.reporting.text.verdicts import verdict_lines
from measurer.shared.causes import Cause
from measurer.shared.results import Row
from tests.reporting.runs import auto, blocks, noisy, row, run_of, suite


def field(times, trials=6, where=None):
    """A time of None is a failure."""
    noise = random.Random(0)
    return [
        row(
            name,
            time and time * noise.lognormvariate(0, 0.005),
            state="done" if time else "failed",
            repetition=number,
            where=where,
            exit_code=0,
        )
        for number in range(1, trials + 1)
        for name, time in times.items()
    ]


TIMES = {f"v{number}": 2 + number for number in range(23)} | {"<b>|last": 1}


def places(run):
    return [
        (each["variant"], each["may_be_best"]) for each in analysis_json(analyse(run))["ranking"]
    ]


def test_the_best_of_24_opens_the_markdown_and_the_page_and_stays_in_the_table():
    run = run_of(field(TIMES), baseline="v0")
    analysis = analyse(run)

    assert render_markdown(analysis).splitlines()[0] == (
        "### `made-up`: `<b>|last` is the best of 24 variants in `wall_s`."
    )
    opening = render_html(run, analysis).partition("<h2>Verdict</h2>")[2].splitlines()[1]
    assert "&lt;b&gt;|last is the best of 24 variants in wall_s." in opening
    assert table_of(analysis, 5).variants == [*list(TIMES)[:11], "<b>|last"]
    assert "<b>|last" in verdict_lines(analysis)[0]
    first, second, *rest = analysis_json(analysis)["ranking"]
    assert (first["ratio"], first["may_be_best"], len(rest)) == (1, True, 22)
    assert 1.9 < second["ratio_ci"][0] < 2 < second["ratio_ci"][1] < 2.1
    assert not any(each["may_be_best"] for each in (second, *rest))


def test_equals_may_all_be_the_best_and_failures_come_last():
    found = places(run_of(field({"crash": None, "slow": 2, "a": 1, "b": 1})))

    assert sorted(found[:2]) == [("a", True), ("b", True)]
    assert found[2:] == [("slow", False), ("crash", False)]


def test_a_variant_that_gives_up_on_a_hard_combination_does_not_lead():
    rows = field({"quits": 0.1, "steady": 1}, where={"n": "easy"})
    rows += field({"quits": None, "steady": 9}, where={"n": "hard"})

    first, second = analysis_json(analyse(run_of(rows)))["ranking"]

    assert (first["variant"], second["failed_in"], second["ratio"]) == ("steady", 1, None)


def test_one_trial_rules_nothing_out():
    (table,) = rankings(analyse(run_of(field(TIMES, trials=1), baseline="v0")), 3)

    assert table.title.endswith("but 23 others may be the best.")
    assert "too few to rule any out" in table.note


def test_counts_that_reach_zero_are_ranked_with_the_highest_first():
    rows = [
        row(name, repetition=number, metrics={"bugs": bugs, "unknown": bugs})
        for name, bugs in {"none": 0, "many": 9, "few": 1}.items()
        for number in range(1, 6)
    ]
    run = run_of(rows, directions={"bugs": "higher"}, ignored=("wall_s",))

    assert places(run) == [("many", True), ("few", False), ("none", False)]


def test_where_medians_tie_the_mean_decides_and_a_count_of_zero_leaves_a_ratio():
    counts = {"never": [0] * 9, "once": [0] * 8 + [1], "some": [0, 2, 2] * 3, "most": [2, 2, 4] * 3}
    rows = [
        row(name, repetition=number, metrics={"bugs": bugs})
        for name, own in (counts | {"lots": [0, *[8] * 8]}).items()
        for number, bugs in enumerate(own, 1)
    ]
    run = run_of(rows, directions={"bugs": "higher"}, ignored=("wall_s",))

    found = {each["variant"]: each for each in analysis_json(analyse(run))["ranking"]}

    assert [*found] == ["lots", "most", "some", "once", "never"]
    assert [each["ratio"] for each in found.values()] == [1, 0.25, 0.25, None, None]
    assert found["most"]["ratio_ci"][0] < 0.25 < found["most"]["ratio_ci"][1] < 1


def crashes(total_time_s, **times):
    """A time of None is a trial without a crash, and `fails` one that failed."""
    rows = [
        row(name, total_time_s, repetition=number, **own)
        for name, each in times.items()
        for number, time in enumerate(each, 1)
        for own in [{"state": "failed"} if time == "fails" else {"metrics": {"crash_s": time}}]
    ]
    fields = {"events": ("crash_s",), "fixed_time": True, "total_time_s": total_time_s}
    return analyse(run_of(rows, directions={"crash_s": "lower"}, **fields))


@pytest.mark.parametrize("total_time_s", [70.0, 90.0, 600.0])
def test_the_loser_of_a_verdict_is_not_the_best(total_time_s):
    """After 70 s its restricted mean is even the lower."""
    steady = [60 + number / 10 for number in range(20)]
    analysis = crashes(total_time_s, lucky=[10, 11, 12, 13, *[None] * 16], steady=steady)

    (verdict,), (board,) = analysis.overall, analysis.leaderboards

    assert verdict.winner == "steady"
    assert [(p.variant, p.may_be_best) for p in board.places] == [
        ("steady", True),
        ("lucky", False),
    ]


def test_the_ranking_of_an_event_has_the_restricted_means_and_their_ratio():
    analysis = crashes(100.0, quick=[9, 10, 11] * 3, fails_once=[40] * 8 + ["fails"])

    first, second = analysis.leaderboards[0].places

    means_s = [each.restricted_mean_s for each in analysis.events]
    assert [first.value, second.value] == pytest.approx(means_s) == [10, 420 / 9]
    assert 2 < second.ratio_ci[0] < second.ratio == pytest.approx(42 / 9)


def test_under_auto_the_loser_of_a_verdict_on_later_trials_is_ruled_out():
    run = run_of(blocks(noisy(1.15, sigma=0.1)), **auto())

    assert places(run) == [("old", True), ("new", False)]


@pytest.mark.parametrize("baseline", [None, "v0"])
def test_a_variant_with_another_answer_has_no_place(baseline):
    times = dict(list(TIMES.items())[:13]) | {"wrong": 1}
    rows = [structs.replace(r, exit_code=10 * (r.params["tool"] == "wrong")) for r in field(times)]
    run = run_of(rows, baseline=baseline, agreed=("exit_code",))

    (table,) = rankings(analyse(run), 20)

    assert table.title == "v0 is the best of 13 variants in wall_s."
    assert "No place: 1 variant whose verdict is withheld." in table.note
    assert places(replace(run, baseline="wrong")) == []


def test_under_auto_only_the_first_blocks_count_and_the_ranking_says_so():
    times = {"old": 3} | dict(list(TIMES.items())[:13])
    rows = [
        structs.replace(each, wall_s=0.01)
        if each.params["tool"] == "v5" and each.repetition > 8
        else each
        for each in field(times, trials=20)
    ]

    (table,) = rankings(analyse(run_of(rows, **auto(13))), 3)

    assert table.title.startswith("v0 is the best")
    assert "only on the first 8 trials of each variant" in table.note


def test_a_harness_has_one_ranking_for_each_unit():
    found = analysis_json(analyse(suite(4, "abc", trials=6)))["ranking"]

    assert [(each["metric"], each["variant"]) for each in found[:3]] == [
        ("ns/op", variant) for variant in "abc"
    ]
    assert found[1]["ratio"] == pytest.approx((1.3 * 0.8 * 1.08) ** (1 / 4), rel=0.01)


@pytest.mark.parametrize("rule", [None, {}, {"suite": True}])
def test_a_variant_in_which_a_benchmark_fails_is_not_the_best_of_the_rest(rule):
    rows = []
    for each in field({"old": 3, "quick": 1} | {f"v{n}": 2 + n / 10 for n in range(11)}, 8):
        own = {name: {f"{name} ns/op": each.wall_s} for name in "xyz"}
        if each.params["tool"] == "quick":
            own["z"] = {"z error": "out of range"}
        for group in ("xy", "z") if rule else ("xyz",):
            metrics = {key: value for name in group for key, value in own[name].items()}
            rows.append(
                structs.replace(each, metrics=metrics, benchmarks=tuple(group) if rule else None)
            )
    fields = {"baseline": "old"} if rule is None else auto(12, harness=True, **rule)
    (table,) = rankings(analyse(run_of(rows, harness=True, **fields)), 13)

    assert table.title == "v0 is the best of 13 variants in ns/op."
    assert [table.rows[-1][at] for at in (0, 2, 5)] == ["quick", "failed", "no"]
    assert "Left out: 1 benchmark that some have no value for" in table.note
    assert "1 variant in which a benchmark failed" in table.note


def test_of_24_equal_variants_one_is_seldom_ruled_out():
    runs = (ranked(seed, Design(5), NOISES["2% noise"]) for seed in range(60))

    assert sum(not all(each.may_be_best for each in run) for run in runs) <= 3


def test_an_effect_is_of_variants_that_differ_in_nothing_else():
    noise, costs = random.Random(1), {"O2": 1.0, "O0": 3.0, "off": 1.0, "on": 0.9}
    rows = [
        Row(
            trial="",
            params={"opt": opt, "lto": lto, "cc": cc},
            repetition=number,
            state="failed" if (opt, lto, cc) == ("O0", "on", "gcc") else "done",
            wall_s=costs[opt] * costs[lto] * noise.lognormvariate(0, 0.005),
        )
        for opt, lto, cc, number in product(("O0", "O2"), ("off", "on"), ("gcc", "cl"), range(1, 9))
    ]
    fields = {"compare": ("opt", "lto", "cc"), "baseline": "opt=O2 lto=off cc=gcc", "variants": ()}
    analysis = analyse(run_of(rows, **fields))

    found = {each["value"]: each for each in analysis_json(analysis)["effects"]}

    for value, ratio in {"O0": 3, "O2": 1, "on": 0.9, "off": 1, "cl": 1, "gcc": 1}.items():
        low, high = found[value]["ratio_ci"]
        assert 0.98 * ratio < low <= found[value]["ratio"] <= high < 1.02 * ratio
    assert [line[-1] for line in effects(analysis, 9)[0].rows] == ["3 of 4"] * 3


def solvers(cause, **fields):
    times = {"x": {"a": 1, "b": 4}, "y": {"a": None, "b": 2}, "z": {"a": 8, "b": None}}
    rows = [
        row(tool, 2 * time, cpu_s=time, where={"n": name})
        if time
        else row(tool, 3, where={"n": name}, state="failed", cause=cause)
        for name, own in times.items()
        for tool, time in own.items()
    ]
    return analyse(run_of(rows, **fields))


def test_under_a_cpu_timeout_solvers_are_scored_by_cpu_time():
    analysis = solvers(Cause.CPU_TIMEOUT, cpu_timeout_of=lambda _: 10, timeout_of=lambda _: 99)
    found = analysis_json(analysis)

    assert [(each["variant"], each["metric"], each["par2_s"]) for each in found["solved"]] == [
        ("b", "cpu_s", 26 / 3),
        ("a", "cpu_s", 29 / 3),
    ]
    assert found["virtual_best"] == {"solved": 3, "par2_s": 11 / 3, "times_s": [1, 2, 8]}
    _, scatter = overview_charts(analysis, analysis.metrics, {"a": 0, "b": 1})[0]
    with style():
        (axes,) = scatter.draw().axes
    failed = axes.get_xticks()[-1]
    assert axes.lines[-1].get_xydata().tolist() == [[4, 1], [2, failed], [failed, 8]]
    assert 10 < failed < math.inf


@pytest.mark.parametrize(
    "fields", [{"baseline": "slow"}, {}, auto(4, gate=True) | {"baseline": "slow"}]
)
def test_solvers_that_disagree_where_the_baseline_times_out_have_solved_nothing(fields):
    def trial(tool, name, number):
        fields = {"where": {"n": name}, "repetition": number}
        if (tool, name) == ("slow", "hard"):
            return row(tool, 9, state="failed", cause=Cause.TIMEOUT, **fields)
        return row(tool, exit_code=20 if (tool, name) == ("wrong", "hard") else 10, **fields)

    cells = product(("slow", "right", "wrong"), ("easy", "hard"), range(1, 8))
    run = run_of([trial(*each) for each in cells], agreed=("exit_code",), **fields)
    analysis = analyse(run)

    assert (analysis.solving, analysis.leaderboards, analysis.ranks) == (None, [], [])
    assert {each.why_withheld for each in analysis.overall} >= {"disagreement"}
    assert analysis.gate == ("fail" if run.rule else None)
    assert "right gave 10 and wrong gave 20 for n=hard" in str(analysis_json(analysis)["caveats"])


def test_a_single_combination_has_solved_counts():
    rows = [row("a", 2), row("b", 10, state="failed", cause=Cause.TIMEOUT)]
    analysis = analyse(run_of(rows, timeout_of=lambda _: 10))

    assert [(s.variant, s.solved, s.par2_s) for s in analysis.solved] == [("a", 1, 2), ("b", 0, 20)]
    assert of_solving(analysis.solving, 9).title == "Solved, of 1 combination"
    assert analyse(run_of(rows[1:], timeout_of=lambda _: 10)).solving is None


def test_a_memory_limit_alone_gives_solved_counts():
    table = of_solving(solvers(Cause.MEMORY).solving, 9)

    assert dict(zip(table.header, table.rows[0], strict=True))["out of memory"] == "1"
    assert "twice the longest trial" in table.note
    assert solvers(Cause.EXIT_CODE).solving is None
