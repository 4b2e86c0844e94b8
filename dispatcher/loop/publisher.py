"""What the loop tells the world: the status file, and samples of the fleet for the report."""

import contextlib
import math
from collections.abc import Callable

from msgspec.structs import replace

from dispatcher.fleets.protocol import VmStatus
from dispatcher.loop.ports import Clock
from dispatcher.loop.tasks.work import Work
from dispatcher.loop.vms.bill import GUARDS_S, Bill
from dispatcher.loop.vms.deletions import describe_stuck
from dispatcher.loop.vms.scaler import Scaler
from dispatcher.loop.vms.tracked import TrackedVm
from dispatcher.loop.vms.tracker import Tracker
from dispatcher.planning.planner import NO_ROOM
from dispatcher.planning.vm_states import GIVEN_UP, LEAVING
from dispatcher.store.ledger.records import FleetSample, Sampled
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import (
    Instance,
    PoolStatus,
    Price,
    ScalingEvent,
    State,
    Status,
    write_status,
)
from dispatcher.wording import counted
from measurer.shared.messages import CoreHolder
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable

LEAST_GAP_S = 1.0
LONGEST_GAP_S = 10.0
STALE_AFTER_S = 120.0
MOST_EVENTS = 20


class Publisher:
    def __init__(
        self,
        manifest: Manifest,
        store: Filestore,
        work: Work,
        vms: Tracker,
        scaler: Scaler,
        bill: Bill,
        on_status: Callable[[Status], None] | None,
        clock: Clock,
        write_gap_s: float,
    ) -> None:
        self._write_gap_s = write_gap_s
        self._manifest = manifest
        self._store = store
        self._work = work
        self._vms = vms
        self._scaler = scaler
        self._bill = bill
        self._on_status = on_status
        self._clock = clock
        self._opened_at = clock.now()
        self._sampled_at = self._looked_at = self._written_at = -math.inf
        self._last: Status | None = None
        self._sample: FleetSample | None = None
        self._scaling: tuple[ScalingEvent, ...] = ()
        self._is_local = not manifest.experiment.in_cloud
        earlier = work.ledger.state.last_sample
        self._earlier_preemptions = earlier.sample.preemptions if earlier else 0
        self.note_committed()

    def note_committed(self) -> None:
        self._trials, self._comparisons = self._work.counts(), self._work.comparison_counts()
        self._awaiting_measurement = self._work.awaiting_measurement()

    def sample(self, now: float, *, closing: bool = False, anyway: bool = False) -> None:
        living = [vm for vm in self._vms.by_name.values() if vm.state not in GIVEN_UP]
        links = [vm.link for vm in living if vm.link]
        sample = FleetSample(
            at=self._clock.wall(),
            vms=len(living),
            slots=sum(link.heartbeat.slots for link in links),
            busy_slots=sum(link.busy_slots for link in links),
            preemptions=self._earlier_preemptions + self._vms.preemptions,
            spend_usd=self._spend_usd(now),
        )
        last = None if closing or anyway else self._sample
        if last and (last.vms, last.slots) == (sample.vms, sample.slots):
            gap_s = min(60.0, (now - self._opened_at) / 100)
            if now - self._sampled_at < gap_s or replace(last, at=sample.at) == sample:
                return
        self._sample, self._sampled_at = sample, now
        usd_per_hour = 0.0 if closing else self._bill.usd_per_hour
        deadline_at = self._manifest.deadline_at
        gone_by = deadline_at + GUARDS_S if deadline_at and usd_per_hour else None
        self._work.ledger.add(Sampled(sample=sample, usd_per_hour=usd_per_hour, gone_by=gone_by))

    def publish(self, now: float, state: State, control: str, deadline_at: float | None) -> None:
        if now - self._looked_at < LEAST_GAP_S:
            return
        self._looked_at = now
        status = replace(self.status(now, state), control=control, deadline_at=deadline_at)
        gist = replace(status, updated_at=0, stale_at=0, time_left_s=None, estimated_spend_usd=None)
        if self._on_status:
            self._on_status(status)
        if now - self._written_at >= (LONGEST_GAP_S if gist == self._last else self._write_gap_s):
            with contextlib.suppress(FilestoreUnavailable):
                write_status(self._store, status)
                self._last, self._written_at = gist, now

    def status(self, now: float, state: State) -> Status:
        ledger, tasks, wall = self._work.ledger.state, self._work.tasks, self._clock.wall()
        self._take_news(wall)
        return Status(
            experiment=self._manifest.experiment.experiment,
            state=state,
            reason=self._reason(now, state),
            notes=tuple(self._vms.shortages.notes.values()),
            trials=self._trials,
            first_failure=ledger.first_failure,
            trials_awaiting_measurement=self._awaiting_measurement,
            comparisons=self._comparisons,
            instances=tuple(_describe(vm, self._is_local) for vm in self._vms.by_name.values()),
            pools=() if self._is_local else self._pools(now),
            scaling=self._scaling,
            cores_held_by=self._cores_held_by(),
            builds_left=len(tasks.builds.outstanding),
            builds_running=tasks.builds.running(),
            snapshots_unmeasured=sum(map(tasks.measurements.unmeasured, tasks.measurements.trials)),
            lost_attempts=ledger.lost_attempts,
            preemptions=self._earlier_preemptions + self._vms.preemptions,
            time_left_s=self._scaler.time_left_s,
            estimated_spend_usd=self._spend_usd(now),
            prices=self._prices(),
            budget_usd=self._manifest.experiment.budget_usd,
            deadline_at=self._manifest.deadline_at,
            emulated=self._manifest.emulated,
            launch=self._manifest.launch,
            updated_at=wall,
            stale_at=wall + STALE_AFTER_S,
        )

    def _take_news(self, wall: float) -> None:
        events = (
            ScalingEvent(
                at=wall,
                action=action,
                vms=count,
                machine_type=pool.machine_type,
                zone=pool.zone,
                spot=pool.spot,
                reason=str(reason),
            )
            for (action, pool, reason), count in self._vms.news.items()
        )
        if not self._is_local:
            self._scaling = (*self._scaling, *events)[-MOST_EVENTS:]
        self._vms.news.clear()

    def _pools(self, now: float) -> tuple[PoolStatus, ...]:
        """Lanes that use the same machines have a pool each, which users see as one."""
        pools: dict[tuple[str, str, bool], PoolStatus] = {}
        for view in self._vms.shortages.views(now):
            pool = view.pool
            other = pools.get(key := (pool.machine_type, pool.zone, pool.spot))
            pools[key] = PoolStatus(
                machine_type=pool.machine_type,
                zone=pool.zone,
                spot=pool.spot,
                preemptions=self._vms.preempted[pool] + (other.preemptions if other else 0),
                trouble=view.trouble.removeprefix("is ") or (other.trouble if other else ""),
            )
        return tuple(pools.values())

    def _reason(self, now: float, state: State) -> str:
        """The planner sees only the VMs that can work, and not why the others cannot."""
        vms, reason = [*self._vms.by_name.values()], self._scaler.reason
        held = sum(vm.is_held and vm.is_supply for vm in vms) if state == "running" else 0
        has_queue = self._manifest.experiment.slurm is not None
        queued = [vm.listed.detail for vm in vms if has_queue and vm.is_queued and vm.listed]
        causes = (
            queued and f"{len(queued)} waiting in the queue ({'; '.join(dict.fromkeys(queued))})",
            held and f"{counted(held, 'worker')} paused by `measure-worker pause`",
            describe_stuck(vms, self._manifest.experiment.max_instances, now),
            not ((held or queued) and reason == NO_ROOM) and reason,
        )
        return "; ".join(str(cause) for cause in causes if cause)

    def _cores_held_by(self) -> tuple[CoreHolder, ...]:
        links = (vm.link for vm in self._vms.by_name.values() if vm.link and vm.is_supply)
        return next(filter(None, (link.heartbeat.cores_held_by for link in links)), ())

    def _prices(self) -> tuple[Price, ...]:
        prices = self._bill.prices
        pools = () if self._is_local else prices.pools
        return tuple(dict.fromkeys(map(prices.of, pools)))

    def _spend_usd(self, now: float) -> float | None:
        return round(self._bill.spend_usd(now), 6) if self._bill.is_priced else None


def _describe(vm: TrackedVm, is_local: bool) -> Instance:
    state = str(vm.state) if vm.state in LEAVING else "running"
    if vm.state in GIVEN_UP:
        state = "deleting"
    elif vm.link is None:
        state = "booting" if vm.is_listed_as(VmStatus.RUNNING) else "pending"
    elif vm.link.heartbeat.paused:
        state = "paused"
    link = None if vm.state in GIVEN_UP else vm.link
    return Instance(
        name=vm.name,
        zone=vm.pool.zone,
        state=state,
        running=link.busy_slots if link else 0,
        slots=link.heartbeat.slots if link else 0,
        spot=None if is_local else vm.pool.spot,
        reason=vm.listed.detail if vm.is_queued and vm.listed else vm.reason,
        is_queued=vm.is_queued,
        machine_type=vm.pool.machine_type,
        cpus=vm.link.heartbeat.cpus if vm.link else None,
    )
