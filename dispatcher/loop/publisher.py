"""What the loop tells the world: the status file, and samples of the fleet for the report."""

import contextlib
import math
from collections.abc import Callable

from msgspec.structs import replace

from dispatcher.fleets.protocol import VmState
from dispatcher.loop.bill import Bill
from dispatcher.loop.books import Books
from dispatcher.loop.machines import Machine, Machines
from dispatcher.loop.scaler import Scaler
from dispatcher.planning.views import Phase
from dispatcher.store.ledger.records import FleetSample, Sampled
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Instance, State, Status, write_status
from measurer.shared.filestore import Filestore, FilestoreUnavailable

# A bucket takes one write a second to any one object.
LEAST_GAP_S = 1.0
LONGEST_GAP_S = 10.0
STALE_AFTER_S = 120.0


class Publisher:
    def __init__(
        self,
        manifest: Manifest,
        store: Filestore,
        books: Books,
        machines: Machines,
        scaler: Scaler,
        bill: Bill,
        on_status: Callable[[Status], None] | None,
        now: float,
    ) -> None:
        self.durable_counts = books.counts()
        self._manifest = manifest
        self._store = store
        self._books = books
        self._machines = machines
        self._scaler = scaler
        self._bill = bill
        self._on_status = on_status
        self._opened_at = now
        self._looked_at = self._written_at = -math.inf
        self._last: Status | None = None
        self._sample: FleetSample | None = None
        earlier = books.ledger.state.last_sample
        self._earlier_preemptions = earlier.sample.preemptions if earlier else 0

    def sample(self, now: float, *, closing: bool = False) -> None:
        living = [m for m in self._machines.by_name.values() if not m.condemned]
        links = [m.link for m in living if m.link]
        sample = FleetSample(
            at=now,
            vms=len(living),
            slots=sum(link.report.slots for link in links),
            busy_slots=sum(link.busy_slots for link in links),
            preemptions=self._earlier_preemptions + self._machines.preemptions,
            spend_usd=self._spend_usd(now),
        )
        last, self._sample = self._sample, sample
        if last and not closing and (last.vms, last.slots) == (sample.vms, sample.slots):
            gap_s = min(60.0, (now - self._opened_at) / 100)
            if now - last.at < gap_s or replace(last, at=now) == sample:
                self._sample = last
                return
        usd_per_hour = 0.0 if closing else self._bill.usd_per_hour
        self._books.ledger.add(Sampled(sample=sample, usd_per_hour=usd_per_hour))

    def publish(self, now: float, state: State, control: str, deadline_at: float | None) -> None:
        if now - self._looked_at < LEAST_GAP_S:
            return
        self._looked_at = now
        status = replace(self.status(now, state), control=control, deadline_at=deadline_at)
        gist = replace(status, updated_at=0, stale_at=0, time_left_s=None, estimated_spend_usd=None)
        if self._on_status:
            self._on_status(status)
        if gist != self._last or now - self._written_at >= LONGEST_GAP_S:
            with contextlib.suppress(FilestoreUnavailable):
                write_status(self._store, status)
                self._last, self._written_at = gist, now

    def status(self, now: float, state: State) -> Status:
        ledger, work = self._books.ledger.state, self._books.work
        measured = (ledger.histories[trial] for trial in work.measuring.values())
        return Status(
            experiment=self._manifest.experiment.experiment,
            state=state,
            reason=self._scaler.reason,
            notes=tuple(self._machines.shortages.notes.values()),
            trials=self.durable_counts,
            instances=tuple(map(_describe, self._machines.by_name.values())),
            builds_left=len(work.unbuilt),
            snapshots_unmeasured=sum(len(h.snapshots) - h.measured for h in measured),
            lost_attempts=ledger.lost_attempts,
            preemptions=self._earlier_preemptions + self._machines.preemptions,
            time_left_s=self._scaler.time_left_s,
            estimated_spend_usd=self._spend_usd(now),
            budget_usd=self._manifest.experiment.budget_usd,
            deadline_at=self._manifest.deadline_at,
            emulated=self._manifest.emulated,
            launch=self._manifest.launch,
            updated_at=now,
            stale_at=now + STALE_AFTER_S,
        )

    def _spend_usd(self, now: float) -> float | None:
        return round(self._bill.spend_usd(now), 6) if self._bill.is_priced else None


def _describe(machine: Machine) -> Instance:
    state = "running" if machine.phase is Phase.READY else str(machine.phase)
    if machine.condemned:
        state = "deleting"
    elif machine.link is None:
        state = "booting" if machine.vm and machine.vm.state is VmState.RUNNING else "pending"
    elif machine.link.report.paused:
        state = "paused"
    running = machine.link.busy_slots if machine.link and not machine.condemned else 0
    return Instance(
        name=machine.name,
        zone=machine.pool.zone,
        state=state,
        running=running,
        reason=machine.reason,
    )
