"""One managed instance group, kept in step with what the loop has asked for.

Callers only note their requests and read the newest listing. One thread makes the changes, one at a
time, and another lists, so a stuck operation delays nothing but this group's next change.
"""

import math
import threading
from collections.abc import Callable, Iterable
from time import monotonic

from dispatcher.fleets.gce.members import OBSTACLES, creation_error, read_member
from dispatcher.fleets.gce.ownership import VmSpec
from dispatcher.fleets.gce.remedies import explain
from dispatcher.fleets.protocol import FleetBroken, FleetUnreachable, Vm, VmStatus
from dispatcher.planning.pools import Pool
from gcp.compute import Compute, Ref
from gcp.discovery import Json
from gcp.errors import CloudError, Kind

# The most that a zonal group holds, and lists in one consistent piece.
CAPACITY = 1000

LISTING_PERIOD_S = 1.0
_IDLE_LISTING_PERIOD_S = 10.0
STALE_S = 30.0
# For so long after Google accepted a VM, a listing without it is taken to lag.
_LAG_S = 30.0
# A refusal may be a race, as with a name that a lost request did create. Three in a row are not.
_REFUSALS = 3
_LASTING = {Kind.DENIED, Kind.NO_CREDENTIALS, Kind.API_DISABLED, Kind.INVALID, Kind.NOT_FOUND}
_UNSENT = math.inf


def _listing_period_s(vms: int) -> float:
    """Parsing a long listing takes time from the loop, so a large group is listed less often."""
    return LISTING_PERIOD_S * max(1, vms / 200) if vms else _IDLE_LISTING_PERIOD_S


class Group:
    def __init__(
        self,
        compute: Compute,
        ref: Ref,
        pool: Pool,
        spec: VmSpec,
        *,
        provide: Callable[[], None],
        adopted: bool,
    ) -> None:
        """`provide` makes the group, or brings it up to date. It is called before the first VM."""
        self.ref, self.pool, self.spec = ref, pool, spec
        self._compute, self._provide = compute, provide
        self._provided = False
        self._lock = threading.Lock()
        self._listed: dict[str, Vm] = {}
        self._listed_at = -math.inf if adopted else monotonic()
        # Names, each with the time at which Google accepted the request.
        self._creating: dict[str, float] = {}
        self._deleting: dict[str, float] = {}
        self._change_error: CloudError | None = None
        self._listing_error = "it has not been listed yet"
        self._broken: Exception | None = None
        self._asked, self._changed, self._closed = (threading.Event() for _ in range(3))
        self._threads = [
            threading.Thread(target=self._guarded, args=[work], name=ref.name, daemon=True)
            for work in (self._keep_changing, self._keep_listing)
        ]
        for thread in self._threads:
            thread.start()

    def names(self) -> set[str]:
        with self._lock:
            return {*self._listed, *self._creating, *self._deleting}

    def vms(self) -> list[Vm]:
        with self._lock:
            if self._broken is not None:
                raise self._broken
            if monotonic() - self._listed_at > STALE_S:
                raise FleetUnreachable(f"{self.ref.name} in {self.ref.zone}: {self._listing_error}")
            error = self._change_error
            obstacle, detail = (OBSTACLES.get(error.kind), str(error)) if error else (None, "")
            asked = {
                n: Vm(n, self.pool, VmStatus.PENDING, obstacle, detail) for n in self._creating
            }
            leaving = {name: Vm(name, self.pool, VmStatus.DELETING) for name in self._deleting}
            return [*(asked | self._listed | leaving).values()]

    def launch(self, names: Iterable[str]) -> None:
        with self._lock:
            self._creating |= dict.fromkeys(names, _UNSENT)
        self._asked.set()

    def delete(self, names: Iterable[str]) -> None:
        with self._lock:
            for name in names:
                self._creating.pop(name, None)
                self._deleting.setdefault(name, _UNSENT)
        self._asked.set()

    def close(self) -> None:
        for event in (self._closed, self._asked, self._changed):
            event.set()

    def join(self, timeout_s: float) -> None:
        """Wait, after `close`, for a change that is under way."""
        self._threads[0].join(timeout_s)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # noqa: BLE001 (raised again in the loop's thread)
            self._broken = error

    def _keep_changing(self) -> None:
        failures = refusals = 0
        while self._asked.wait() and not self._closed.is_set():
            self._asked.clear()
            try:
                self._send(self._deleting, self._delete_members)
                self._send(self._creating, self._create_members)
                self._change_error, failures, refusals = None, 0, 0
            except CloudError as error:
                self._change_error = error
                self._provided &= error.kind is not Kind.NOT_FOUND
                failures += 1
                refusals = refusals + 1 if error.kind in _LASTING else 0
                if refusals == _REFUSALS:
                    raise FleetBroken(explain(f"change VMs in {self.ref.zone}", error)) from error
                self._changed.set()
                self._closed.wait(min(LISTING_PERIOD_S * failures, 10))
                self._asked.set()

    def _send(self, requests: dict[str, float], change: Callable[[list[str]], None]) -> None:
        with self._lock:
            names = [name for name, accepted_at in requests.items() if accepted_at == _UNSENT]
        if names:
            change(names)
            with self._lock:
                requests |= {name: monotonic() for name in names if name in requests}
            self._changed.set()

    def _create_members(self, names: list[str]) -> None:
        if not self._provided:
            self._provide()
            self._provided = True
        with self._lock:
            names = [name for name in names if name in self._creating]
        if names:
            self._compute.create_members(self.ref, names)

    def _delete_members(self, names: list[str]) -> None:
        try:
            self._compute.delete_members(self.ref, names)
        except CloudError as error:
            if error.kind is not Kind.NOT_FOUND:
                raise

    def _keep_listing(self) -> None:
        refusals = 0
        while not self._closed.is_set():
            self._changed.clear()
            started_at = monotonic()
            try:
                self._take_in(self._list(), started_at)
                refusals = 0
            except CloudError as error:
                self._listing_error = str(error)
                refusals = refusals + 1 if error.kind in _LASTING else 0
                if refusals == _REFUSALS:
                    raise FleetBroken(explain(f"list VMs in {self.ref.zone}", error)) from error
                self._changed.wait(LISTING_PERIOD_S)
            else:
                self._changed.wait(_listing_period_s(len(self.names())))

    def _list(self) -> list[Json]:
        try:
            return self._compute.members(self.ref)
        except CloudError as error:
            if error.kind is not Kind.NOT_FOUND:
                raise
        return []  # it is not made yet, or was deleted with all its VMs

    def _take_in(self, members: list[Json], started_at: float) -> None:
        listed = {member["name"]: read_member(member, self.pool) for member in members}
        with self._lock:
            self._listed, self._listed_at = listed, monotonic()
            self._listing_error = "Google is slow to list it"
            for name, accepted_at in [*self._creating.items()]:
                if name in listed or accepted_at + _LAG_S < started_at:
                    del self._creating[name]
            for name, accepted_at in [*self._deleting.items()]:
                if accepted_at < started_at:
                    del self._deleting[name]
        for error in filter(None, map(creation_error, members)):
            if error.kind in _LASTING:
                self._broken = FleetBroken(explain(f"create a VM in {self.ref.zone}", error))
                return
