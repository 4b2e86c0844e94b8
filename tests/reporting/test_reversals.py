"""A verdict is withheld if what we saw could reverse it, and stands if not."""

import pytest
from msgspec.structs import replace

from dispatcher.analysis.result import analyse
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.series.summarising import _findings
from dispatcher.series.summary import Summary
from dispatcher.series.wording import findings
from dispatcher.statistics.sequential.decisions import Decision
from dispatcher.store.ledger.records import Decided
from tests.reporting.reading import HIGH, LOW, caveats, lines, report_of, scored
from tests.reporting.runs import TIMEOUT, auto, blocks, noisy, row, run_of, timed
from tests.reporting.runs import solvers as timed_solvers
from tests.reporting.test_messages import text_of

CLOSE = [1.0, 1.01, 1.02, 1.03, 1.04]


def given(rows, tool, **fields):
    return [replace(each, **fields) if each.params["tool"] == tool else each for each in rows]


def found(rows, metric="wall_s", **fields):
    """The cause if the verdict is withheld, and otherwise the verdict."""
    (test,) = (t for t in report_of(rows, **fields)["comparisons"] if t["metric"] == metric)
    assert (test["verdict"] == "withheld") == ("why_withheld" in test)
    return test.get("why_withheld", test["verdict"])


def gate(rows, **fields):
    return report_of(rows, **auto(gate=True) | fields)["gate"]


def paired(name, pairs):
    return blocks([({name: a}, {name: b}) for a, b in pairs])


@pytest.mark.parametrize("trials", [1, 3, 8])
def test_a_crash_on_one_input_of_twelve_is_mixed(trials):
    rows = [
        each
        for n in range(11)
        for each in timed({"n": str(n)}, old=(HIGH * 2)[:trials], new=(LOW * 2)[:trials])
    ]
    rows += timed({"n": "last"}, old=(HIGH * 2)[:trials])
    rows += [row("new", None, where={"n": "last"}, state="failed")] * trials

    (overall,) = report_of(rows, baseline="old")["overall"]

    assert (overall["verdict"], overall["exceptions"]) == ("mixed", [{"n": "last"}])
    assert analyse(run_of(rows, baseline="old")).has_regression
    for baseline in ("old", None):
        assert "is mixed" in (line := lines(rows, baseline=baseline)[0]) and "n=last" in line


def test_a_crash_on_one_input_is_mixed_in_pairs_too():
    rows = [each for n in range(11) for each in blocks(noisy(0.5, 30, seed=n), {"n": str(n)})]
    rows += blocks([(None, 1.0)] * 30, {"n": "last"})

    assert report_of(rows, **auto(12))["overall"][0]["verdict"] == "mixed"
    assert "n=last" in lines(rows, **auto(12))[0]


@pytest.mark.parametrize(("factor", "verdict"), [(0.6, "lower"), (1.5, "higher")])
@pytest.mark.parametrize("fields", [{"baseline": "old"}, {}, auto(), auto(gate=True)])
def test_a_change_with_no_direction_has_no_winner_and_is_announced(factor, verdict, fields):
    rows = paired("accuracy", noisy(factor, 40))
    analysis = analyse(run_of(rows, **fields))

    (test,) = (each for each in analysis.comparisons if each.metric == "accuracy")

    assert test.seen_from("new").verdict == verdict
    assert analysis.has_regression and analysis.gate in (None, "undecided")
    assert f"{verdict}" in text_of(analysis.data)
    assert not any("better than" in line or "worse than" in line for line in lines(rows, **fields))


@pytest.mark.parametrize("name", ["time_ms", "errors"])
def test_a_gate_that_an_old_release_failed_on_a_guess_stays_failed(name):
    fields = {"verdict": "worse", "gate": "fail", "pairs": 8, "comparisons": 2, "threshold": 0.05}
    old = Decision(metric=name, better="lower", assumed=True, **fields)
    stored = auto(gate=True) | {"decisions": [Decided(params={"tool": "new"}, decision=old)]}
    rows = paired(name, [(1.0, 1.0)] * 8)

    assert (found(rows, name, **stored), gate(rows, **stored)) == ("worse", "fail")


def test_a_crash_is_worse_whichever_way_is_better():
    rows = blocks([(None, {"accuracy": 0.9})] * 20)

    assert found(rows, "accuracy", baseline="old") == "worse"


