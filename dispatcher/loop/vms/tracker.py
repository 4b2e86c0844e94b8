"""Each VM from the request for it until it is known to be gone. This is where one is given up.

Nothing else changes a VM's state. A replacement needs no path of its own: supply has fallen and
demand has not, so the next plan adds a VM.
"""

import contextlib
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from dispatcher.config import Experiment
from dispatcher.fleets.pace import Pace
from dispatcher.fleets.protocol import (
    Fleet,
    FleetBroken,
    FleetUnreachable,
    Obstacle,
    PartlyListed,
    Vm,
    VmStatus,
)
from dispatcher.fleets.site import ADMIT_VMS
from dispatcher.loop.vms import deletions
from dispatcher.loop.vms.bill import Bill
from dispatcher.loop.vms.failed_starts import FailedStarts
from dispatcher.loop.vms.shortages import Shortages
from dispatcher.loop.vms.tracked import TrackedVm
from dispatcher.loop.workers.link import WorkerLink
from dispatcher.planning.pools import Pool
from dispatcher.planning.vm_states import COMING, GIVEN_UP, LEAVING, TRANSITIONS, VmEvent, VmState
from dispatcher.store.ledger.records import VmChanged
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.status import ScalingAction
from measurer.shared.messages import LossCause

ASK_AGAIN_S = 10.0


