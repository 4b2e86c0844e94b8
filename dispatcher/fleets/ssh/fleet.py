"""SSH hosts as a fleet. Each host is a pool, and a "VM" is a worker on it.

A VM is queued until its host has been reached, for however many tries that takes. Workers end
with their connections, so a new dispatcher has none to adopt.
"""

import math
import time
from collections.abc import Callable, Sequence

import msgspec

from dispatcher.config import Host
from dispatcher.fleets.protocol import FleetBroken, Vm, VmStatus
from dispatcher.fleets.ssh.session import Access, End, Session
from dispatcher.planning.hosts import pool_of
from dispatcher.planning.pools import Pool

_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 30.0
_HOPELESS_WAIT_S = 600.0
_GRACE_S = 30.0
_SLOW_START_S = 60.0  # no task waits longer for a host that is still connecting


class _HostState(msgspec.Struct):
    host: Host
    has_served: bool = False
    trouble: End | None = None  # since a worker last came up on it
    troubled_since: float = math.inf
    wait_s: float = 0.0
    retry_at: float = -math.inf

    @property
    def is_hopeless(self) -> bool:
        """A host that is still booting may refuse a login that it has accepted before."""
        kind = self.trouble and self.trouble.kind
        return kind == "unfit" or (kind == "refused" and not self.has_served)


class _Worker(msgspec.Struct):
    pool: Pool
    session: Session | None = None
    dialled_at: float = 0.0
    kill_at: float | None = None  # set once it is deleted
    end: End | None = None  # if it ended after the loop had heard of it


