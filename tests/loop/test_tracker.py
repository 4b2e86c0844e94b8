import dataclasses

import pytest

from dispatcher.fleets.pace import CLOUD_PACE, SLURM_PACE
from dispatcher.fleets.protocol import (
    FleetBroken,
    Obstacle,
    PartlyListed,
    Vm,
    VmStatus,
)
from dispatcher.loop.vms.tracker import ASK_AGAIN_S
from dispatcher.planning.vm_states import COMING, TRANSITIONS, VmEvent, VmState
from tests.loop.scene import Scene
from tests.support.worlds import SPOT

LONG_AFTER_S = ASK_AGAIN_S + CLOUD_PACE.lag_s + 1
OTHER = dataclasses.replace(SPOT, zone="elsewhere-b")


def listed(vm, state=VmStatus.RUNNING, obstacle=None, **more):
    return [Vm(vm.name, vm.pool, state, obstacle, **more)]


def test_every_state_can_reach_gone_and_none_that_has_had_orders_counts_as_booting_again():
    for state in VmState:
        reached = {state}
        for _ in VmState:
            reached |= {to for each in reached for to in TRANSITIONS[each].values()}
        assert VmState.GONE in reached
        assert state in COMING or reached.isdisjoint(COMING)


def test_a_life_from_the_request_to_the_confirmed_deletion():
    scene = Scene()
    vm = scene.add()
    seen = [vm.state]
    for step in (
        lambda: scene.tick(listed(vm)),
        lambda: scene.hear(vm),
        lambda: scene.vms.note_start(vm, scene.now),
        lambda: scene.tick(listed(vm, VmStatus.PREEMPTED)),
        lambda: scene.tick([], LONG_AFTER_S),
    ):
        step()
        seen.append(vm.state)
    assert seen == ["requested", "booting", "untried", "ready", "deleting", "gone"]
    assert scene.fleet.asked == [("launch", vm.name), ("delete", vm.name)]
    assert (scene.losses, scene.vms.preemptions, scene.ledger.state.vms) == (["preempted"], 1, {})


def test_a_request_that_came_to_nothing_is_made_again_but_not_while_listings_may_lag():
    scene = Scene()
    vm = scene.add()
    scene.tick([])
    assert len(scene.fleet.asked) == 1
    scene.tick([], LONG_AFTER_S)
    assert scene.fleet.asked == [("launch", vm.name)] * 2


def test_a_vm_is_gone_only_once_its_deletion_was_accepted_and_a_listing_lacks_it():
    scene = Scene()
    vm = scene.add()
    scene.vms.change(vm, VmEvent.CONDEMN, scene.now)
    scene.fleet.is_down = True
    scene.tick([], LONG_AFTER_S)
    assert vm.state is VmState.CONDEMNED
    scene.fleet.is_down = False
    scene.tick(None)
    scene.tick(None)
    assert vm.state is VmState.DELETING
    scene.tick([])
    assert vm.state is VmState.GONE


def test_a_successor_adopts_what_the_ledger_names_and_goes_on_deleting():
    first = Scene()
    kept, condemned = first.add(), first.add()
    first.vms.change(condemned, VmEvent.CONDEMN, first.now)
    second = Scene(first.ledger)
    second.tick(listed(kept) + listed(condemned))
    assert second.vms.by_name[kept.name].state is VmState.ADOPTED
    assert second.fleet.asked == [("delete", condemned.name)]


def test_a_vm_that_was_out_of_stock_costs_nothing_and_closes_its_pool_for_a_while():
    scene = Scene()
    scene.tick(listed(scene.add(), VmStatus.PENDING, Obstacle.STOCKOUT))
    assert scene.bill.spend_usd(scene.now) == 0
    assert [scene.vms.shortages.views(scene.now + s)[0].open for s in (0, 60)] == [False, True]


def test_three_failed_boots_in_a_row_end_the_run_with_the_console():
    scene = Scene()
    for _ in range(2):
        scene.tick(listed(scene.add(), VmStatus.STOPPED))
    with pytest.raises(FleetBroken, match=r"(?s)3 workers in a row.*no such image"):
        scene.tick(listed(scene.add(), VmStatus.STOPPED))


