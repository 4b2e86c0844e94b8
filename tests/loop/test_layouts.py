"""Layouts on the simulated fleet, from the builds to the report."""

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
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.run.replay import plan_replay
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import write_manifest
from dispatcher.store.recipe import steps_with_layouts

GATE = {
    "experiment": "e",
    "matrix": {"code": ["old", "new"]},
    "compare": "code",
    "baseline": "old",
    "build": [{"command": "fetch"}, {"command": "make", "per": ["code"]}],
    "trials": "auto",
    "max_trials": 100,
    "threshold": 0.05,
    "gate": True,
    "local_experiment": False,
    "max_instances": 1,
}
FIXED = {"trials": 12, "max_trials": None, "threshold": None, "gate": False}
LINKED, STRIPPED, SCRIPT = {"relinked": ("app",)}, {"as_built": ("app",)}, {}


class Run:
    """Half of all layouts are `slow` times slower, and the new code was built in one of those."""

    def __init__(self, programs=(), *, slow=1.3, work=1.0, link_s=0.01, store=None, **keys):
        self.tasks, random, programs = {}, Random(1), dict(programs)

        def slowness(task):
            self.tasks[task.id], is_new = task, task.params["code"] == "new"
            is_slow = task.layout_seed % 2 if task.layout else is_new
            return slow**is_slow * work**is_new * random.lognormvariate(0, 0.005)

        def run_benchmark(task, name):
            return {
                f"{name} ns/op": slowness(task) if name == "moved" else random.gauss(9, 0.01)
            }, 1

        scenario = Scenario(
            experiment=msgspec.convert(GATE | keys, Experiment),
            pools=[Pool("zone", "machine", "main", 2, 1.0)],
            duration_s=lambda *_: 0.2,
            with_programs=lambda params, built: replace(
                built, link_s=link_s, **programs.get(" ".join(params.values()), LINKED)
            ),
            slowness=slowness,
            benchmarks=lambda _: ["moved", "steady"] if "suite" in keys else [],
            run_benchmark=run_benchmark,
            boot_s=2.0,
        )
        self.world = world = World(scenario)
        world.store = store or world.store
        self.status = world.run().status
        assert self.status.state == "finished"
        self.rows = [result.row for result in read_results(world.store)]

    @property
    def analysis(self):
        found = analyse(load_run_data(self.world.manifest, self.world.store, "finished"))
        assert found.gate == (self.status.comparisons and self.status.comparisons.gate)
        return found

    def layouts(self, code):
        return Counter(row.layout for row in self.rows if row.params["code"] == code)


@pytest.mark.parametrize(
    ("keys", "steps"),
    [
        ({}, (1,)),
        (FIXED, (1,)),
        ({"layouts": "as-built"}, ()),
        ({"build": [{"command": "make"}]}, ()),
        ({"instrument": "callgrind"}, ()),
        ({"metrics": {"wall_s": "ignore"}}, ()),
        ({"metrics": {"wall_s": "ignore", "cpu_s": "lower"}}, (1,)),
        ({"max_total_time": 60}, ()),
    ],
)
def test_layouts_vary_where_variants_have_their_own_builds_and_a_time_is_compared(keys, steps):
    assert steps_with_layouts(msgspec.convert(GATE | keys, Experiment)) == steps


def test_an_unlucky_binary_fails_only_as_built_and_the_report_shows_the_spread():
    as_built = Run(layouts="as-built")
    (test,) = as_built.analysis.comparisons
    assert (test.gate, test.layouts, test.cautions) == ("fail", 1, ())
    assert as_built.layouts("new").keys() == {None}

    run = Run()
    analysis = run.analysis
    (test,) = analysis_json(analysis)["comparisons"]
    assert test["gate"] == "pass" and 12 < test["layouts"] <= len(run.layouts("new"))
    least, most = test["layout_spread"]
    assert 0.05 < least < most < 0.2
    assert f"in {test['layouts']} layouts" in " ".join(verdict_lines(analysis))
    for view in (render_html(analysis.data), render_markdown(analysis)):
        assert "How far layout alone moves each benchmark" in view
    seeds = {(task.params["code"], task.layout): task.layout_seed for task in run.tasks.values()}
    assert len(set(seeds.values())) == len(seeds)

    assert Run(work=1.1).analysis.gate == "fail"