class SshFleet:
    name_prefix = "ssh"

    def __init__(
        self,
        hosts: Sequence[Host],
        access: Access,
        boot_timeout_s: float,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._hosts = {pool_of(host): _HostState(host) for host in hosts}
        self.pools = tuple(self._hosts)
        self._access, self._boot_timeout_s, self._now = access, boot_timeout_s, now
        self._workers: dict[str, _Worker] = {}
        self._notes: dict[str, str] = {}

    def notes(self) -> dict[str, str]:
        """The first trouble of each kind on each host."""
        return self._notes

    def usable_hosts(self) -> set[str]:
        """Those with no known trouble. One that has been released can be called back."""
        usable = {pool.zone for pool, state in self._hosts.items() if state.trouble is None}
        for worker in self._workers.values():
            is_starting = worker.session and not worker.session.has_served
            if is_starting and self._now() - worker.dialled_at > _SLOW_START_S:
                usable.discard(worker.pool.zone)
        return usable

    def set_aside(self, host: str, reason: str) -> None:
        """Its worker is listed as preempted, so the loop deletes it."""
        pool, end = pool_of(Host(host=host)), End("unfit", reason)
        self._note(self._hosts[pool], end)
        for worker in self._workers.values():
            if worker.pool == pool and worker.session:
                worker.end = end

    def observe(self) -> tuple[Vm, ...]:
        for name, worker in list(self._workers.items()):
            self._advance(name, worker)
        if any(worker.kill_at is None for worker in self._workers.values()):
            self._check_hope()
        return tuple(self._listed(name, worker) for name, worker in self._workers.items())

    def launch(self, pool: Pool, names: Sequence[str]) -> None:
        for name in names:
            self._advance(name, self._workers.setdefault(name, _Worker(pool)))

    def delete(self, pool: Pool, names: Sequence[str]) -> None:
        for name in names:
            if (worker := self._workers.get(name)) and worker.kill_at is None:
                session = worker.session
                if session and session.has_served and not session.is_responsive:
                    self._note(self._hosts[worker.pool], End("disconnected", "it fell silent"))
                self._dismiss(name, worker)

    def console(self, name: str) -> str:
        worker = self._workers.get(name)
        return worker.end.text if worker and worker.end else ""

    def teardown(self) -> tuple[str, ...]:
        """A worker that is cut off is not waited for. It leaves by itself."""
        for name, worker in list(self._workers.items()):
            self._advance(name, worker, may_dial=False)
        for name, worker in list(self._workers.items()):
            self._dismiss(name, worker)
        give_up_at = time.monotonic() + 2 * _GRACE_S
        while self._workers and time.monotonic() < give_up_at:
            time.sleep(0.005)
            self.observe()
        return tuple(f"the connection to {worker.pool.zone}" for worker in self._workers.values())

    def close(self) -> None:
        """No other dispatcher could use these workers."""
        self.teardown()

    def _dismiss(self, name: str, worker: _Worker) -> None:
        if worker.kill_at is None:
            worker.kill_at = self._now() + _GRACE_S
            if worker.session:
                worker.session.ask_to_stop()
        self._advance(name, worker)

    def _advance(self, name: str, worker: _Worker, *, may_dial: bool = True) -> None:
        state, session, now = self._hosts[worker.pool], worker.session, self._now()
        if worker.kill_at is not None:
            if session and (now >= worker.kill_at or not session.is_responsive):
                session.kill()
            # One that has no worker yet may be waiting minutes for pip.
            if session is None or session.end or not session.is_connected:
                del self._workers[name]
        elif worker.end:
            return
        elif session is None:
            if may_dial and now >= state.retry_at:
                self._dial(name, worker, state)
        elif end := session.end:
            state.has_served |= session.has_served
            worker.session, worker.end = None, end if session.has_served else None
            self._note(state, end)
        elif session.has_served:
            state.has_served, state.trouble, state.troubled_since = True, None, math.inf
            if now - worker.dialled_at > _LONGEST_WAIT_S:
                state.wait_s = 0.0
        elif now - worker.dialled_at > self._boot_timeout_s:
            session.kill()

    def _dial(self, name: str, worker: _Worker, state: _HostState) -> None:
        try:
            worker.session, worker.dialled_at = Session(name, state.host, self._access), self._now()
        except OSError as error:
            self._note(state, End("disconnected", f"cannot start ssh: {error}"))

    def _note(self, state: _HostState, end: End) -> None:
        now, host = self._now(), state.host.host
        state.trouble, state.troubled_since = end, min(state.troubled_since, now)
        state.wait_s = min(max(2 * state.wait_s, _FIRST_WAIT_S), _LONGEST_WAIT_S)
        state.retry_at = now + (_HOPELESS_WAIT_S if state.is_hopeless else state.wait_s)
        self._notes.setdefault(f"{host} {end.kind}", f"trouble on {host}: {end.text}")

    def _check_hope(self) -> None:
        """Hosts that have worked are waited for, since they may only be rebooting."""
        lines, overdue = [], self._now() - self._boot_timeout_s
        for state in self._hosts.values():
            if (end := state.trouble) is None:
                return
            if state.has_served and not state.is_hopeless and state.troubled_since > overdue:
                return
            lines.append(f"{state.host.host}: {end.text}")
        self._notes.clear()  # the error says it all
        remedy = (
            "  -> check that `ssh HOST` logs in with no question, or run `dispatcher doctor FILE`"
        )
        raise FleetBroken("\n".join(["no host can run trials", *lines, remedy]))

    def _listed(self, name: str, worker: _Worker) -> Vm:
        pool, trouble = worker.pool, self._hosts[worker.pool].trouble
        if worker.kill_at is not None:
            return Vm(name, pool, VmStatus.DELETING)
        if end := worker.end:
            state = VmStatus.STOPPED if end.kind == "crashed" else VmStatus.PREEMPTED
            return Vm(name, pool, state, detail=f"{pool.zone}: {_last_line(end)}")
        if worker.session and worker.session.is_connected:
            return Vm(name, pool, VmStatus.RUNNING)
        detail = _last_line(trouble) if trouble else "connecting"
        return Vm(name, pool, VmStatus.QUEUED, detail=detail)


def _last_line(end: End) -> str:
    return end.text.partition("\n  -> ")[0].rpartition("\n")[2].strip()
