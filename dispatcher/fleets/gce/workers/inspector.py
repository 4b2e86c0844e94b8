"""Learns what a group's listing does not say: which VMs were preempted, and which are broken."""

import dataclasses
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

from dispatcher.fleets.gce.machines import boot
from dispatcher.fleets.gce.workers.members import STOPPING
from dispatcher.fleets.protocol import Obstacle, Vm, VmStatus
from gcp.compute import Collection, Compute, Ref
from gcp.errors import CloudError

# A preemption's record may come a little after its VM has stopped.
RECORD_LAG_S = 10.0
# However large the fleet: a bad image or a missing permission shows on any of its VMs.
_CONSOLES_PER_ROUND = 2
CONSOLE_BYTES = 16384


@dataclass
class _Case:
    vm: Vm
    spot: bool
    up_since: float | None = None
    stopped_since: float | None = None
    next_look_at: float = 0.0
    id: str = ""  # a listing no longer gives it once the VM is gone
    preempted: bool = False
    asked_at: float = -math.inf  # when its zone's preemptions were last listed
    pause_s: float = 0.0  # between that listing and the next
    console: str = ""

    @property
    def broken(self) -> bool:
        return boot.WORKER_FAILED in self.console

    def unexplained(self, now: float) -> bool:
        """Whether it is going or gone, and may yet turn out to have been preempted."""
        # It waits for one listing from after the record was due, unless listings hang.
        is_open = max(self.asked_at, now - 2 * RECORD_LAG_S) < self._record_due_at
        return self.vm.state is VmStatus.STOPPED and self.spot and not self.preempted and is_open

    @property
    def ask_at(self) -> float:
        return min(self.asked_at + self.pause_s, self._record_due_at)

    @property
    def _record_due_at(self) -> float:
        return math.inf if self.stopped_since is None else self.stopped_since + RECORD_LAG_S

    def watched(self, now: float, watch_s: float) -> bool:
        young = self.up_since is not None and now - self.up_since < watch_s
        return self.vm.state is VmStatus.RUNNING and young and not self.broken


class Inspector:
    def __init__(self, compute: Compute, boot_timeout_s: float) -> None:
        self._watch_s = boot_timeout_s + boot.LINGER_S
        self._compute = compute
        self._cases: dict[str, _Case] = {}
        self._lock = threading.Lock()

    def refine(self, listed: Sequence[tuple[Vm, bool]]) -> tuple[Vm, ...]:
        """Add what is known to a listing of VMs, each with whether it is Spot. Makes no call."""
        now = monotonic()
        with self._lock:
            self._cases = {vm.name: self._cases.get(vm.name) or _Case(vm, s) for vm, s in listed}
            return tuple(_verdict(self._cases[vm.name], vm, now) for vm, _ in listed)

    def look_for_preemptions(self) -> None:
        """Google rations filtered listings, so ask one zone at most, and less often each time."""
        now = monotonic()
        open_cases = [case for case in self._all_cases() if case.unexplained(now)]
        due = [case for case in open_cases if case.ask_at <= now]
        if not due:
            return
        zone, ids = min(due, key=lambda case: case.asked_at).vm.pool.zone, set[str]()
        try:
            ids = self._compute.preempted(zone)
        finally:
            with self._lock:
                for case in (case for case in open_cases if case.vm.pool.zone == zone):
                    case.preempted = bool(case.id) and case.id in ids
                    case.asked_at = now
                    case.pause_s = min(2 * case.pause_s or RECORD_LAG_S / 10, RECORD_LAG_S / 2)

    def look_at_consoles(self) -> None:
        now = monotonic()
        watched = (case for case in self._all_cases() if case.watched(now, self._watch_s))
        due = (case for case in watched if case.next_look_at <= now)
        for case in sorted(due, key=lambda case: case.next_look_at)[:_CONSOLES_PER_ROUND]:
            case.next_look_at = now + (now - (case.up_since or now)) / 5
            self._read_console(case, timeout_s=10)

    def console(self, name: str) -> str:
        case = self._cases.get(name)
        if case is None:
            return ""
        if case.vm.state is VmStatus.RUNNING and not case.broken:
            self._read_console(case, timeout_s=2)
        return case.console

    def _all_cases(self) -> list[_Case]:
        with self._lock:
            return [*self._cases.values()]

    def _read_console(self, case: _Case, *, timeout_s: float) -> None:
        vm = Ref(Collection.INSTANCES, case.vm.name, case.vm.pool.zone)
        try:
            text = self._compute.console(vm, last_bytes=CONSOLE_BYTES, timeout_s=timeout_s)
        except CloudError:
            return  # it is not up yet, or no longer: what was last seen still stands
        case.console = boot.last_lines(text, until=boot.WORKER_FAILED)


def _verdict(case: _Case, vm: Vm, now: float) -> Vm:
    case.vm, case.id = vm, vm.id or case.id
    if vm.state is VmStatus.RUNNING:
        case.up_since = case.up_since or now
        if case.broken:
            return dataclasses.replace(vm, obstacle=Obstacle.BROKEN, detail=boot.WORKER_FAILED)
    elif vm.state is VmStatus.STOPPED:
        if vm.detail != STOPPING:
            case.stopped_since = case.stopped_since or now
        if case.preempted:
            return dataclasses.replace(vm, state=VmStatus.PREEMPTED, detail="")
        if case.unexplained(now):
            # Calling it stopped too early would count a preemption against the fleet's health.
            return dataclasses.replace(vm, state=VmStatus.RUNNING)
    return vm
