"""The planner inside the production loop, on the virtual clock."""

import itertools
import math

import msgspec
import pytest

from dispatcher.config import Experiment
from dispatcher.planning.pools import Pool
from dispatcher.simulation.scenario import Scenario, Stockout
from dispatcher.simulation.world import World

HOUR = 3600.0


def world_of(durations_s, *, slots=1, zones=("r-a",), keys=(), **scenario):
    settings = {"experiment": "e", "command": "true", "local_experiment": False, **dict(keys)}
    matrix = {"cell": [str(cell) for cell in range(len(durations_s))]}
    pools = [Pool(zone, "type", "main", slots, 1.0) for zone in zones]
    return World(
        Scenario(
            experiment=msgspec.convert({**settings, "matrix": matrix}, Experiment),
            pools=[*pools, Pool(zones[0], "type", "fallback", slots, 3.0, spot=False)],
            duration_s=lambda params, _: durations_s[int(params["cell"])],
            **scenario,
        )
    )


def living(world):
    return [vm for vm in world.fleet.vms.values() if vm.is_running]


def test_200_short_jobs_and_a_long_one_grow_to_10_and_shrink_to_1_and_then_0():
    run = world_of([5.0] * 200 + [HOUR], keys={"max_instances": 10}).run()

    sizes = [size for size, _ in itertools.groupby(moment.vms for moment in run.trace)]
    peak = sizes.index(10)
    assert sizes[peak:] == sorted(sizes[peak:], reverse=True)
    assert sizes[-2:] == [1, 0]
    assert next(m.at_s for m in run.trace if m.vms == 10) <= 1
    assert next(m.at_s for m in run.trace if m.vms == 1 and m.at_s > 90) < 250
    assert run.status.trials.done == 201


def test_with_the_queue_empty_and_2_of_5_busy_exactly_the_3_idle_vms_are_deleted():
    world = world_of([10.0, 10.0, 10.0, HOUR, HOUR])
    world.run_until(lambda: world.now > 110)

    assert len(world.fleet.history) == 5
    assert [vm.worker.busy_slots for vm in living(world)] == [1, 1]
    assert world.run().finish_s == pytest.approx(90 + HOUR, abs=5)


@pytest.mark.parametrize("hint_s", [None, 0.1, 300.0, 1200.0, 4800.0])
def test_a_wrong_hint_costs_a_few_boots_at_most(hint_s):
    run = world_of([1200.0] * 16, slots=4, keys={"expected_duration": hint_s}).run()

    assert run.finish_s - (90 + 1200) < 4 * 90
    assert run.vm_seconds < 4 * (1200 + 100)


def test_a_preempted_vm_is_replaced_at_once():
    lifetimes_s = itertools.chain([1000.0], itertools.repeat(math.inf))
    world = world_of([HOUR] * 8, slots=4, lifetime_s=lambda _: min(next(lifetimes_s), 1e9))

    assert world.run().finish_s == pytest.approx(1000 + 90 + HOUR, abs=10)
    assert len(world.fleet.history) == 3


def test_a_zone_out_of_stock_costs_seconds():
    world = world_of([600.0] * 6, zones=("r-a", "r-b"), stockouts=[Stockout("r-a", 0, HOUR)])

    assert world.run().finish_s < 90 + 600 + 15
    assert {vm.listed.pool.zone for vm in world.fleet.history} == {"r-b"}


def test_under_a_quota_the_vms_that_exist_do_the_work():
    world = world_of([200.0] * 12, quota=2)

    assert world.run().finish_s < 90 + 6 * 200 + 15
    assert len(world.fleet.history) == 2


@pytest.mark.parametrize("cap", [1, 3])
def test_parents_that_fill_every_slot_get_their_children_run(cap):
    world = world_of(
        [100.0, 100.0, 100.0, 20.0],
        keys={"max_instances": cap},
        children=lambda task: (
            [{"cell": "3"}] * 4 if task.depth < 2 and task.params["cell"] == "0" else []
        ),
    )

    assert world.run().status.trials.done == 8


def test_both_lanes_finish_on_a_single_vm():
    keys = {"max_instances": 1, "on_demand_fallback": 0.25}
    world = world_of([10.0, 10.0, 10.0, HOUR], keys=keys, lifetime_s=lambda _: 500.0)

    assert world.run().status.trials.done == 4
    assert "fallback" in {vm.listed.pool.lane for vm in world.fleet.history}
