"""Each VM from the request for it until it is known to be gone."""

import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from dispatcher.config import Experiment
from dispatcher.fleets.pace import Pace
from dispatcher.fleets.protocol import Fleet, FleetBroken, FleetUnreachable, Obstacle, Vm, VmState
from dispatcher.loop.bill import Bill
from dispatcher.loop.link import WorkerLink
from dispatcher.loop.shortages import Shortages
from dispatcher.planning.pools import Pool
from dispatcher.planning.views import Phase
from dispatcher.store.ledger.records import VmChanged
from dispatcher.store.ledger.writer import Ledger
from measurer.shared.messages import LossCause

ASK_AGAIN_S = 10.0
MAX_DUDS = 3


@dataclass(eq=False)
class Machine:
    name: str
    pool: Pool
    since: float
    heard_at: float
    # An earlier dispatcher's VM may be busy, though this one has not heard from it.
    inherited: bool = False
    expected_to_speak: bool = False
    known_to_exist: bool = False
    # Until then, a listing that lacks it may only be behind.
    listed_by: float = -math.inf
    vm: Vm | None = None
    link: WorkerLink | None = None
    has_worked: bool = False
    neglected: bool = False  # it may have powered off for want of a dispatcher
    draining: bool = False
    condemned: bool = False
    delete_accepted: bool = False
    asked_at: float = -math.inf
    reason: str = ""

    @property
    def phase(self) -> Phase:
        if self.link is None and not self.inherited:
            return Phase.BOOTING
        if not self.draining:
            return Phase.READY
        return Phase.DRAINED if self.link and self.link.is_drained else Phase.DRAINING

    @property
    def is_owed(self) -> bool:
        if self.condemned:
            return not (self.vm and self.vm.state is VmState.DELETING)
        return not self.known_to_exist and self.asked_at == -math.inf

    @property
    def is_supply(self) -> bool:
        return not self.condemned and not (self.link and self.link.report.leaving)


