"""A `suite` on the simulated fleet, from its builds to its report."""

import dataclasses
from collections import Counter
from random import Random
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.result import analyse
from dispatcher.config import Experiment
from dispatcher.planning.pools import Pool
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.run.replay import plan_replay
from dispatcher.series.fitness import can_be_baseline
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World
from dispatcher.statistics.metric_keys import is_chosen
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import write_manifest
from measurer.shared.messages import Abandoned
from measurer.shared.tasks import BuildTask, TrialTask
from tests.loop.driver import Driver

GATE = {
    "experiment": "e",
    "matrix": {"revision": ["old", "new"]},
    "compare": "revision",
    "baseline": "old",
    "build": [{"command": "make", "per": ["revision"]}],
    "suite": "go",
    "harness": "go",
    "trials": "auto",
    "max_trials": 60,
    "threshold": 0.05,
    "gate": True,
    "local_experiment": False,
    "max_instances": 1,
}
STEADY = {"a": 1.0, "b": 1.0, "c": 1.0}


class Run:
    """A suite maps each name to a time, to `noisy`, or to `error` or `skipped`."""

    def __init__(self, old=STEADY, new=STEADY, *, seconds=0.1, store=None, fails=None, **keys):
        self.tasks, random = {}, Random(1)
        suites = {"old": old, "new": new, "newer": old}

        def run_benchmark(task, name):
            self.tasks[task.id] = task
            value = suites[task.params["revision"]][name]
            if value in ("error", "skipped"):
                return {f"{name} {value}": "why"}, seconds
            noise = random.lognormvariate(0, 0.25 if value == "noisy" else 0.005)
            return {f"{name} ns/op": 100 * noise * (1 if value == "noisy" else value)}, seconds

        scenario = Scenario(
            experiment=msgspec.convert(GATE | keys, Experiment),
            pools=[Pool("zone", "machine", "main", 2, 1.0)],
            duration_s=lambda *_: 0.1,
            benchmarks=lambda params: list(suites[params["revision"]]),
            run_benchmark=run_benchmark,
            fails=fails or (lambda task: False),
            boot_s=2.0,
        )
        self.world = world = World(scenario)
        world.store = store or world.store
        self.result = world.run()
        assert self.result.status.state == "finished"
        self.rows = [result.row for result in read_results(world.store)]
        self.analysis = analyse(load_run_data(world.manifest, world.store, "finished"))
        self.tests = {test.metric: test for test in self.analysis.comparisons}

    @property
    def gate(self):
        assert self.analysis.gate == self.result.status.comparisons.gate
        return self.analysis.gate

    @property
    def text(self):
        return " ".join(verdict_lines(self.analysis, 6))

    def runs(self, revision="new"):
        own = (row for row in self.rows if row.params["revision"] == revision)
        return Counter(name.rpartition(" ")[0] for row in own for name in row.metrics)


def test_only_the_open_benchmark_runs_again_and_each_has_its_own_pairs():
    suite = STEADY | {"noisy": "noisy"}
    run = Run(suite, suite)
    assert {name: test.pairs for name, test in run.tests.items()} == {
        **{f"{name} ns/op": 30 for name in STEADY},
        "noisy ns/op": 60,
    }
    assert run.runs()["noisy"] == 60
    assert max(run.runs()[name] for name in STEADY) < 40
    assert run.gate == "undecided"
    assert CautionKind.MISSING_VALUES not in run.analysis.cautions
    assert {each.decision.comparisons for each in run.analysis.data.decisions} == {4}


def test_the_mean_is_over_whole_repetitions_and_every_view_takes_the_run():
    run = Run(STEADY | {"s": "skipped"}, {"a": 1.02, "b": 1.02, "c": 1.02, "s": "skipped"})
    ((mean,),) = run.analysis.means.values()
    assert (mean.combinations, mean.ratio) == (3, pytest.approx(1.02, abs=0.003))
    assert analysis_json(run.analysis)["gate"] == "pass"
    assert "a ns/op" in render_html(run.analysis.data)


@pytest.mark.parametrize(
    ("old", "new", "gate", "caution"),
    [
        (1.0, 1.2, "fail", None),
        (1.0, "error", "fail", CautionKind.BENCHMARK_ERRORS),
        (None, "error", "undecided", CautionKind.BENCHMARK_ERRORS),
        (1.0, "skipped", "undecided", CautionKind.SKIPPED_BENCHMARKS),
        (1.0, None, "undecided", CautionKind.ONE_SIDED_BENCHMARKS),
        (None, 1.0, "pass", CautionKind.ONE_SIDED_BENCHMARKS),
        ("error", 1.0, "pass", CautionKind.BENCHMARK_ERRORS),
        ("skipped", 1.0, "pass", CautionKind.SKIPPED_BENCHMARKS),
        ("error", "error", "pass", CautionKind.BENCHMARK_ERRORS),
        ("skipped", "skipped", "pass", CautionKind.SKIPPED_BENCHMARKS),
    ],
)
def test_a_benchmark_without_numbers_is_named_and_gated_as_the_manual_says(old, new, gate, caution):
    run = Run(*({"a": 1.0} | ({"x": own} if own else {}) for own in (old, new)))
    assert (run.gate, run.tests["a ns/op"].gate) == (gate, "pass")
    if gate == "pass":
        assert [name for name, test in run.tests.items() if test.gate] == ["a ns/op"]
        assert "by 5% or more on a ns/op." in run.text
    assert caution is None or caution in run.analysis.cautions
    if None in (old, new):
        assert run.analysis.facts.omissions.one_sided_benchmarks() == {
            "x": {"old" if new else "new"}
        }
        assert {task.benchmarks for task in run.tasks.values()} == {("a",), ("x",)}


