from dispatcher.config import Host
from dispatcher.planning.hosts import plan_hosts, pool_of
from dispatcher.planning.views import Delete, Demand, Drain, TaskView, Undrain
from dispatcher.planning.vm_states import VmState
from tests.planning.views import launched, named, run, vm, waiting

A, B, C = POOLS = [pool_of(Host(host=name)) for name in "abc"]


def plan(demand, *vms, **more):
    return plan_hosts(run(demand, vms, pools=POOLS, **more))


def test_even_one_trial_tries_every_host_so_that_a_dead_one_delays_nothing():
    assert launched(plan(waiting(1, None))) == {A: 1, B: 1, C: 1}
    unreached = vm("a", pool=A, state=VmState.BOOTING)
    assert launched(plan(waiting(1, None), unreached)) == {B: 1, C: 1}


def test_no_host_is_added_or_let_go_while_one_has_room_for_what_waits():
    unreached = vm("b", pool=B, state=VmState.BOOTING)
    assert plan(waiting(4, 1.0), vm("a", pool=A), unreached).actions == ()


def test_idle_hosts_are_released_unless_more_work_is_on_its_way():
    vms = vm("a", 5, pool=A), vm("b", pool=B), vm("c", pool=C, state=VmState.BOOTING)
    for found in (plan(Demand(), *vms), plan(Demand(), *vms, paused=True)):
        assert (named(found, Drain), named(found, Delete)) == ({"b"}, {"c"})
    assert plan(Demand(behind_builds=9), *vms).actions == ()
    assert plan(Demand(later_s=1.0), *vms).actions == ()
    assert plan(Demand(), *vms, builds=(TaskView(1.0, None),)).actions == ()


def test_a_pause_keeps_the_hosts_that_have_the_inputs():
    vms = vm("a", pool=A), vm("b", pool=B, state=VmState.BOOTING)
    found = plan(waiting(9, 1.0), *vms, paused=True)
    assert (named(found, Drain), named(found, Delete), launched(found)) == (set(), {"b"}, {})


def test_the_free_slots_of_a_barred_host_keep_no_other_away():
    found = plan(waiting(1, 1.0), vm("a", pool=A), barred_hosts=frozenset("a"))
    assert launched(found) == {B: 1, C: 1}


def test_a_host_that_is_leaving_is_kept_for_new_work():
    assert named(plan(waiting(1, 1.0), vm("a", pool=A, state=VmState.DRAINED)), Undrain) == {"a"}
