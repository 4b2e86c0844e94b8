import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from dispatcher.planning.outlook import time_left_s
from dispatcher.planning.planner import plan
from dispatcher.planning.views import Delete, Demand, Drain, PoolView, TaskView, Undrain
from dispatcher.planning.vm_states import COMING, GIVEN_UP, VmState
from tests.planning.views import STANDARD, ZONE_A, ZONE_B, launched, named, run, vm, waiting

HOUR = 3600.0


def full(name, seconds, **more):
    return vm(name, *[seconds] * 4, **more)


@pytest.mark.parametrize(
    ("demand", "cap", "vms", "reason"),
    [
        (waiting(9, None), 50, 3, "every trial has a slot"),
        (waiting(200, None), 50, 50, "every trial has a slot"),
        (waiting(100_000, None), 10, 10, "max_instances"),
        (waiting(600, None), 50, 50, "max_instances"),
        (waiting(1000, None), 50, 30, "how long the first trials take"),
        (waiting(3000, None), 50, 17, "how long the first trials take"),
        (waiting(3000, HOUR, unranked=3000), 50, 17, "how long the first trials take"),
        (waiting(3000, HOUR), 50, 50, "max_instances"),
        (waiting(3000, 2.0), 50, 16, "work less than it boots"),
        (waiting(1, 0.0), 50, 1, "work less than it boots"),
        (Demand(400, 39_000.0, longest_s=HOUR), 50, 3, "not end the run sooner"),
    ],
)
def test_the_first_launch(demand, cap, vms, reason):
    answer = plan(run(demand, cap=cap))

    assert launched(answer) == {ZONE_A: vms}
    assert reason in answer.reason


@pytest.mark.parametrize("each_s", [None, 0.0, 0.001, HOUR])
def test_a_local_worker_starts_at_once_and_is_kept(each_s):
    local = run(waiting(3, each_s), cap=1, pools=[ZONE_A], boot_s=1.0)
    assert launched(plan(local)) == {ZONE_A: 1}

    for worker in (vm("w", state=VmState.BOOTING, age_s=0.0), vm("w"), full("w", HOUR)):
        assert plan(replace(local, vms=(worker,), room=0)).actions == ()


@pytest.mark.parametrize("each_s", [None, 2.0, 60.0, 100.0, HOUR])
def test_vms_that_boot_count_as_supply(each_s):
    demand = waiting(190, each_s)
    count = launched(plan(run(demand)))[ZONE_A]

    booting = [vm(f"v{n}", state=VmState.BOOTING, age_s=1.0) for n in range(count)]
    assert plan(run(demand, booting)).actions == ()


@pytest.mark.parametrize(
    ("age_s", "elapsed_s", "has_results", "more"),
    [(95, 5, False, 0), (110, 20, False, 20), (200, 110, True, 0), (360, 270, True, 20)],
)
def test_the_first_wave_is_followed_when_trials_prove_long(age_s, elapsed_s, has_results, more):
    tasks = (TaskView(elapsed_s, None),) * 4
    wave = [replace(vm(f"v{n}", age_s=age_s), tasks=tasks) for n in range(30)]
    demand = waiting(880, 300.0 if has_results else None, unranked=500)

    assert sum(launched(plan(run(demand, wave, has_results=has_results))).values()) == more


@pytest.mark.parametrize(("free_in_s", "more"), [(100.0, {}), (HOUR / 2, {ZONE_A: 1})])
def test_lost_trials_get_a_new_vm_unless_a_slot_is_about_to_be_free(free_in_s, more):
    assert launched(plan(run(waiting(4, HOUR), [full("survivor", free_in_s)]))) == more


def test_the_slots_that_workers_report_outweigh_the_pool():
    assert launched(plan(run(waiting(6, HOUR), [vm("small", HOUR, slots=1)]))) == {ZONE_A: 6}
    assert plan(run(waiting(30, HOUR), [vm("large", slots=32)])).actions == ()


def test_with_nothing_waiting_exactly_the_idle_vms_go():
    busy = [vm("a", HOUR), vm("b", parents=1)]
    idle = ["c", "d", "e"]

    first = plan(run(vms=busy + [vm(name) for name in idle]))
    then = plan(run(vms=busy + [vm(name, state=VmState.DRAINED) for name in idle]))

    assert (named(first, Drain), len(first.actions)) == (set(idle), 3)
    assert (named(then, Delete), len(then.actions)) == (set(idle), 3)


def test_a_draining_vm_is_taken_back_before_another_is_booted():
    answer = plan(run(waiting(4, HOUR), [vm("a", state=VmState.DRAINED)]))

    assert (named(answer, Undrain), len(answer.actions)) == ({"a"}, 1)


def test_short_trials_are_left_to_the_vm_that_a_long_one_keeps_on_the_bill():
    vms = [full("short", 5.0), vm("long", HOUR, 5.0, 5.0, 5.0), vm("late", state=VmState.BOOTING)]

    answer = plan(run(waiting(300, 20.0), vms))

    assert (named(answer, Drain), named(answer, Delete)) == ({"short"}, {"late"})
    assert not launched(answer)


def test_one_hung_trial_does_not_shrink_a_fleet_with_much_to_do():
    vms = [vm("hung", 10 * HOUR, 30.0, 30.0, 30.0), *(full(f"v{n}", 30.0) for n in range(9))]

    assert plan(run(waiting(5000, 60.0), vms, cap=10)).actions == ()