class Tracker:
    def __init__(
        self,
        fleet: Fleet,
        experiment: Experiment,
        pace: Pace,
        bill: Bill,
        ledger: Ledger,
        now: float,
        on_loss: Callable[[TrackedVm, LossCause, str], None],
    ) -> None:
        self.by_name: dict[str, TrackedVm] = {}
        self.shortages = Shortages(fleet.pools)
        self.failed_starts = FailedStarts()
        self.boot_s = pace.boot_s
        self.preempted: Counter[Pool] = Counter()
        # How many VMs each thing was done to, and why, since the publisher last emptied this.
        self.news: Counter[tuple[ScalingAction, Pool, str]] = Counter()
        self._fleet = fleet
        self._experiment = experiment
        self._pace = pace
        self._bill = bill
        self._ledger = ledger
        self._on_loss = on_loss
        self._names = (f"{fleet.name_prefix}-{ledger.term:x}-{n}" for n in itertools.count(1))
        self._boots = 0
        self._listed_at = self._deaf_until = -math.inf
        # Release 0.1.0 stored no machine type.
        pools = {(p.zone, p.lane, name): p for p in fleet.pools for name in (p.machine_type, "")}
        for vm in ledger.state.vms.values():
            pool = pools.get((vm.zone, vm.lane, vm.machine_type)) or pools.get(
                (vm.zone, vm.lane, "")
            )
            bill.open(vm.name, self.find(vm.name, now, pool).pool, now)
        for name in ledger.state.running_on:
            self.find(name, now)

    @property
    def preemptions(self) -> int:
        return self.preempted.total()

    @property
    def has_listing(self) -> bool:
        return self._listed_at > -math.inf

    def find(self, name: str, now: float, pool: Pool | None = None) -> TrackedVm:
        """The VM of this name, adopted if this dispatcher did not ask for it."""
        if name not in self.by_name:
            pool = pool or self._fleet.pools[0]
            state = VmState.CONDEMNED if name in self._ledger.state.condemned else VmState.ADOPTED
            self.by_name[name] = TrackedVm(name, pool, state, now, now, now + self._pace.lag_s)
            if state is VmState.ADOPTED:
                self._bill.open(name, pool, now)
            else:
                self.by_name[name].given_up_at = now
        return self.by_name[name]

    def is_foreign(self, name: str) -> bool:
        """Whether no dispatcher has made up this name, and no listing has shown it."""
        pattern = rf"{re.escape(self._fleet.name_prefix)}-[0-9a-f]+-\d+"
        return name not in self.by_name and not re.fullmatch(pattern, name)

    def room(self, now: float) -> int:
        """How many more VMs `max_instances` allows, and the fleet's queue if it has one."""
        vms, most = self.by_name.values(), self._experiment.max_instances
        room = most - len(vms) + deletions.not_counted(vms, most, now)
        if self._pace.most_queued is not None:
            waiting = sum(vm.is_queued or (vm.state in COMING and not vm.listed) for vm in vms)
            room = min(room, self._pace.most_queued - waiting)
        return max(0, room)

    def has_worker(self, vm: TrackedVm) -> bool:
        return vm.link is not None or vm.name in self._ledger.state.running_on

    def add(self, pool: Pool, count: int, reason: str, now: float) -> None:
        for name in itertools.islice(self._names, count):
            vm = self.by_name[name] = TrackedVm(
                name, pool, VmState.PLANNED, now, now, reason=reason
            )
            self._bill.open(name, pool, now)
            self._record(vm, "requested")
            self.news["requested", pool, reason] += 1

    def change(self, vm: TrackedVm, event: VmEvent, now: float, reason: str | None = None) -> None:
        before, vm.state = vm.state, TRANSITIONS[vm.state].get(event, vm.state)
        if vm.state is before:
            return
        vm.reason = reason or vm.reason
        if vm.state is VmState.CONDEMNED:
            vm.given_up_at = now
            self._record(vm, "condemned")
        elif vm.state is VmState.GONE:
            del self.by_name[vm.name]
            self._bill.close(vm.name, now)
            self._record(vm, "gone")
            if vm.link is not None:
                self.shortages.note_release()
        elif vm.state is VmState.PLANNED:
            # The request came to nothing, or its VM came and went unseen, and was billed.
            self._bill.close(vm.name, now)
            self._bill.open(vm.name, vm.pool, now)
        elif vm.state is VmState.UNTRIED:
            if self._pace.most_queued is None:  # a wait in a queue costs nothing, and is no boot
                self._boots += 1
                self.boot_s += (now - vm.since - self.boot_s) / min(self._boots, 20)
            self.shortages.note_boot(vm.pool, vm.since)
            self.failed_starts.note_boot(vm.pool)

    def connect(self, vm: TrackedVm, link: WorkerLink, now: float) -> None:
        """A worker has spoken from it for the first time."""
        if vm.link is None:
            self._note_existence(vm, now)
        vm.link = link
        self.change(vm, VmEvent.HEARD, now)

    def note_start(self, vm: TrackedVm, now: float) -> None:
        self.change(vm, VmEvent.STARTED_TASK, now)
        self.failed_starts.note_start()

    def note_cut_off(self, name: str, reason: str, now: float, remedy: str = ADMIT_VMS) -> None:
        """A worker cannot reach Redis. That means nothing if Redis was down, or it has since."""
        vm = self.by_name.get(name)
        if vm is not None and vm.state in COMING and vm.since > self._deaf_until:
            self.change(vm, VmEvent.CONDEMN, now, reason)
            self.news["lost", vm.pool, f"worker {reason}"] += 1
            if not self._has_working_vm():
                raise FleetBroken(f"the worker on {name} {reason}\n  -> {remedy}")
            self.shortages.note(vm.pool, Obstacle.BROKEN, reason, now)

    def excuse_silence(self, now: float) -> None:
        """When it was the dispatcher that could not hear."""
        self._deaf_until = now
        for vm in self.by_name.values():
            vm.heard_at = now

    def note_teardown(self, now: float) -> None:
        for vm in list(self.by_name.values()):
            self.change(vm, VmEvent.CONDEMN, now)
            self._on_loss(vm, "stopped", "the run was stopped")
            self.change(vm, VmEvent.TORN_DOWN, now)

    def list_vms(self) -> Sequence[Vm] | None:
        try:
            listing = self._fleet.observe()
        except PartlyListed as partly:
            self.shortages.note_unlisted(partly.unlisted)
            return partly.vms
        except FleetUnreachable:
            return None
        self.shortages.note_unlisted({})
        return listing

    def review(self, listing: Sequence[Vm] | None, as_of: float, now: float) -> None:
        """Judge every VM. Since `as_of`, take the listing and then read the last heartbeats."""
        if listing is not None:
            self._take_in(listing, now)
            self._listed_at = as_of
        for vm in list(self.by_name.values()):
            is_known = listing is not None and not self._is_unlisted(vm)
            is_missing = is_known and vm.listed is None and as_of >= vm.listed_by
            if is_missing:
                self.change(vm, VmEvent.MISSING, now)
            if vm.state in LEAVING and vm.link:
                self.change(vm, VmEvent.EMPTIED if vm.link.is_drained else VmEvent.DRAIN, now)
            if vm.state is VmState.CONDEMNED and vm.is_listed_as(VmStatus.DELETING):
                self.change(vm, VmEvent.ACCEPTED, now)
            if VmEvent.CONDEMN in TRANSITIONS[vm.state]:
                self._check_alive(vm, is_missing, as_of - vm.heard_at, now)
            elif vm.state in GIVEN_UP:
                self._check_deletion(vm, now)

    def requests(self, now: float) -> list[TrackedVm]:
        """Those whose creation or deletion the fleet is to be asked for, or asked again."""
        return [
            vm
            for vm in self.by_name.values()
            if vm.state is VmState.PLANNED
            or (
                vm.state in GIVEN_UP
                and not vm.is_listed_as(VmStatus.DELETING)
                and now - vm.deleted_at >= ASK_AGAIN_S
            )
        ]

    def apply(self, requests: Sequence[TrackedVm], now: float) -> None:
        """Call this only when the ledger has nothing uncommitted."""
        wanted = [vm for vm in requests if vm.state is VmState.PLANNED]
        for vm in self._ask(
            self._fleet.delete, (vm for vm in requests if vm.state in GIVEN_UP), now
        ):
            vm.deleted_at = now
        for vm in wanted:
            vm.listed_by = now + ASK_AGAIN_S + self._pace.lag_s
        self._ask(self._fleet.launch, wanted, now)

    def _ask(
        self, call: Callable[[Pool, Sequence[str]], None], vms: Iterable[TrackedVm], now: float
    ) -> list[TrackedVm]:
        by_pool = defaultdict(list)
        for vm in vms:
            by_pool[vm.pool].append(vm)
        accepted = []
        for pool, members in by_pool.items():
            with contextlib.suppress(FleetUnreachable):
                call(pool, [vm.name for vm in members])
                accepted += members
        for vm in accepted:
            self.change(vm, VmEvent.ACCEPTED, now)
        return accepted

    def _take_in(self, listing: Sequence[Vm], now: float) -> None:
        for listed in listing:
            vm = self.find(listed.name, now, listed.pool)
            if vm.pool != listed.pool and vm.state not in GIVEN_UP:
                self._bill.open(vm.name, listed.pool, vm.since)
            vm.pool = listed.pool
            if vm.link is None:
                self._note_existence(vm, now)
                self.change(vm, VmEvent.LISTED, now)
        by_name = {listed.name: listed for listed in listing}
        for vm in self.by_name.values():
            if vm.name in by_name or not self._is_unlisted(vm):
                vm.listed = by_name.get(vm.name)

    def _is_unlisted(self, vm: TrackedVm) -> bool:
        """One that no listing has shown may be in any pool, if it was only read of or heard."""
        unlisted = self.shortages.unlisted
        is_placed = vm.listed is not None or vm.state in COMING
        return vm.pool in unlisted or (
            bool(unlisted) and not is_placed and vm.state not in GIVEN_UP
        )

    def _check_deletion(self, vm: TrackedVm, now: float) -> None:
        if vm.listed and vm.listed.is_off:
            self._bill.close(vm.name, now)
        if why := deletions.why_stuck(vm, now):
            self.shortages.note_stuck(vm.pool, f"{vm.name}: {why}")

    def _note_existence(self, vm: TrackedVm, now: float) -> None:
        if vm.listed is None:
            vm.listed_by = now + self._pace.lag_s

    def _record(self, vm: TrackedVm, stage: Literal["requested", "condemned", "gone"]) -> None:
        zone, lane, machine_type = vm.pool.zone, vm.pool.lane, vm.pool.machine_type
        self._ledger.add(
            VmChanged(name=vm.name, zone=zone, lane=lane, stage=stage, machine_type=machine_type)
        )

    def _check_alive(self, vm: TrackedVm, is_missing: bool, quiet_s: float, now: float) -> None:
        listed = vm.listed
        # A listing may be stale, so a worker that still speaks outweighs it.
        if is_missing and vm.state is not VmState.PLANNED and quiet_s > 2 * self._pace.heartbeat_s:
            self._lose(vm, "preempted", "its machine disappeared", now)
        elif listed and listed.state is VmStatus.PREEMPTED:
            self._lose(vm, "preempted", listed.detail or "its VM was preempted", now)
        elif vm.is_listed_as(VmStatus.DELETING):
            self._lose(vm, "preempted", "its VM was deleted", now)
        elif listed and (listed.state is VmStatus.STOPPED or listed.obstacle is Obstacle.BROKEN):
            self._lose(vm, "crashed", listed.detail or "its worker stopped", now)
        elif listed and listed.obstacle and vm.link is None:
            self._withdraw(vm, listed.obstacle, listed.detail, now)
        elif vm.is_queued and not self.has_worker(vm):
            vm.heard_at = now  # boot_timeout counts from the end of the wait
        elif self.has_worker(vm):
            if quiet_s > self._experiment.worker_timeout:
                self._lose(vm, "silent", f"its worker was silent for {quiet_s:.0f} s", now)
        elif quiet_s > self._experiment.boot_timeout:
            if listed is None or listed.state is VmStatus.PENDING:
                said = listed.detail if listed and listed.detail else "no error was given"
                self._withdraw(vm, Obstacle.ERROR, f"none within {quiet_s:.0f} s: {said}", now)
            else:
                self._lose(vm, "silent", f"no worker came up in {quiet_s:.0f} s", now)

    def _withdraw(self, vm: TrackedVm, obstacle: Obstacle, detail: str, now: float) -> None:
        self.shortages.note(vm.pool, obstacle, detail, now)
        self._bill.cancel(vm.name)
        self.change(vm, VmEvent.CONDEMN, now, f"withdrawn: {obstacle}")
        self.news["cancelled", vm.pool, detail if obstacle is Obstacle.ERROR else obstacle] += 1
        if obstacle is Obstacle.ERROR and vm.listed and not self._is_unlisted(vm):
            self.failed_starts.note_error(vm.pool, vm.since, now)
            pools = [pool for pool in self._fleet.pools if pool.lane == vm.pool.lane]
            if self.failed_starts.keep_failing(pools) and not self._has_working_vm():
                raise FleetBroken(
                    f"no VM could be created in any zone, again and again; last, in "
                    f"{vm.pool.zone}: {detail}\n  -> mend what that names, or try another "
                    "cloud_compute_zone or runner_machine_type; then run again"
                )

    def _lose(self, vm: TrackedVm, cause: LossCause, detail: str, now: float) -> None:
        was = vm.state
        self.change(vm, VmEvent.CONDEMN, now, detail)
        if vm.is_listed_as(VmStatus.PREEMPTED, VmStatus.STOPPED):
            self._bill.close(vm.name, now)
        # The detail speaks of one attempt, and the news may be of many VMs.
        self.news["lost", vm.pool, detail.removeprefix("its VM was ").removeprefix("its ")] += 1
        self._on_loss(vm, cause, detail)
        # One that was only ever read of in the ledger may have gone in any way.
        if cause == "preempted" and (was is not VmState.ADOPTED or vm.listed):
            self.preempted[vm.pool] += 1
        if was not in COMING and was is not VmState.UNTRIED:
            return
        if cause == "preempted":
            self.failed_starts.note_unused_preemption(vm.since, now)
        elif self._is_to_blame(vm, cause) and self.failed_starts.note_failed_boot():
            self._give_up_on_pool(vm, detail, now)

    def _is_to_blame(self, vm: TrackedVm, cause: LossCause) -> bool:
        if vm.listed is None or self._is_unlisted(vm):
            return False
        if cause == "silent":
            # Unless a listing shows that it outlived its last word, it may have been preempted.
            lag_s = self._pace.lag_s
            if vm.link is None:
                lag_s = min(lag_s, self._experiment.boot_timeout / 2)
            return self._listed_at - lag_s > vm.heard_at
        # It may have powered off for want of a dispatcher.
        return not (vm.since < self._deaf_until and vm.is_listed_as(VmStatus.STOPPED))

    def _has_working_vm(self) -> bool:
        return any(vm.state is VmState.READY or vm.state in LEAVING for vm in self.by_name.values())

    def _give_up_on_pool(self, vm: TrackedVm, detail: str, now: float) -> None:
        """For a while if other VMs work, and else for good."""
        if self._has_working_vm():
            self.shortages.note(vm.pool, Obstacle.BROKEN, detail, now)
            return
        console = ""
        with contextlib.suppress(FleetUnreachable):
            console = self._fleet.console(vm.name).strip()
        raise FleetBroken(
            f"{self.failed_starts.failed_boots} workers in a row failed before starting any trial; "
            f"last: {detail}"
            + (f"\nThe console of {vm.name} ends:\n{console}" if console else "")
            + "\n  -> `dispatcher doctor FILE` checks the set-up; or raise boot_timeout"
        )