def test_killed_work_withholds_only_what_it_could_have_won():
    rows = timed(a=LOW, b=HIGH)
    by_a = given(rows, "a", killed_processes=2)

    assert found(by_a) == "killed work"
    assert found(given(rows, "b", killed_processes=2)) == "better"
    assert found(given(by_a, "b", killed_processes=2)) == "better"
    assert gate(given(blocks(noisy(0.1)), "new", killed_processes=2)) == "undecided"
    assert gate(given(blocks(noisy(2)), "new", killed_processes=2)) == "fail"


@pytest.mark.parametrize("fields", [{"baseline": "old"}, {}, auto(), auto(gate=True)])
def test_every_view_gives_the_cause_and_the_remedy(fields):
    rows = given(blocks(noisy(0.1, 40)), "new", killed_processes=2)
    analysis = analyse(run_of(rows, **fields))

    for view in (
        table_text(analysis, 1000),
        lines(rows, **fields)[0],
        render_markdown(analysis),
        render_html(analysis.data),
        caveats(rows, **fields)["killed work"],
        text_of(analysis.data),
        findings(Summary(name="n", started_at=0, comparisons=tuple(_findings(analysis))))[-1],
    ):
        assert "withheld: trials left work running" in view and "so end the command with" in view


def test_a_variant_that_hangs_until_the_time_is_up_does_not_pass():
    rows = given(paired("errors", [(0, 0)] * 40), "new", wall_s=5.0)
    fields = auto(gate=True, fixed_time=True) | {"fixed_time": True, "total_time_s": 5.0}

    assert found(rows, "errors", **fields) == "unequal time"
    assert (gate(rows, **fields), gate(given(rows, "old", wall_s=5.0), **fields)) == (
        "undecided",
        "pass",
    )


@pytest.mark.parametrize("fields", [{"baseline": "old"}, auto(max_pairs=20)])
def test_missing_values_withhold_if_they_could_turn_the_verdict(fields):
    def crashes(missing):
        times = [(None if n < missing else 10 + n / 7, 60 + n / 7) for n in range(20)]
        return paired("first_crash_s", times[::-1])

    assert found(crashes(16), "first_crash_s", **fields) == "missing values"
    assert any("time-to-event" in line for line in lines(crashes(16), **fields))
    assert found(crashes(1), "first_crash_s", **fields) == "better"


def solvers(wrong):
    return [
        row(tool, time, where={"n": str(n)}, repetition=repetition, exit_code=code)
        for n in range(12)
        for tool, times, code in (("old", HIGH, 10 if n in wrong else 20), ("new", LOW, 20))
        for repetition, time in enumerate(times * 2, 1)
    ]


def test_a_solver_that_gives_other_answers_wins_nothing():
    report = report_of(solvers({3, 7}), agreed=["exit_code"])

    (overall,) = report["overall"]
    withheld = [test["where"] for test in report["comparisons"] if test["verdict"] == "withheld"]
    assert withheld == [{"n": "3"}, {"n": "7"}]
    assert (overall["verdict"], overall["ratio"], report["ranks"]) == ("withheld", None, [])
    assert "withheld for n=3 and n=7" in lines(solvers({3, 7}), agreed=["exit_code"])[0]
    assert report_of(solvers(()), agreed=["exit_code"])["overall"][0]["verdict"] == "worse"


def test_an_answer_may_depend_on_the_seed():
    rows = [replace(r, metrics={"sum": f"x{r.repetition}"}) for r in blocks(noisy(1))]

    assert gate(rows, agreed=["sum"]) == "pass"
    assert gate(given(rows, "new", metrics={"sum": "x1"}), agreed=["sum"]) == "fail"
    assert gate(given(rows, "new", metrics={}), agreed=["sum"]) == "fail"
    assert found(rows, agreed=["typo"], **auto(gate=True)) == "unchecked agreement"