def test_vms_on_which_no_worker_comes_end_the_run_however_short_the_timeout():
    scene = Scene(boot_timeout=5)
    for _ in range(2):
        scene.tick(listed(scene.add()), after_s=5)
    with pytest.raises(FleetBroken, match="no worker came up"):
        scene.tick(listed(scene.add()), after_s=5)


def test_an_unknown_error_ends_the_run_only_once_every_zone_has_given_it():
    scene = Scene(pools=(SPOT, OTHER))
    for _ in range(5):
        scene.tick(listed(scene.add(), VmStatus.PENDING, Obstacle.ERROR, detail="NEW_CODE: no"))
    (note,) = scene.vms.shortages.notes.values()
    assert "NEW_CODE: no" in note
    with pytest.raises(FleetBroken, match="OTHER_CODE"):
        scene.tick(listed(scene.add(OTHER), VmStatus.PENDING, Obstacle.ERROR, detail="OTHER_CODE"))


def test_a_vm_that_never_comes_is_no_stockout_and_keeps_googles_words():
    scene = Scene()
    scene.tick(listed(scene.add(), VmStatus.PENDING, detail="INTERNAL_ERROR: oops"), after_s=601)
    (note,) = scene.vms.shortages.notes.values()
    assert "INTERNAL_ERROR: oops" in note
    assert "stockout" not in note


@pytest.mark.parametrize(("is_off", "room"), [(True, 1), (False, 0)])
def test_a_vm_that_will_not_go_is_named_and_keeps_its_place_unless_it_is_off(is_off, room):
    scene = Scene(max_instances=1)
    vm = scene.add()
    scene.vms.change(vm, VmEvent.CONDEMN, scene.now)
    scene.tick(listed(vm, VmStatus.DELETING, Obstacle.ERROR, detail="late", is_off=is_off), 15)
    assert scene.vms.room(scene.now) == room
    (note,) = scene.vms.shortages.notes.values()
    assert f"is stuck ({vm.name}: late)" in note


def test_a_pool_that_cannot_be_listed_keeps_its_vms_and_closes_alone():
    scene = Scene(pools=(SPOT, OTHER))
    hidden, gone = scene.add(), scene.add(OTHER)
    scene.tick(listed(hidden) + listed(gone))

    def observe():
        raise PartlyListed((), {SPOT: "no answer"})

    scene.fleet.observe = observe
    scene.tick(scene.vms.list_vms(), LONG_AFTER_S)
    assert (hidden.state, gone.state) == (VmState.BOOTING, VmState.DELETING)
    assert [view.open for view in scene.vms.shortages.views(scene.now)] == [False, True]


def test_a_worker_that_found_no_redis_while_there_was_none_is_not_believed():
    scene = Scene()
    early = scene.add()
    scene.vms.excuse_silence(scene.now)
    scene.tick()
    for name in (early.name, "of-an-earlier-dispatcher"):
        scene.vms.note_cut_off(name, "cannot reach Redis", scene.now)
    with pytest.raises(FleetBroken, match="cannot reach Redis"):
        scene.vms.note_cut_off(scene.add().name, "cannot reach Redis", scene.now)


def test_a_wait_in_a_queue_is_neither_a_failure_nor_a_boot_and_few_may_wait():
    scene = Scene(pace=SLURM_PACE, max_instances=100)
    first, *others = [scene.add() for _ in range(SLURM_PACE.most_queued)]
    waiting = [each for vm in others for each in listed(vm, VmStatus.QUEUED)]
    for _ in range(3):
        scene.tick([*listed(first, VmStatus.QUEUED), *waiting], after_s=86_400)
    assert (first.state, scene.vms.room(scene.now)) == ("booting", 0)

    scene.tick([*listed(first), *waiting])
    assert (first.state, scene.vms.room(scene.now)) == ("booting", 1)
    scene.hear(first)
    assert (scene.losses, scene.vms.boot_s) == ([], SLURM_PACE.boot_s)
