from dispatcher.fleets.protocol import Vm, VmStatus
from dispatcher.loop.publisher import LONGEST_GAP_S, MOST_EVENTS
from dispatcher.planning.views import AddVms, Delete, Drain, Undrain
from dispatcher.planning.vm_states import VmEvent
from dispatcher.store.status import read_status
from tests.loop.parts import Parts
from tests.support.worlds import SPOT


def published(parts, now):
    parts.publisher.publish(now, "running", "", None)
    return read_status(parts.driver.store)


def test_a_trial_shows_only_once_its_start_is_committed():
    parts = Parts(trials=2)
    parts.busy_vm()
    assert published(parts, 2.0).trials.running == 0
    parts.ledger.commit()
    parts.publisher.note_committed()
    assert published(parts, 4.0).trials.running == 1


def test_a_status_with_no_news_is_written_seldom():
    parts, writes = Parts(trials=1), []
    parts.driver.store.write = lambda *arguments: writes.append(arguments)
    for second in range(int(2 * LONGEST_GAP_S)):
        parts.publisher.publish(second, "running", "", None)
    assert len(writes) == 2


def test_a_worker_that_was_paused_on_its_vm_is_the_reason():
    parts = Parts(trials=1)
    parts.beat(parts.add(), paused=True, obeyed=(parts.ledger.term, 1))
    assert "1 worker paused by `measure-worker pause`" in published(parts, 2.0).reason


def decisions(status):
    return [(event.action, event.vms, event.reason) for event in status.scaling]


def test_each_decision_is_told_once_with_its_count_and_reason():
    parts = Parts(trials=9, max_instances=9, local_experiment=False)
    parts.carry_out(AddVms(SPOT, 3, "work"))
    first, second, third = parts.vms.by_name.values()
    parts.beat(first)
    parts.carry_out(
        Drain(first.name, "idle"), Delete(second.name, "idle"), Delete(third.name, "idle")
    )
    parts.carry_out(Undrain(first.name, "more work"))
    assert decisions(published(parts, 2.0)) == [
        ("requested", 3, "work"),
        ("released", 3, "idle"),
        ("kept", 1, "more work"),
    ]
    parts.carry_out(Drain(first.name, "done"))
    parts.vms.change(first, VmEvent.EMPTIED, 3.0)
    parts.carry_out(Delete(first.name, "done"))
    assert decisions(published(parts, 4.0))[3:] == [("released", 1, "done")]


def test_only_the_last_decisions_are_kept():
    parts = Parts(trials=99, max_instances=99, local_experiment=False)
    parts.carry_out(*(AddVms(SPOT, 1, str(number)) for number in range(50)))
    reasons = [event.reason for event in published(parts, 2.0).scaling]
    assert reasons == [str(number) for number in range(50 - MOST_EVENTS, 50)]


def test_a_preemption_counts_against_its_pool_which_loses_the_slots():
    parts = Parts(trials=1, local_experiment=False)
    vm = parts.busy_vm()
    assert [(each.running, each.slots) for each in published(parts, 2.0).instances] == [(1, 1)]
    parts.tick([Vm(vm.name, SPOT, VmStatus.PREEMPTED)])
    status = published(parts, 4.0)
    assert [(each.running, each.slots) for each in status.instances] == [(0, 0)]
    assert [(pool.zone, pool.preemptions) for pool in status.pools] == [(SPOT.zone, 1)]
    assert decisions(status)[-1] == ("lost", 1, "preempted")
