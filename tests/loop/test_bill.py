from dataclasses import replace

import pytest

from dispatcher.loop.vms.bill import Bill
from dispatcher.loop.vms.prices import Prices
from dispatcher.planning.advice import Advice
from dispatcher.simulation.clock import VirtualClock
from dispatcher.simulation.store import MemoryStore
from dispatcher.store.ledger.records import FleetSample, Sampled, VmChanged
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.removals import first_removal_after, note_removal
from tests.support.worlds import SPOT


def prices(*pools, ledger=None):
    return Prices(pools or [SPOT], ledger or Ledger(MemoryStore(), "writer"))


@pytest.mark.parametrize(("lived_s", "billed_s"), [(1, 60), (1800, 1800)])
def test_a_vm_is_billed_until_it_goes_and_for_a_minute_at_least(lived_s, billed_s):
    bill = Bill(prices(), 0.0, None, VirtualClock())
    bill.open("vm", SPOT, 0.0)
    bill.close("vm", lived_s)
    assert bill.spend_usd(9999.0) == pytest.approx(billed_s / 3600)


def test_the_time_without_a_dispatcher_is_billed_by_the_wall_clock():
    clock = VirtualClock()
    clock.wall_offset_s = 5000 + 1800
    sample = FleetSample(at=5000, vms=4, slots=4, busy_slots=4, preemptions=0, spend_usd=1.0)
    bill = Bill(prices(), 0.0, Sampled(sample=sample, usd_per_hour=4.0), clock)
    assert bill.spend_usd(clock.now()) == pytest.approx(3.0)


def test_a_vm_is_affordable_only_with_its_boot_and_its_removal():
    bill = Bill(prices(), 0.0, None, VirtualClock())
    assert bill.affordable_vms(budget_usd=0.11, now=0.0, boot_s=120) == 2


@pytest.mark.parametrize(("removals", "hours"), [([4000, 8600, 90_000], 1), ([4000], 48)])
def test_that_time_ends_at_a_stop_or_else_at_the_deadline(removals, hours):
    clock, store = VirtualClock(), MemoryStore()
    clock.wall_offset_s = 5000 + 7 * 86_400
    for at in removals:
        note_removal(store, at)
    sample = FleetSample(at=5000, vms=4, slots=4, busy_slots=4, preemptions=0, spend_usd=2.0)
    last = Sampled(sample=sample, usd_per_hour=5.0, gone_by=5000 + 48 * 3600)
    bill = Bill(prices(), 0.0, last, clock, first_removal_after(store, sample.at))
    assert bill.spend_usd(clock.now()) == pytest.approx(2 + 5 * hours)


def said(usd_per_hour, since=0.0):
    return {(SPOT.zone, SPOT.machine_type): Advice(usd_per_hour, since)}


def test_a_price_that_is_learnt_late_applies_from_its_date_to_vms_that_have_gone_too():
    clock = VirtualClock()
    bill = Bill(prices(), 0.0, None, clock)
    for name in ("gone before", "gone after", "running"):
        bill.open(name, SPOT, 0.0)
    bill.close("gone before", 1800.0)
    bill.close("gone after", 7200.0)
    clock.sleep(9000)
    assert bill.follow(said(3.0, since=3600.0))
    assert not bill.follow(said(3.0, since=3600.0))
    assert bill.spend_usd(10_800.0) == pytest.approx(0.5 + (1 + 3) + (1 + 6))
    bill.close("running", 10_800.0)
    assert bill.spend_usd(99_999.0) == pytest.approx(11.5)


def test_the_file_outranks_google_also_after_a_launch_that_followed_google():
    ledger, given = Ledger(MemoryStore(), "writer"), replace(SPOT, price_is_given=True)
    prices(ledger=ledger).follow(said(3.0), 0.0)
    assert prices(ledger=ledger).of(SPOT).usd_per_hour == 3.0

    resumed = prices(given, ledger=ledger)
    assert resumed.follow(said(5.0), 0.0) == []
    assert (resumed.of(given).usd_per_hour, resumed.of(given).source) == (1.0, "file")


def test_no_vm_is_free_for_want_of_a_price():
    bill = Bill(prices(), 0.0, None, VirtualClock())
    assert not bill.follow(said(0.0))
    bill.open("known", SPOT, 0.0)
    bill.open("adopted", replace(SPOT, machine_type="other", price_per_hour=None), 0.0)
    assert bill.spend_usd(3600.0) == pytest.approx(2.0)


def test_advice_does_not_change_the_bill_of_a_ledger_that_has_no_prices():
    clock, ledger = VirtualClock(), Ledger(MemoryStore(), "writer")
    clock.wall_offset_s = 5000 + 1800
    place = {"zone": SPOT.zone, "lane": SPOT.lane, "machine_type": SPOT.machine_type}
    ledger.add(VmChanged(name="vm", stage="requested", **place))
    sample = FleetSample(at=5000, vms=1, slots=1, busy_slots=1, preemptions=0, spend_usd=1.0)
    bill = Bill(prices(ledger=ledger), 0.0, Sampled(sample=sample, usd_per_hour=4.0), clock)
    assert bill.follow(said(9.0))
    assert bill.spend_usd(clock.now()) == pytest.approx(3.0)
