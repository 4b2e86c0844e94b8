"""Whole simulated runs on several machine types, with every promise checked."""

from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from benchmarks.lifetimes import at_rate
from dispatcher.config import Experiment
from dispatcher.fleets.pace import CLOUD_PACE
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.planning.planner import plan
from dispatcher.planning.pools import Lanes, Pool
from dispatcher.planning.sharing import TURN, share_equally
from dispatcher.planning.views import Demand, Drain, PoolView
from dispatcher.simulation.forecast import forecast
from dispatcher.simulation.scenario import Stockout
from dispatcher.simulation.world import World
from dispatcher.store.status import read_status
from tests.faults.world import FaultyWorld
from tests.planning.views import launched, named, run, vm, waiting
from tests.support.worlds import scenario

A, B, ARM = "n2d-standard-4", "c3-standard-4", "t2a-standard-2"
PRICES = {A: 1.0, B: 1.2, ARM: 1.5}
AXIS = {
    "matrix": {"machine": [A, B, ARM]},
    "settings": {"machine": {name: {"runner_machine_type": [name]} for name in PRICES}},
}
LIST = {"runner_machine_type": [B, A], "matrix": {"variant": ["old", "new"]}}


def world_of(trial_s=10.0, kind=FaultyWorld, **settings):
    plain = scenario(trial_s, **settings)
    pools = [
        Pool("region-a", name, machines.main, 2, PRICES[name])
        for machines in Lanes(plain.experiment).machines
        for name in machines.types
    ]
    return kind(replace(plain, pools=pools))


def rows_of(world):
    assert world.run().status.state == "finished"
    return [result.row for result in world.audit.results.values()]


def spans(rows):
    starts = {name: [r.started_at for r in rows if r.machine_type == name] for name in PRICES}
    return [(min(times), max(times)) for times in starts.values()]


def booted(world):
    return Counter(each.listed.pool.machine_type for each in world.fleet.history)


def test_a_quota_with_room_for_each_type_serves_them_all():
    firsts, _ = zip(*spans(rows_of(world_of(**AXIS, trials=8, quota=3))), strict=True)

    assert max(firsts) - min(firsts) < 2


def test_types_under_comparison_run_at_the_same_time_where_there_is_room():
    world = world_of(**AXIS, trials=20, max_instances=6)
    firsts, lasts = zip(*spans(rows_of(world)), strict=True)

    assert max(firsts) - min(firsts) < 2
    assert max(lasts) - min(lasts) < 2
    assert booted(world) == {A: 2, B: 2, ARM: 2}


@pytest.mark.parametrize("max_instances", [1, 2])
def test_a_short_run_with_too_few_vms_boots_each_type_once(max_instances):
    world = world_of(**AXIS, trials=10, max_instances=max_instances, expected_duration=10)
    rows_of(world)

    assert (booted(world)[A], booted(world)[B]) == (1, 1)
    assert booted(world)[ARM] <= max_instances


def test_in_a_long_run_they_take_turns():
    world = world_of(**AXIS, trials=100, max_instances=2)
    firsts, lasts = zip(*spans(rows_of(world)), strict=True)

    assert max(firsts) < min(lasts) / 3
    vm_seconds, turn_s = 300 * 10.0 / 2, TURN * 10.0
    assert booted(world).total() <= vm_seconds / turn_s + 3


def test_a_type_that_is_out_of_stock_holds_up_no_other():
    world = world_of(**AXIS, trials=4, max_instances=1, stockouts=[Stockout("region-a", 0, 200, A)])
    (first_a, _), (_, last_b), (_, last_arm) = spans(rows_of(world))

    assert max(last_b, last_arm) < 100 < 200 < first_a


@pytest.mark.parametrize(("max_instances", "rounds"), [(20, 1), (1, 6)])
def test_a_wide_trial_waits_behind_a_long_one_only_if_there_is_no_room(max_instances, rounds):
    world = world_of(
        600.0,
        World,
        runner_machine_type=A,
        matrix={"cores": ["1", "2"]},
        settings={"cores": {"2": {"runner_num_cpu_cores": 2}}},
        trials=3,
        max_instances=max_instances,
        expected_duration=600,
    )

    assert world.run().finish_s < 600 * rounds + 60


@pytest.mark.parametrize("scarce", [A, ARM])
@pytest.mark.parametrize("per", [[], ["machine"]])
def test_the_builds_of_a_type_that_is_out_of_stock_hold_up_no_other(scarce, per):
    build = [{"command": "make", "per": per}] * 2
    world = world_of(**AXIS, build=build, stockouts=[Stockout("region-a", 0, 200, scarce)])

    early = {row.machine_type for row in rows_of(world) if row.started_at < 100}
    assert early == PRICES.keys() - {scarce}


def test_types_that_have_vms_wait_for_each_others_builds():
    world = world_of(
        **AXIS,
        build=[{"command": "make", "per": ["machine"]}],
        build_s=lambda params: 100.0 if params["machine"] == ARM else 1.0,
    )

    assert min(row.started_at for row in rows_of(world)) > 100


def test_each_architecture_has_its_builds_and_those_of_x86_keep_their_ids():
    build = [{"command": "make"}]
    world = world_of(**AXIS, build=build, max_instances=1)
    rows_of(world)

    (released,) = Catalog(scenario(build=build).experiment, 0).builds
    assert world.audit.state.built.keys() == {released, f"{released}-arm64"}


def test_a_child_cannot_ask_for_another_type_than_its_parents():
    def children(task):
        return [{"machine": B}] if task.params["machine"] == A else []

    rows = rows_of(world_of(**AXIS, max_instances=1, children=children))

    assert [row.reason for row in rows if row.parent] == [
        f"not run: a child must run on its parent's machine type, {A}"
    ]


