"""Which functions are named, in made-up profiles."""

from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.explain import simulated
from dispatcher.analysis.profiles.explanations import Pair, explanation_of
from dispatcher.analysis.profiles.subjects import Subject, Timing, timing_of
from dispatcher.reporting.page.flame_graph import frames_of
from dispatcher.reporting.text.explanations import finding, method
from dispatcher.statistics.sign_flips import intervals
from measurer.shared.results import Row
from measurer.shared.stored.profiles import Profile

SUBJECT = Subject(
    cells=({"v": "a"}, {"v": "b"}),
    variant="b",
    baseline="a",
    where={},
    metric="wall_s",
    benchmark=None,
    ratio=1.5,
    differs=True,
)


def explained(before, after, change_s=None, profiler="perf", **timed):
    old, new = (
        Profile(profiler=profiler, stacks=[(tuple(s.split(";")), t) for s, t in side.items()])
        for side in (before, after)
    )
    timing = Timing(baseline_s=2, variant_s=3, change_s=change_s, has_layouts=False, **timed)
    return explanation_of(SUBJECT, timing, [Pair(old, new)] * 12)


def test_the_intervals_of_many_skewed_functions_hold_together():
    random = np.random.default_rng(1)
    tables = (np.subtract(*random.lognormal(size=(2, 12, 40))) for _ in range(120))

    misses = sum(any(low > 0 or high < 0 for _, low, high in intervals(t)) for t in tables)

    assert misses <= 3  # of 0.75 that are expected


def test_functions_that_move_together_do_not_widen_each_others_intervals():
    column = np.random.default_rng(1).normal(size=(18, 1))

    assert intervals(np.tile(column, 30))[0] == pytest.approx(intervals(column)[0])


@pytest.mark.parametrize("noise", ["steady", "layouts"])
def test_one_slowed_function_of_fifty_is_named_first(noise):
    found = simulated(Random(1), 7, noise)

    assert found.named[0].name == "f7" and found.is_settled


def test_only_the_function_that_changed_is_named_though_all_shares_did():
    found = explained({"main;a": 1, "main;b": 1}, {"main;a": 2, "main;b": 1}, change_s=1.25)

    assert [(f.name, f.verdict) for f in found.functions] == [("a", "slower"), ("b", "unclear")]
    assert (found.functions[0].change_s, found.explained_share) == pytest.approx((1, 0.8))


@pytest.mark.parametrize(("rest_s", "warns"), [(0.5, True), (1, False)])
def test_a_command_that_loops_for_a_fixed_time_is_not_called_explained(rest_s, warns):
    found = explained({"a": 1, "rest": 1}, {"a": 1.51, "rest": rest_s})

    said = finding(replace(found, subject=replace(SUBJECT, metric="took_s")))

    assert ("fixed time" in said, "explain" in said) == (warns, not warns)


def test_a_wait_is_blamed_on_no_function():
    found = explained({}, {}, change_s=1)

    assert found.is_settled and found.explained_share == 0 and frames_of(found) == []
    assert finding(found).startswith("No function stands out")


def test_instructions_are_scaled_to_time_and_a_few_more_do_not_count():
    found = explained({"a": 1e6, "b": 1e6}, {"a": 2e6, "b": 1e6 + 30}, profiler="callgrind")

    assert [(f.name, f.change_s) for f in found.named] == [("a", pytest.approx(1))]


@pytest.mark.parametrize(("cpu_s", "change_s"), [(2, 1), (8, 1.5)])
def test_py_spys_own_turns_on_the_core_are_no_functions_time(cpu_s, change_s):
    found = explained({"a": 3}, {"a": 4.5}, profiler="py-spy", baseline_cpu_s=cpu_s)

    assert found.named[0].change_s == pytest.approx(change_s)


def test_the_bound_on_all_changes_covers_functions_too_small_to_list():
    found = explained({"a": 1}, {"a": 1, "new": 0.004})

    assert finding(found).endswith("None has changed by more than 4.00\xa0ms.")


def test_a_python_function_may_move_but_namesakes_stay_apart():
    before = {"lex (a.py)": 1, "run (a.py)": 1, "run (b.py)": 1}
    after = {"lex (c.py)": 1, "run (a.py)": 1, "run (b.py)": 2}

    assert [f.name for f in explained(before, after, profiler="py-spy").named] == ["run (b.py)"]


def test_the_flame_graph_shows_functions_that_came_and_went():
    found = explained({"main;gone": 1, "main;same": 1}, {"main;new": 2, "main;same": 1})

    frames = {
        f.name: (f.depth, round(f.left, 3), round(f.width, 3), f.tone) for f in frames_of(found)
    }

    assert frames == {
        "all": (0, 0, 1, ""),
        "main": (1, 0, 1, ""),
        "gone": (2, 0, 0.25, "faster"),
        "new": (2, 0.25, 0.5, "slower"),
        "same": (2, 0.75, 0.25, ""),
    }


def test_time_that_went_to_other_programs_is_no_part_of_the_change():
    busy = Row(trial="t", params={"v": "a"}, repetition=1, state="done", wall_s=4, cpu_wait_s=3)

    assert timing_of(SUBJECT, [busy]).change_s == 0.5


def test_the_median_round_of_pytest_has_no_waits_to_take_out():
    timed = {"wall_s": 4, "cpu_wait_s": 2, "metrics": {"t ns/op": 2e4}}
    busy = Row(trial="t", params={"v": "a"}, repetition=1, state="done", **timed)
    subject = replace(SUBJECT, metric="t ns/op", benchmark="t")

    pytests, gos = (timing_of(replace(subject, suite=kind), [busy]) for kind in ("pytest", "go"))

    assert (pytests.change_s, pytests.waited_share) == pytest.approx((1e-5, 0))
    assert (gos.change_s, gos.waited_share) == pytest.approx((5e-6, 0.5))


@pytest.mark.parametrize(("share", "is_said"), [(0.5, True), (0.01, False)])
def test_a_whole_change_that_is_less_than_the_reports_says_why(share, is_said):
    found = explained({"a": 1}, {"a": 2}, change_s=1, waited_share=share)

    assert ("waited for a core" in method(found)) == is_said


@pytest.mark.parametrize(("after", "whole_s"), [(3, 0.5), (1, -0.5)])
def test_a_change_of_twice_the_whole_is_not_called_all_of_it(after, whole_s):
    twice, about = (explained({"a": 2}, {"a": after}, change_s=whole_s * n) for n in (1, 1.9))

    assert finding(twice).startswith("That is more than the whole change")
    assert "explains 100%" in finding(about)


def test_a_faster_function_explains_nothing_of_a_slowdown():
    found = explained({"a": 2}, {"a": 1}, change_s=1)

    assert found.explained_share == 0 and finding(found).startswith("That does not explain")
