import math
import statistics
from dataclasses import replace
from random import Random

import pytest

from benchmarks.lifetimes import at_rate, read_lifetimes
from dispatcher.errors import UsageError
from dispatcher.planning.planner import plan
from dispatcher.simulation.scenario import Stockout
from dispatcher.simulation.world import World
from tests.support.fleet_contract import FleetContract
from tests.support.worlds import OTHER_ZONE, SPOT, scenario


class TestSimulatedFleet(FleetContract):
    @pytest.fixture
    def fleet(self, monkeypatch):
        monkeypatch.setattr(World, "start_dispatcher", lambda world: None)
        self.world = World(scenario(delete_s=10.0))
        return self.world.fleet

    def settle(self, fleet, condition):
        assert self.world.clock.run_until(condition, self.world.now + 60)


def test_a_vm_is_billed_by_the_second_and_for_a_minute_at_least():
    assert World(scenario(1.0)).run().vm_seconds == 60
    run = World(scenario(3600.0, delete_s=7.0, overhead_per_hour=0.5)).run()
    assert run.finish_s == pytest.approx(3605, abs=1)
    assert run.vm_seconds == run.finish_s + 7
    assert run.cost_usd == pytest.approx(1.5 * run.vm_seconds / 3600)


def test_the_trace_follows_the_fleet():
    trace = World(scenario(600.0, trials=3)).run().trace
    assert [(moment.vms, moment.busy_slots) for moment in trace[:3]] == [(0, 0), (3, 0), (3, 3)]
    assert trace[-1].vms == 0


@pytest.mark.parametrize("seed", range(3))
def test_skipping_idle_time_changes_little_but_the_number_of_ticks(seed):
    uneven = scenario(
        matrix={"variant": ("x",), "file": tuple("abcdefgh")},
        trials=2,
        max_instances=4,
        pools=[replace(SPOT, slots=2), replace(OTHER_ZONE, slots=2)],
        duration_s=lambda params, _: Random(f"{seed}{params}").uniform(100, 1000),
        boot_s=90.0,
        lifetime_s=at_rate(1.0),
        stockouts=[Stockout(SPOT.zone, 0, 100)],
    )

    def run(skip_idle):
        plans = []
        world = World(
            replace(uneven, skip_idle=skip_idle), seed, lambda s: plans.append(s) or plan(s)
        )
        return world.run(), len(plans)

    (skipped, few), (whole, many) = run(True), run(False)
    assert skipped.finish_s == pytest.approx(whole.finish_s, rel=0.01)
    assert skipped.cost_usd == pytest.approx(whole.cost_usd, rel=0.01)
    assert skipped.status.lost_attempts == whole.status.lost_attempts
    assert few < many / 2


def test_a_trial_that_ends_just_as_a_skip_does_is_not_taken_for_silence():
    ticks = []
    world = World(scenario(86400.0), planner=lambda s: ticks.append(world.now) or plan(s))
    started_s = next(moment.at_s for moment in world.run(20_000).trace if moment.busy_slots)
    for shift_s in (0, 1):  # the trace shows a start up to a tick late
        assert World(scenario(ticks[-1] - started_s + shift_s)).run().status.lost_attempts == 0


def test_a_hint_that_is_far_too_short_leaves_no_trial_behind_another():
    pools = [replace(SPOT, slots=4)]
    run = World(scenario(1200.0, trials=40, expected_duration=0.01, pools=pools)).run()
    assert run.finish_s < 2 * 1200


def test_a_planner_is_woken_when_it_asks_to_be():
    times = []
    world = World(scenario(86400.0), planner=lambda s: times.append(world.now) or plan(s))
    world.wake_at(54321)
    world.run()
    assert 54321 in times


def test_a_run_that_meets_the_limit_has_no_finish_time():
    run = World(scenario(7200.0)).run(limit_s=3600)
    assert (run.finish_s, run.vm_seconds) == (None, 3600)


def test_lifetimes_from_a_file_allow_for_vms_that_their_owner_stopped(tmp_path):
    random, file = Random(0), tmp_path / "lifetimes.csv"
    lives = [(at_rate(1.0)(random), random.uniform(0, 7200)) for _ in range(2000)]
    lines = [f"{min(life, stop)},{int(life < stop)}" for life, stop in lives]
    file.write_text("\n".join(["lifetime_s,preempted", *lines]))
    draw = read_lifetimes(file)
    assert statistics.mean(draw(random) for _ in range(5000)) == pytest.approx(3600, rel=0.1)


def test_the_cap_on_legacy_vms_is_no_preemption(tmp_path):
    (file := tmp_path / "lifetimes.csv").write_text("lifetime_s\n86400\n")
    assert read_lifetimes(file)(Random(0)) == math.inf


@pytest.mark.parametrize("text", ["", "age\n1\n", "lifetime_s\nlong\n", "lifetime_s\n-1\n"])
def test_a_bad_file_of_lifetimes_is_named(tmp_path, text):
    (file := tmp_path / "lifetimes.csv").write_text(text)
    with pytest.raises(UsageError, match=r"(?s)lifetimes\.csv: .* -> give a CSV"):
        read_lifetimes(file)