def test_under_auto_each_combination_is_decided_on_its_own_type():
    keys = {"matrix": {"variant": ["old", "new"], **AXIS["matrix"]}, "settings": AXIS["settings"]}
    world = world_of(
        **keys,
        trials="auto",
        baseline="old",
        compare="variant",
        max_trials=30,
        threshold=0.02,
        max_instances=2,
        duration_s=lambda params, _: 1.0 + (params["variant"] == "new"),
    )
    rows_of(world)

    assert world.status.comparisons.decided == 3


def test_a_list_takes_the_cheapest_slot_and_prices_each_row():
    rows = rows_of(world_of(36.0, **LIST, trials=4))

    assert {(row.machine_type, row.cost_usd) for row in rows} == {(A, 0.005)}


def test_variants_are_balanced_over_the_types_of_a_list():
    stockouts = [Stockout("region-a", 1, 9999, A)]
    world = world_of(**LIST, trials=40, max_instances=3, stockouts=stockouts)
    world.clock.at(40.0, lambda: world.fleet.preempt(min(world.fleet.vms)))
    counts = Counter((row.machine_type, row.params["variant"]) for row in rows_of(world))

    assert counts[B, "old"] > 5
    assert abs(counts[B, "old"] - counts[B, "new"]) <= 2


def test_a_type_that_is_preempted_too_often_gives_way():
    world = world_of(
        60.0, **LIST, trials=30, max_instances=4, lifetime_s=at_rate(0.1), risks={A: 400}
    )
    rows_of(world)

    assert booted(world)[A] < 12
    assert f"scarcity: {A} is preempted too often, so {B} is used" in world.status.notes


def test_a_quota_of_one_family_leaves_the_others_open():
    world = world_of(**LIST, trials=20, max_instances=4, family_quotas={"n2d": 1})
    rows_of(world)

    assert booted(world) == {A: 1, B: 3}
    assert f"scarcity: {A} has reached a quota, so {B} is used" in world.status.notes


def test_a_slot_is_what_is_priced_and_without_prices_the_order_decides():
    small, large = Pool("a", "small", "main", 2, 1.0), Pool("a", "large", "main", 8, 3.0)
    assert launched(plan(run(waiting(16, 3600.0), pools=(small, large)))) == {large: 2}

    large = replace(large, price_per_hour=None)
    assert launched(plan(run(waiting(16, 3600.0), pools=(small, large)))) == {small: 8}


def test_a_lane_that_may_get_no_vm_costs_the_others_only_one():
    held, other = Pool("a", "held", "m-1", 4), Pool("a", "other", "m-2", 4)
    vms = [vm(f"v{n}", 500.0, pool=held) for n in range(10)]
    both = structs.replace(
        run(vms=vms, cap=10, pools=(held, other)),
        demand={"m-1": waiting(999, 600.0), "m-2": waiting(999, 600.0)},
    )
    assert len(named(plan(both), Drain)) == 1

    refused = (both.pools[0], PoolView(other, open=True, troubled=True))
    assert not named(plan(structs.replace(both, pools=refused)), Drain)


def test_a_vm_of_a_lane_that_the_file_no_longer_has_is_released():
    stray = vm("stray", pool=Pool("zone-a", "type", "m-gone", 4))
    assert named(plan(run(Demand(), [stray])), Drain) == {"stray"}


def test_what_one_lane_does_not_want_goes_to_the_others():
    assert share_equally(10, {"a": 9, "b": 1, "c": 9}) == {"a": 5, "b": 1, "c": 4}
    assert share_equally(2, {"a": 9, "b": 9, "c": 9}) == {"a": 1, "b": 1, "c": 0}


def test_a_file_with_one_kind_of_work_keeps_the_stored_lanes():
    experiment = Experiment(experiment="e", local_experiment=False, on_demand_fallback=0.1)
    assert list(Lanes(experiment)) == ["fallback", "main"]


@pytest.mark.parametrize("max_instances", [1, 2, 7])
def test_the_forecast_of_several_lanes_is_near_the_run(max_instances):
    world = world_of(
        60.0, World, **AXIS, trials=12, max_instances=max_instances, expected_duration=60
    )
    truth, pace = world.scenario, replace(CLOUD_PACE, boot_s=world.scenario.boot_s)
    found, real = forecast(truth.experiment, truth.pools, pace), world.run()

    assert found.peak_vms == max_instances
    assert found.finish_s == pytest.approx(real.finish_s, rel=0.1)
    assert found.cost_usd == pytest.approx(real.cost_usd, rel=0.1)


@pytest.mark.parametrize("trials", [3, "auto"])
def test_a_build_that_hangs_holds_up_only_its_own_combination(trials):
    world = world_of(
        1.0,
        runner_machine_type=A,
        matrix={"variant": ["old", "new"], "target": ["quick", "stuck"]},
        build=[{"command": "make", "per": ["variant", "target"]}],
        trials=trials,
        compare="variant",
        **{"baseline": "old", "max_trials": 3, "threshold": 0.02} if trials == "auto" else {},
        build_s=lambda params: 200.0 if params == {"variant": "new", "target": "stuck"} else 1.0,
    )
    world.run_until(lambda: False, 100.0)

    assert [each.row.params["target"] for each in world.audit.results.values()] == ["quick"] * 6
    assert read_status(world.store).builds_running == ("build 1 variant=new target=stuck",)
    assert len(rows_of(world)) == 12
