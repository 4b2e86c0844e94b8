import pytest

from dispatcher.loop.vms.bill import Bill
from dispatcher.simulation.clock import VirtualClock
from dispatcher.simulation.store import MemoryStore
from dispatcher.store.ledger.records import FleetSample, Sampled
from dispatcher.store.removals import first_removal_after, note_removal
from tests.support.worlds import SPOT


@pytest.mark.parametrize(("lived_s", "billed_s"), [(1, 60), (1800, 1800)])
def test_a_vm_is_billed_until_it_goes_and_for_a_minute_at_least(lived_s, billed_s):
    bill = Bill([SPOT], 0.0, None, VirtualClock())
    bill.open("vm", SPOT, 0.0)
    bill.close("vm", lived_s)
    assert bill.spend_usd(9999.0) == pytest.approx(billed_s / 3600)


def test_the_time_without_a_dispatcher_is_billed_by_the_wall_clock():
    clock = VirtualClock()
    clock.wall_offset_s = 5000 + 1800
    sample = FleetSample(at=5000, vms=4, slots=4, busy_slots=4, preemptions=0, spend_usd=1.0)
    bill = Bill([SPOT], 0.0, Sampled(sample=sample, usd_per_hour=4.0), clock)
    assert bill.spend_usd(clock.now()) == pytest.approx(3.0)


def test_a_vm_is_affordable_only_with_its_boot_and_its_removal():
    bill = Bill([SPOT], 0.0, None, VirtualClock())
    assert bill.affordable_vms(budget_usd=0.11, now=0.0, boot_s=120) == 2


@pytest.mark.parametrize(("removals", "hours"), [([4000, 8600, 90_000], 1), ([4000], 48)])
def test_that_time_ends_at_a_stop_or_else_at_the_deadline(removals, hours):
    clock, store = VirtualClock(), MemoryStore()
    clock.wall_offset_s = 5000 + 7 * 86_400
    for at in removals:
        note_removal(store, at)
    sample = FleetSample(at=5000, vms=4, slots=4, busy_slots=4, preemptions=0, spend_usd=2.0)
    last = Sampled(sample=sample, usd_per_hour=5.0, gone_by=5000 + 48 * 3600)
    bill = Bill([SPOT], 0.0, last, clock, first_removal_after(store, sample.at))
    assert bill.spend_usd(clock.now()) == pytest.approx(2 + 5 * hours)