@pytest.mark.parametrize(("old", "new"), [("skipped", "skipped"), ("error", 1.0)])
def test_a_suite_with_nothing_to_judge_does_not_pass(old, new):
    run = Run({"a": old}, {"a": new})
    assert run.gate == "undecided" and run.text.endswith("No benchmark could be compared.")


def test_nothing_passes_against_a_baseline_that_could_not_be_built():
    run = Run(fails=lambda task: isinstance(task, BuildTask) and task.params["revision"] == "old")
    assert run.gate == "undecided"
    assert {(t.gate, t.why_undecided) for t in run.tests.values()} == {
        ("undecided", "baseline fails")
    }
    assert "passe" not in run.text


def test_metrics_takes_the_name_that_tables_show():
    old = {"BenchmarkA (example.com/m)": 1.0, "t/test_x.py::test_b[1]": 1.0}
    new = dict.fromkeys(old, 1.2)
    metrics = {"BenchmarkA ns/op": {"better": "lower", "threshold": 0.5}, "test_b* ns/op": "lower"}
    run = Run(old, new, metrics=metrics)
    assert [run.tests[f"{name} ns/op"].gate for name in old] == ["pass", "fail"]
    assert not {CautionKind.UNMATCHED_METRICS, CautionKind.MISSING_VALUES} & {
        *run.analysis.cautions
    }


def test_a_key_of_metrics_may_match_only_some_benchmarks_but_not_none():
    assert Run(new=STEADY | {"b": 2.0}, metrics={"a *": "lower"}).gate == "pass"
    misspelt = Run(metrics={"a *": "lower", "z *": "lower"})
    assert misspelt.gate == "undecided"
    assert "The gate is undecided on z *" in misspelt.text


def test_a_failed_build_costs_the_pairs_of_one_benchmark():
    run = Run(fails=lambda task: isinstance(task, BuildTask) and task.params["revision"] == "new")
    assert (run.gate, list(run.runs("old"))) == ("fail", ["a"])


def test_only_narrows_the_list_and_says_so_if_nothing_is_left():
    suite = {"Parse/64 (lexer)": 1.0, "Print (lexer)": 1.0, "t.py::test[1]": 1.0}
    assert sorted(Run(suite, suite, only=["Parse/??", "test[1]"]).runs()) == [*suite][::2]
    run = Run(suite, suite, only=["Prase*"])
    assert run.gate == "undecided"
    assert "`only` matches none of its 3 benchmarks, such as Parse/64" in run.rows[0].reason


@pytest.mark.parametrize(
    ("glob", "chosen"),
    [
        ("BenchmarkA", [0, 1]),
        ("BenchmarkA/64", [1]),
        ("BenchmarkA (m)", [0]),
        ("test_a", [3]),
        ("t/test_x.py", [3, 4]),
        ("test_x.py::test_ab", [4]),
    ],
)
def test_a_name_in_only_chooses_its_parts_and_no_longer_name(glob, chosen):
    names = [f"Benchmark{each} (example.com/m)" for each in ("A", "A/64", "AB")]
    names += ["t/test_x.py::test_a[1]", "t/test_x.py::test_ab"]
    assert [at for at, name in enumerate(names) if is_chosen(name, [glob])] == chosen


def test_a_glob_of_only_must_match_in_some_revision():
    assert Run(new=STEADY | {"d": 1.0}, only=["a", "d"]).gate == "pass"
    misspelt = Run(only=["a", "z*"])
    assert misspelt.gate == "undecided"
    assert "The gate is undecided on z*" in misspelt.text
    fixed = Run(only=["a", "z*"], trials=2, gate=False, max_trials=None, threshold=None)
    assert CautionKind.UNMATCHED_BENCHMARKS in fixed.analysis.cautions


def test_after_a_trial_has_failed_its_benchmarks_run_apart():
    run = Run(fails=lambda task: isinstance(task, TrialTask) and "b" in task.benchmarks)
    assert [run.tests[f"{name} ns/op"].gate for name in "abc"] == ["pass", "undecided", "pass"]
    assert run.tests["b ns/op"].why_undecided == "both fail"