def test_the_last_round_is_not_strewn_over_vms_that_fall_free_together():
    vms = [full(f"v{n}", 20.0) for n in range(10)]

    assert len(named(plan(run(waiting(8, HOUR), vms, cap=10)), Drain)) == 8


@pytest.mark.parametrize(("build_s", "released"), [(30.0, set()), (HOUR, {"idle"})])
def test_an_idle_vm_waits_only_for_a_build_that_ends_within_a_boot(build_s, released):
    building = vm("building", build_s)
    answer = plan(run(Demand(behind_builds=100), [building, vm("idle")], builds=building.tasks))

    assert named(answer, Drain) == released


def test_a_paused_run_releases_idle_vms_and_launches_none():
    answer = plan(run(waiting(99, HOUR), [vm("busy", HOUR), vm("idle")], paused=True))

    assert (named(answer, Drain), len(answer.actions)) == ({"idle"}, 1)


def test_launches_even_out_the_zones():
    answer = plan(
        run(waiting(16, HOUR), [full("a", HOUR), full("b", HOUR)], pools=[ZONE_A, ZONE_B])
    )

    assert launched(answer) == {ZONE_A: 1, ZONE_B: 3}


@pytest.mark.parametrize(
    ("a_is_open", "b_is_open", "b_is_troubled", "expected"),
    [(True, True, False, {ZONE_B: 2}), (True, False, True, {ZONE_A: 2}), (False, False, True, {})],
)
def test_a_troubled_zone_is_the_last_choice(a_is_open, b_is_open, b_is_troubled, expected):
    pools = [PoolView(ZONE_A, a_is_open, True), PoolView(ZONE_B, b_is_open, b_is_troubled)]

    answer = plan(run(waiting(8, HOUR), pools=pools))

    assert launched(answer) == expected
    assert ("refused" in answer.reason) == (not expected)


def test_standard_vms_get_the_room_first():
    answer = plan(run(waiting(99, HOUR), fallback=waiting(8, HOUR), cap=3))

    assert launched(answer) == {STANDARD: 2, ZONE_A: 1}


def test_a_full_spot_fleet_gives_up_its_soonest_vm_for_a_standard_one():
    state = run(
        waiting(99, HOUR), [full("a", 50.0), full("b", HOUR)], fallback=waiting(1, HOUR), cap=2
    )
    assert named(plan(state), Drain) == {"a"}

    refusing = (state.pools[0], PoolView(STANDARD, open=True, troubled=True))
    assert plan(replace(state, pools=refusing)).actions == ()


def test_a_waiting_parent_keeps_its_vm_open_for_its_children():
    state = run(waiting(5, None), [vm("a", parents=1)], fallback=waiting(1, HOUR), cap=1)

    assert plan(state).actions == ()


def test_time_left():
    assert time_left_s(run(waiting(8, 100.0), [full("a", 50.0)])) == 250
    assert time_left_s(run(waiting(1, HOUR), [vm("a", state=VmState.BOOTING, age_s=30)])) == 3660
    assert time_left_s(run(waiting(8, None), [full("a", 50.0)])) is None


SHOWN = [state for state in VmState if state not in {*GIVEN_UP, VmState.GONE}]
SECONDS = st.sampled_from([0.0, 0.01, 3.0, 89.0, 90.0, 700.0, 23 * HOUR])
DEMANDS = st.builds(
    lambda tasks, each_s, longest_s, unranked: Demand(
        tasks, None if each_s is None else tasks * each_s, longest_s, tasks * unranked
    ),
    st.sampled_from([0, 1, 3, 40, 5000]),
    st.none() | SECONDS,
    SECONDS,
    st.booleans(),
)


@st.composite
def run_views(draw):
    vms = []
    for number in range(draw(st.integers(0, 5))):
        state, slots = draw(st.sampled_from(SHOWN)), draw(st.integers(1, 4))
        view = vm(f"v{number}", state=state, slots=slots, age_s=draw(SECONDS))
        if state in (VmState.ADOPTED, VmState.READY, VmState.DRAINING):
            tasks = draw(st.lists(st.builds(TaskView, SECONDS, st.none() | SECONDS), max_size=5))
            view = replace(view, tasks=tuple(tasks), waiting_parents=draw(st.integers(0, 1)))
        vms.append(replace(view, pool=draw(st.sampled_from([ZONE_A, ZONE_A, STANDARD]))))
    cap, boot_s = draw(st.sampled_from([1, 2, 5, 60])), draw(st.sampled_from([0.0, 1.0, 90.0]))
    return run(draw(DEMANDS), vms, fallback=draw(DEMANDS), cap=cap, boot_s=boot_s)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(run_views())
def test_any_plan_is_safe_and_lets_the_run_go_on(state):
    answer = plan(state)

    assert answer.reason and all(action.reason for action in answer.actions)
    assert sum(launched(answer).values()) <= state.room
    removable = {v.name for v in state.vms if v.state in {*COMING, VmState.DRAINED}}
    assert named(answer, Delete) <= removable

    going = named(answer, Drain) | named(answer, Delete)
    going |= {v.name for v in state.vms if v.is_leaving} - named(answer, Undrain)
    served = {v.pool.lane for v in state.vms if v.name not in going}
    served |= {pool.lane for pool in launched(answer)}
    for lane, demand in state.demand.items():
        if demand.tasks and lane not in served:
            # It may wait for room, but not while one of its own VMs waits for it.
            assert sum(launched(answer).values()) == state.room
            assert not any(v.waiting_parents for v in state.vms if v.pool.lane == lane)