def test_a_slow_link_serves_several_pairs_also_after_a_restart_and_in_a_replay():
    first = Run(link_s=0.8, threshold=0.0001, max_trials=10)
    more = Run(link_s=0.8, threshold=0.0001, max_trials=14, store=first.world.store)
    (test,) = more.analysis.comparisons
    served = [pairs for layout, pairs in sorted(more.layouts("new").items()) if layout > 10]
    assert len(set(served)) == 1 and served[0] in (4, 5)
    assert test.layouts == 8 + len(served) and test.pairs == 10 + sum(served)

    write_manifest(more.world.store, more.world.manifest)
    entry = SimpleNamespace(name="e", open=lambda: more.world.store)
    for trial, ran in (*list(first.tasks.items())[6::5], more.tasks.popitem()):
        task = plan_replay(entry, trial, print, shell=False).task
        assert (task.layout, task.layout_seed) == (ran.layout, ran.layout_seed)


@pytest.mark.parametrize("new", [STRIPPED, {"relinked": ("tool",), "as_built": ("app",)}])
def test_if_one_side_cannot_be_linked_again_both_run_as_built_and_the_gate_says_so(new):
    run = Run({"new": new})
    assert {row.layout for row in run.rows} == {None}
    analysis = run.analysis
    assert analysis.comparisons[0].cautions == (CautionKind.ONE_BINARY,)
    assert "rests on one binary" in verdict_lines(analysis)[0]
    assert "because app could not be linked again" in analysis_json(analysis)["caveats"][0]["text"]


def test_a_build_with_no_native_program_has_no_layouts_and_no_caution():
    run = Run({"old": SCRIPT, "new": SCRIPT})
    assert {row.layout for row in run.rows} == {None}
    assert not run.analysis.cautions

    run = Run({"old": SCRIPT}, slow=1.0)
    assert run.layouts("old").keys() == {None} and None not in run.layouts("new")
    (test,) = run.analysis.comparisons
    assert (test.gate, test.layouts, test.cautions) == ("pass", 24, ())


def test_a_variant_that_is_added_later_changes_no_method():
    first = Run(slow=1.0, max_trials=12, threshold=0.0001)
    matrix = {"code": ["old", "new", "late"]}
    keys = {"slow": 1.0, "max_trials": 30, "matrix": matrix, "store": first.world.store}
    grown = Run({"late": STRIPPED}, **keys)
    assert None not in grown.layouts("old") + grown.layouts("new")
    new, late = grown.analysis.comparisons
    assert (new.gate, late.gate, late.why_withheld) == ("pass", "undecided", "mixed layouts")


def test_with_a_fixed_trials_each_trial_has_a_layout_of_its_own():
    run = Run(link_s=60.0, **FIXED)
    assert run.layouts("old") == run.layouts("new") == dict.fromkeys(range(1, 13), 1)
    (test,) = run.analysis.comparisons
    assert (test.verdict, test.layouts, test.layout_spread[0]) == ("no difference found", 12, 0)


def test_in_a_suite_only_the_sensitive_benchmark_takes_more_layouts():
    moved, steady = Run(suite="go", harness="go").analysis.comparisons
    assert moved.gate == steady.gate == "pass"
    assert steady.layouts == 24 < moved.layouts
    assert steady.layout_spread[1] < 0.01 < moved.layout_spread[0]


def test_combinations_that_share_a_build_do_not_share_their_layouts():
    run = Run(matrix={"code": ["old", "new"], "script": ["a", "b"]}, **FIXED)
    assert len({task.layout_seed for task in run.tasks.values()}) == 4 * 12


def test_each_step_of_a_bisection_has_fresh_layouts():
    steps = [{"kind": "size", "metric": "wall_s", "threshold": 0.05, "max_blocks": 30}] * 2
    cells = [{"code": code, "BISECT_STEP": step} for step in "12" for code in ("old", "new")]
    run = Run(matrix={}, include=cells, bisect_steps=steps, gate=False, max_trials=30)
    seeds = {(*task.params.values(), task.layout): task.layout_seed for task in run.tasks.values()}
    assert len(set(seeds.values())) == len(seeds) > 4 * 30


def test_in_a_suite_a_layout_serves_more_pairs_once_fewer_benchmarks_share_its_link():
    run = Run(suite="go", harness="go", link_s=5.0, max_trials=40)
    rows = [r for r in run.rows if r.params["code"] == "new" and "moved" in r.benchmarks]
    served = [pairs for _, pairs in sorted(Counter(row.layout for row in rows).items())]
    assert (served[9], served[-2]) == (3, 5)


def test_programs_vary_although_the_last_step_does_not_see_them():
    run = Run(
        {"old": SCRIPT, "new": SCRIPT},
        matrix={"code": ["old", "new"], "compiler": ["gcc"]},
        build=[{"command": "make", "per": per} for per in (["code", "compiler"], ["code"])],
        **FIXED,
    )
    assert run.layouts("old") == run.layouts("new") == dict.fromkeys(range(1, 13), 1)