class Machines:
    def __init__(
        self,
        fleet: Fleet,
        experiment: Experiment,
        pace: Pace,
        bill: Bill,
        ledger: Ledger,
        now: float,
        on_loss: Callable[[Machine, LossCause, str], None],
    ) -> None:
        self.by_name: dict[str, Machine] = {}
        self.shortages = Shortages(fleet.pools)
        self.boot_s = pace.boot_s
        self.preemptions = 0
        # Fleets in a row that were preempted before anything started on them.
        self.barren_rounds = 0
        self.has_listing = False
        self._fleet = fleet
        self._experiment = experiment
        self._gone_after_s = 2 * pace.heartbeat_s
        self._lag_s = pace.lag_s
        self._bill = bill
        self._ledger = ledger
        self._on_loss = on_loss
        self._names = (f"{fleet.name_prefix}-{ledger.term:x}-{n}" for n in itertools.count(1))
        self._boots = 0
        self._duds = 0
        self._barren_at = self._listed_at = -math.inf
        pools = {(pool.zone, pool.lane): pool for pool in fleet.pools}
        for vm in ledger.state.vms.values():
            bill.open(vm.name, self.find(vm.name, now, pools.get((vm.zone, vm.lane))).pool, now)
        for name in ledger.state.running_on:
            self.find(name, now).expected_to_speak = True

    def find(self, name: str, now: float, pool: Pool | None = None) -> Machine:
        """The machine of this name, adopted if this dispatcher did not ask for it."""
        if name not in self.by_name:
            machine = Machine(name, pool or self._fleet.pools[0], now, now, inherited=True)
            self._note_existence(machine, now)
            machine.condemned = name in self._ledger.state.condemned
            self.by_name[name] = machine
            if not machine.condemned:
                self._bill.open(name, machine.pool, now)
        return self.by_name[name]

    def launch(self, pool: Pool, count: int, reason: str, now: float) -> None:
        for name in itertools.islice(self._names, count):
            self.by_name[name] = Machine(name, pool, now, now, reason=reason)
            self._bill.open(name, pool, now)
            self._record(self.by_name[name], "requested")

    def condemn(self, machine: Machine, reason: str) -> None:
        machine.condemned, machine.reason, machine.asked_at = True, reason, -math.inf
        if machine.name not in self._ledger.state.condemned:
            self._record(machine, "condemned")

    def forget(self, machine: Machine, now: float) -> None:
        """It is known to be gone."""
        del self.by_name[machine.name]
        self._bill.close(machine.name, now)
        self._record(machine, "gone")

    def note_first_report(self, machine: Machine, now: float) -> None:
        self._note_existence(machine, now)
        if not machine.inherited:
            self._boots += 1
            self.boot_s += (now - machine.since - self.boot_s) / min(self._boots, 20)
            self.shortages.note_boot(machine.pool, machine.since)

    def note_work(self, machine: Machine) -> None:
        machine.has_worked = True
        self._duds = self.barren_rounds = 0

    def excuse_silence(self, now: float) -> None:
        """When it was the dispatcher that could not hear."""
        for machine in self.by_name.values():
            machine.heard_at, machine.neglected = now, True

    def list_vms(self) -> Sequence[Vm] | None:
        try:
            return self._fleet.observe()
        except FleetUnreachable:
            return None

    def review(self, listing: Sequence[Vm] | None, as_of: float, now: float) -> None:
        """Judge every machine. Since `as_of`, take the listing and then read its last words."""
        if listing is not None:
            self.has_listing, self._listed_at = True, as_of
            listed = {vm.name: vm for vm in listing}
            for vm in listing:
                machine = self.find(vm.name, now, vm.pool)
                if machine.pool != vm.pool and not machine.condemned:
                    self._bill.open(vm.name, vm.pool, machine.since)
                machine.pool = vm.pool
                self._note_existence(machine, now)
            for machine in self.by_name.values():
                machine.vm = listed.get(machine.name)
        for machine in list(self.by_name.values()):
            is_absent = listing is not None and machine.vm is None and as_of >= machine.listed_by
            if machine.condemned:
                self._review_condemned(machine, is_absent, now)
            else:
                self._review_living(machine, is_absent, as_of - machine.heard_at, now)

    def requests(self, now: float) -> list[Machine]:
        """Those whose launch or deletion the listing does not show yet."""
        return [m for m in self.by_name.values() if m.is_owed and now - m.asked_at >= ASK_AGAIN_S]

    def apply(self, requests: Sequence[Machine], now: float) -> None:
        """Call this only when the ledger has nothing uncommitted."""
        for machine in self._ask(self._fleet.delete, (m for m in requests if m.condemned), now):
            machine.delete_accepted = True
        wanted = [machine for machine in requests if not machine.condemned]
        for machine in wanted:
            machine.listed_by = now + ASK_AGAIN_S + self._lag_s
        self._ask(self._fleet.launch, wanted, now)

    def _note_existence(self, machine: Machine, now: float) -> None:
        if not machine.known_to_exist:
            machine.known_to_exist, machine.listed_by = True, now + self._lag_s

    def _record(self, machine: Machine, stage: Literal["requested", "condemned", "gone"]) -> None:
        pool = machine.pool
        self._ledger.add(VmChanged(name=machine.name, zone=pool.zone, lane=pool.lane, stage=stage))

    def _ask(
        self, call: Callable[[Pool, Sequence[str]], None], machines: Iterable[Machine], now: float
    ) -> list[Machine]:
        by_pool = defaultdict(list)
        for machine in machines:
            by_pool[machine.pool].append(machine)
        accepted = []
        for pool, members in by_pool.items():
            with contextlib.suppress(FleetUnreachable):
                call(pool, [machine.name for machine in members])
                accepted += members
        for machine in accepted:
            machine.asked_at = now
        return accepted

    def _review_condemned(self, machine: Machine, is_absent: bool, now: float) -> None:
        if machine.vm is not None:
            machine.delete_accepted |= machine.vm.state is VmState.DELETING
        elif is_absent and machine.delete_accepted:
            self.forget(machine, now)
            if machine.link is not None:
                self.shortages.note_release()

    def _review_living(self, machine: Machine, is_absent: bool, quiet_s: float, now: float) -> None:
        vm = machine.vm
        if vm is None:
            # A listing may be stale, so a worker that still speaks outweighs it.
            if is_absent and machine.known_to_exist and quiet_s > self._gone_after_s:
                self._lose(machine, "preempted", "its machine disappeared", now)
            elif is_absent and not machine.known_to_exist and not machine.is_owed:
                # The request came to nothing, or its VM came and went unseen, and was billed.
                self._bill.close(machine.name, now)
                self._bill.open(machine.name, machine.pool, now)
                machine.asked_at = -math.inf
        elif vm.state is VmState.PREEMPTED:
            self._lose(machine, "preempted", "its VM was preempted", now)
        elif vm.state is VmState.DELETING:
            self._lose(machine, "preempted", "its VM was deleted", now)
        elif vm.state is VmState.STOPPED or vm.obstacle is Obstacle.BROKEN:
            self._lose(machine, "crashed", vm.detail or "its worker stopped", now)
        elif vm.obstacle is not None and machine.link is None:
            self._withdraw(machine, vm.obstacle, vm.detail, now)
        if machine.condemned:
            return
        if machine.expected_to_speak:
            if quiet_s > self._experiment.worker_timeout:
                self._lose(machine, "silent", f"its worker was silent for {quiet_s:.0f} s", now)
        elif quiet_s > self._experiment.boot_timeout:
            if vm is None or vm.state is VmState.PENDING:
                self._withdraw(machine, Obstacle.STOCKOUT, f"none within {quiet_s:.0f} s", now)
            else:
                self._lose(machine, "silent", f"no worker came up in {quiet_s:.0f} s", now)

    def _withdraw(self, machine: Machine, obstacle: Obstacle, detail: str, now: float) -> None:
        self.shortages.note(machine.pool, obstacle, detail, now)
        self._bill.cancel(machine.name)
        self.condemn(machine, f"withdrawn: {obstacle}")

    def _lose(self, machine: Machine, cause: LossCause, detail: str, now: float) -> None:
        self.condemn(machine, detail)
        if machine.vm and machine.vm.state in (VmState.PREEMPTED, VmState.STOPPED):
            self._bill.close(machine.name, now)
        self._on_loss(machine, cause, detail)
        # One that was only ever read of in the ledger may have gone in any way.
        if cause == "preempted" and (machine.link or machine.vm or not machine.inherited):
            self.preemptions += 1
        if machine.has_worked or machine.inherited or machine.draining:
            return
        if cause == "preempted":
            if machine.since >= self._barren_at:
                self.barren_rounds, self._barren_at = self.barren_rounds + 1, now
        elif self._is_to_blame(machine, cause):
            self._count_dud(machine, detail, now)

    def _is_to_blame(self, machine: Machine, cause: LossCause) -> bool:
        if machine.vm is None:
            return False
        if cause == "silent":
            # Unless a listing shows that it outlived its last word, it may have been preempted.
            return self._listed_at - self._lag_s > machine.heard_at
        return not (machine.neglected and machine.vm.state is VmState.STOPPED)

    def _count_dud(self, machine: Machine, detail: str, now: float) -> None:
        self._duds += 1
        if self._duds < MAX_DUDS:
            return
        if any(other.has_worked and not other.condemned for other in self.by_name.values()):
            self.shortages.note(machine.pool, Obstacle.BROKEN, detail, now)
            return
        console = ""
        with contextlib.suppress(FleetUnreachable):
            console = self._fleet.console(machine.name).strip()
        raise FleetBroken(
            f"{self._duds} workers in a row failed before starting any trial; last: {detail}"
            + (f"\nThe console of {machine.name} ends:\n{console}" if console else "")
        )
