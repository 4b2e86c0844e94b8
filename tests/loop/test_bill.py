import pytest

from dispatcher.loop.vms.bill import Bill
from dispatcher.simulation.clock import VirtualClock
from dispatcher.store.ledger.records import FleetSample, Sampled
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