def test_groups_keep_the_start_up_small_and_the_timeout_is_for_each_benchmark():
    suite = dict.fromkeys(map(str, range(12)), 1.0)
    short = Run(suite, suite, timeout=3.0, max_trials=12, gate=False).tasks.values()
    assert 5 <= Counter(len(task.benchmarks) for task in short).most_common()[0][0] <= 6
    assert all(task.settings.timeout_s == 3 * len(task.benchmarks) for task in short)


def test_the_fleet_grows_for_the_open_benchmarks():
    suite = dict.fromkeys(map(str, range(10)), 1.0)
    run = Run(suite, suite, seconds=5.0, max_instances=30, max_trials=12, gate=False)
    assert max(moment.busy_slots for moment in run.result.trace) == 60


def test_a_fixed_count_runs_the_whole_list_in_each_trial():
    keys = {"trials": 3, "gate": False, "max_trials": None, "threshold": None}
    run = Run(new=STEADY | {"d": 1.0}, only=["a", "d"], **keys)
    assert (len(run.rows), run.runs("old"), run.runs()) == (6, {"a": 3}, {"a": 3, "d": 3})


def test_a_later_launch_goes_on_only_where_it_has_to():
    suite = {"a": 1.0, "noisy": "noisy"}
    first = Run(suite, suite, max_trials=40)
    more = Run(suite, suite, max_trials=50, store=first.world.store)
    assert [task.benchmarks for task in more.tasks.values()] == [("noisy",)] * 20

    matrix = {"revision": ["old", "new", "newer"]}
    grown = Run(suite, suite, max_trials=50, store=first.world.store, matrix=matrix)
    assert {task.params["revision"] for task in grown.tasks.values()} == {"old", "newer"}
    pairs = {(test.a, test.metric): test.pairs for test in grown.analysis.comparisons}
    assert pairs == {
        (v, m): n for v in ("new", "newer") for m, n in (("a ns/op", 30), ("noisy ns/op", 50))
    }


def test_a_further_benchmark_of_the_same_name_withholds_the_verdict():
    run = Run({"a": 1.0}, {"a": 0.5, "a #2": 1.0})
    assert (run.gate, run.tests["a ns/op"].why_withheld) == ("undecided", CautionKind.NAMESAKES)


def test_a_series_keeps_its_baseline_if_one_benchmark_of_the_candidate_always_errs():
    def can_move(new):
        run = Run(new=new, seconds=5.0, gate=False, max_trials=20)
        rows = [
            replace(row, params={"revision": row.params["revision"].replace("old", "last-run")})
            for row in run.rows
        ]
        data = dataclasses.replace(run.analysis.data, rows=rows)
        return can_be_baseline(dataclasses.replace(run.analysis, data=data), "new")

    assert (can_move(STEADY), can_move(STEADY | {"b": "error"})) == (True, False)


def test_a_replay_runs_only_the_group_of_its_trial():
    run = Run()
    write_manifest(run.world.store, run.world.manifest)
    entry = SimpleNamespace(name="e", open=lambda: run.world.store)
    for row in (run.rows[0], run.rows[-1]):
        task = plan_replay(entry, row.trial, print, shell=False).task
        assert task.benchmarks == row.benchmarks
    assert len(run.rows[0].benchmarks) == 1


@pytest.mark.parametrize(("asked", "b"), [("b", "b"), ("BenchmarkB", "BenchmarkB (x.com/m)")])
def test_a_step_of_a_bisection_runs_only_the_benchmark_that_it_is_about(asked, b):
    steps = [
        {"kind": "confirm", "max_blocks": 9},
        {"kind": "halve", "metric": f"{asked} ns/op", "max_blocks": 9},
    ]
    cells = [{"revision": r, "BISECT_STEP": step} for step in "12" for r in ("old", "new")]
    keys = GATE | {"matrix": {}, "include": cells, "bisect_steps": steps, "gate": False}
    driver = Driver(**keys)
    for build in (driver.take(), driver.take()):
        driver.run(build, benchmarks=dict.fromkeys(("a", b, "c"), ""))
    trials = (t for b in iter(driver.take, None) for t in driver.work.tasks.describe(b).trials)
    asked = {(trial.params["BISECT_STEP"], trial.benchmarks) for trial in trials}
    assert asked == {("1", ("a", b, "c")), ("2", (b,))}


def test_a_group_outlives_its_dispatcher_while_a_damaged_build_is_made_again():
    listed = {"benchmarks": dict.fromkeys("ab", ""), "startup_s": 1.0}
    driver = Driver(**GATE, expected_duration=0.1)
    builds = driver.take(), driver.take()
    for build in builds:
        driver.run(build, archive=build, **listed)
    group = driver.take()
    assert driver.start(group)
    driver.send(Abandoned, group, cause="stopped", damaged_build=builds[0])
    driver.work.ledger.commit()

    successor = Driver(driver.store, **GATE, expected_duration=0.1)
    assert (list(iter(successor.take, None)), successor.work.is_complete) == ([builds[0]], False)
    successor.run(builds[0], archive="again", **listed)
    blocks = list(iter(successor.take, None))
    assert [block for block in blocks if block.split("-")[2] == "1"] == [group]
