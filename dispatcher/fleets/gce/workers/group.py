"""One managed instance group, kept in step with what the loop has asked for.

Callers only note their requests and read the newest listing. Other threads make the calls.
"""

import dataclasses
import math
import threading
from collections.abc import Callable, Iterable
from functools import partial
from time import monotonic

from dispatcher.fleets.gce.ownership import VmSpec
from dispatcher.fleets.gce.remedies import explain
from dispatcher.fleets.gce.workers.changes import REFUSALS, Change, Changes
from dispatcher.fleets.gce.workers.members import creation_error, pending, read_member
from dispatcher.fleets.protocol import FleetBroken, FleetUnreachable, Obstacle, Vm, VmStatus
from dispatcher.planning.pools import Pool
from gcp.compute import Collection, Compute, Ref
from gcp.discovery import Json
from gcp.errors import CloudError, Kind
from gcp.retries import tolerating

# The most that a zonal group holds, and lists in one consistent piece.
CAPACITY = 1000

LISTING_PERIOD_S = 1.0
_IDLE_LISTING_PERIOD_S = 10.0
STALE_S = 30.0
# For so long after Google accepted a VM, a listing without it is taken to lag.
_LAG_S = 30.0


class NotListedYet(FleetUnreachable):
    """An adopted group's first listing is under way, which is no fault."""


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
        self._lock, self._providing = threading.Lock(), threading.Lock()
        self._listed: dict[str, Vm] = {}
        self._withdrawn: set[str] = set()  # deleted before any listing showed them
        self._listed_at = -math.inf if adopted else monotonic()
        self._opened_at = monotonic()
        self._listing_error = "Google is slow to list it"
        self._broken: Exception | None = None
        self._changed, self._closed = threading.Event(), threading.Event()
        self._creating, self._deleting, self._forcing = (
            Changes(
                send,
                self._lock,
                pause_s=LISTING_PERIOD_S,
                on_answer=self._changed.set,
                on_failure=partial(self._note_failure, doing),
            )
            for send, doing in (
                (self._create, "create VMs"),
                (self._delete, "delete VMs"),
                (self._force, "delete VMs"),
            )
        )
        threading.Thread(target=self._keep_listing, name=ref.name, daemon=True).start()

    def names(self) -> set[str]:
        with self._lock:
            return {*self._listed, *self._creating.by_name, *self._deleting.by_name}

    def vms(self) -> list[Vm]:
        with self._lock:
            now = monotonic()
            if self._broken is not None:
                raise self._broken
            if self._listed_at == -math.inf and now - self._opened_at <= STALE_S:
                raise NotListedYet(self.ref.name)
            if now - self._listed_at > STALE_S:
                raise FleetUnreachable(f"{self.ref.name} in {self.ref.zone}: {self._listing_error}")
            creating, deleting = self._creating.by_name, self._deleting.by_name
            asked = {n: pending(n, self.pool, c.problem(now)) for n, c in creating.items()}
            leaving = {n: self._leaving(n, c, now) for n, c in deleting.items()}
            return [*(asked | self._listed | leaving).values()]

    def launch(self, names: Iterable[str]) -> None:
        self._creating.add(names)

    def delete(self, names: set[str]) -> None:
        with self._lock:
            for name in names:
                if self._creating.by_name.pop(name, None):
                    self._withdrawn.add(name)
        self._deleting.add(names)

    def close(self) -> None:
        self._closed.set()
        self._changed.set()
        self._creating.close()
        self._deleting.close()
        self._forcing.close()

    def join(self, deadline: float) -> None:
        """Wait, after `close`, for a creation that is under way."""
        self._creating.join(deadline)

    def _leaving(self, name: str, change: Change, now: float) -> Vm:
        vm = self._listed.get(name) or Vm(name, self.pool, VmStatus.DELETING)
        problem = change.problem(now)
        obstacle, detail = (Obstacle.ERROR, str(problem)) if problem else (None, "")
        return dataclasses.replace(vm, state=VmStatus.DELETING, obstacle=obstacle, detail=detail)

    def _note_failure(self, doing: str, error: Exception) -> None:
        if isinstance(error, CloudError):
            error = FleetBroken(explain(f"{doing} in {self.ref.zone}", error))
        self._broken = error

    def _create(self, names: list[str]) -> None:
        with self._providing:
            if not self._provided:
                self._provide()
                self._provided = True
        with self._lock:
            names = [name for name in names if name in self._creating.by_name]
        try:
            if names:
                self._compute.create_members(self.ref, names)
        except CloudError as error:
            self._provided &= error.kind is not Kind.NOT_FOUND
            raise
        finally:
            # A deletion that overtook this request found nothing to delete.
            with self._lock:
                overtaken = self._withdrawn.intersection(names)
                self._withdrawn -= overtaken
                for name in overtaken:
                    self._deleting.by_name.pop(name, None)
            self._deleting.add(overtaken)

    def _delete(self, names: list[str]) -> None:
        with tolerating(Kind.NOT_FOUND):
            self._compute.delete_members(self.ref, names)

    def _force(self, names: list[str]) -> None:
        """Past a group that does not do it, since a VM that runs bills and keeps its place."""
        for name in names:
            self._compute.delete(Ref(Collection.INSTANCES, name, self.ref.zone), wait=False)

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
                refusals = refusals + 1 if error.is_lasting else 0
                if refusals == REFUSALS:
                    return self._note_failure("list VMs", error)
                self._changed.wait(LISTING_PERIOD_S)
            except Exception as error:  # noqa: BLE001 (raised again in the loop's thread)
                return self._note_failure("list VMs", error)
            else:
                self._changed.wait(_listing_period_s(len(self.names())))
        return None

    def _list(self) -> list[Json]:
        with tolerating(Kind.NOT_FOUND):
            return self._compute.members(self.ref)
        return []  # it is not made yet, or was deleted with all its VMs

    def _take_in(self, members: list[Json], started_at: float) -> None:
        listed = {member["name"]: read_member(member, self.pool) for member in members}
        creating, deleting = self._creating.by_name, self._deleting.by_name
        with self._lock:
            self._listed, self._listed_at = listed, monotonic()
            self._listing_error = "Google is slow to list it"
            for name, change in [*creating.items()]:
                if name in listed or change.accepted_at + _LAG_S < started_at:
                    del creating[name]
            for name, change in [*deleting.items()]:
                if change.accepted_at < started_at:
                    del deleting[name]
            for name in self._forcing.by_name.keys() - listed.keys():
                del self._forcing.by_name[name]
            overdue = [
                name
                for name, change in deleting.items()
                if change.is_stuck(started_at)
                and name in listed
                and listed[name].state is VmStatus.RUNNING
            ]
        self._forcing.add(overdue)
        if error := next((e for e in map(creation_error, members) if e and e.is_lasting), None):
            self._note_failure("create a VM", error)