def test_one_measurement_of_a_time_is_no_verdict():
    rows = paired("build_s", [(1.31, 1.12)] * 40)

    assert found(rows, "build_s", baseline="old") == "constant"
    assert gate(rows) == "undecided"
    assert found(paired("bytes", [(131, 112)] * 40), "bytes", baseline="old") == "worse"


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [(5, 4, "undecided"), (4, 4, "undecided"), (8, 4, "fail"), (400, 400, "pass")],
)
def test_steps_that_are_coarser_than_the_threshold(new, old, expected):
    rows = paired("parse ns/op", [(new, old)] * 40)
    fields = auto(gate=True, harness=True) | {"harness": True, "whole_nanoseconds": True}

    assert gate(rows, **fields) == expected
    assert (found(rows, "parse ns/op", **fields) == "coarse steps") == (expected == "undecided")


@pytest.mark.parametrize(
    ("field", "kind"),
    [
        ("inputs_digest", "different inputs"),
        ("image_digest", "different images"),
        ("env_digest", "different environments"),
        ("cpu_model", "mixed CPU models"),
    ],
)
def test_other_conditions_withhold_unless_like_trials_show_the_effect(field, kind):
    def under(value, **times):
        return [replace(each, **{field: value}) for each in timed(**times)]

    slow = [1.5 * time for time in CLOSE]
    apart = under("x", a=CLOSE * 2) + under("y", b=slow * 2)

    assert found(apart) == kind
    assert found(apart + under("x", b=CLOSE[:2]) + under("y", a=slow[:2])) == kind
    assert found(apart + under("x", b=slow[:2]) + under("y", a=CLOSE[:2])) == "better"


def test_a_drift_explains_only_a_small_difference():
    assert found(timed(a=CLOSE, b=[1.1 * t for t in CLOSE]), interleaved=False) == "not interleaved"
    assert found(timed(a=LOW, b=HIGH), interleaved=False) == "better"


def test_waiting_for_a_core_is_fair_if_both_wait():
    rows = given(timed(a=LOW, b=HIGH), "b", cpu_wait_s=1.5, cpu_s=0.5)

    assert found(rows) == "waited for a core"
    assert found(given(rows, "a", cpu_wait_s=0.7, cpu_s=0.3)) == "better"


def test_a_quick_variant_that_often_crashes_does_not_win():
    rows = timed(a=LOW * 8, b=HIGH * 10) + [row("a", None, state="failed")] * 10

    assert found(rows) == "failed"


def test_times_that_are_not_the_variants_own():
    rows = timed(a=LOW, b=HIGH)

    assert found(rows, instrumented=True, directions={"wall_s": "lower"}) == "instrumented"
    assert found(rows, axes_without_effect=["tool"]) == "axis without effect"
    assert found(given(scored("x", a=LOW, b=HIGH), "b", wall_s=2.0), emulated=True) == "better"


@pytest.mark.parametrize(("new", "old"), [({"p99": 9}, {"p99": 1}), ("9.5", "1.5"), (False, True)])
def test_a_gate_does_not_pass_over_values_that_it_cannot_read(new, old):
    rows = given(blocks(noisy(1)), "old", metrics={"latency": old})
    changed = given(rows, "new", metrics={"latency": new})

    assert found(changed, **auto(gate=True)) == "unread values"
    assert gate(changed, **auto(gate=True, ignored=("latency",))) == "pass"
    assert gate(given(rows, "new", metrics={"latency": old})) == "pass"


def test_a_solver_that_disagrees_leads_no_table_of_solved_instances():
    data = timed_solvers()
    rows = [replace(r, exit_code=20 if r.params["tool"] == "kissat" else 10) for r in data.rows]

    assert report_of(rows, timeout_of=data.timeout_of)["solved"]
    assert not report_of(rows, timeout_of=data.timeout_of, agreed=["exit_code"])["solved"]


def test_par2_takes_only_the_repetitions_in_which_all_solvers_took_turns():
    def trials(tool, launch, repetitions, time):
        ends = {"easy": {}, "hard": {"state": "failed", "reason": TIMEOUT}}
        return [
            row(tool, time, where={"instance": name}, launch=launch, repetition=n, **end)
            for name, end in ends.items()
            for n in repetitions
        ]

    first, late = trials("old", "1", [1, 2, 3], 10), trials("new", "2", [1, 2, 3], 20)
    both = [*trials("old", "2", [4], 20), *trials("new", "2", [4], 20)]

    solved = report_of([*first, *late, *both], timeout_of=lambda _: 60)["solved"]
    assert [each["par2_s"] for each in solved] == [70, 70]
    assert not report_of([*first, *late], timeout_of=lambda _: 60)["solved"]
