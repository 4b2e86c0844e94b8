"""Lends whole physical cores, which no other worker on the machine can then have.

Each core has two lock files. `core-N` is held while the core is in use. `core-N.next` is held while
waiting for it, and is needed to take it, so a worker that gives a core back cannot take it again
ahead of one that waits. The kernel drops both locks when their holder dies.
"""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from measurer.errors import FilesDeleted
from measurer.processes.polling import next_look_s
from measurer.shared.cores import Core, choose_cores, slots_on


class Lease(msgspec.Struct, frozen=True, eq=False):
    cores: tuple[Core, ...]
    cpus: tuple[int, ...] | None  # None where the system has no affinity
    locks: tuple[int, ...]


class CorePool:
    """All its state is guarded by `changed`, which it notifies when cores come back.

    A slot is `per_trial` cores. A lease may have any number up to `widest`.
    """

    def __init__(
        self,
        cores: Sequence[Core],
        *,
        per_trial: int,
        most_slots: int | None,
        pinned: bool,
        folder: Path,
        changed: threading.Condition,
        widest: int | None = None,
    ) -> None:
        self.per_trial = per_trial
        self.widest = widest or per_trial
        self._most_slots = most_slots
        self._pinned = pinned
        self._folder = folder
        self._changed = changed
        self._leases: set[Lease] = set()
        self._claims: dict[int, int] = {}
        self._waiters = 0
        self._refused_at: float | None = None
        self._first: list[Callable[[], bool]] = []
        self.move_to(cores)

    def move_to(self, cores: Sequence[Core]) -> None:
        """Lend only these from now on. Raises `ValueError` if some trial would not fit."""
        slots_on(cores, self.widest)
        fitting = slots_on(cores, self.per_trial)
        with self._changed:
            self.slots = min(fitting, self._most_slots or fitting)
            self.cores = tuple(cores)
            self.cpus = tuple(core.cpu for core in cores) if self._pinned else None
            self._permitted = frozenset(cores)
            self._drop_claims()

    def permits(self, lease: Lease) -> bool:
        return self._permitted.issuperset(lease.cores)

    def held(self) -> list[int]:
        with self._changed:
            return [core.id for lease in self._leases for core in lease.cores]

    def kept_out_s(self) -> float:
        """How long it has been waiting without a single core, since others have them."""
        refused_at = self._refused_at
        return 0.0 if refused_at is None or self._leases else time.monotonic() - refused_at

    @contextlib.contextmanager
    def going_first(self, is_ready: Callable[[], bool]) -> Iterator[None]:
        """For a task that the worker has taken: whenever it is ready, no new trial gets cores."""
        with self._changed:
            self._first.append(is_ready)
        try:
            yield
        finally:
            with self._changed:
                self._first.remove(is_ready)
                self._changed.notify_all()

    def acquire(
        self, give_up: Callable[[], bool], count: int | None = None, *, resuming: bool = False
    ) -> Lease | None:
        """Wait for that many cores, or else for one slot's."""
        with self._changed:
            began = time.monotonic()
            self._waiters += 1
            try:
                while not give_up():
                    behind = not resuming and any(is_ready() for is_ready in self._first)
                    if behind or len(self._leases) >= self.slots:
                        self._changed.wait()
                    elif lease := self._try_to_take(count or self.per_trial):
                        return lease
                    else:
                        self._refused_at = began
                        self._changed.wait(next_look_s(time.monotonic() - began))
                return None
            finally:
                self._waiters -= 1
                self._refused_at = None
                if not self._waiters:
                    self._drop_claims()

    def take_if_free(self, count: int | None = None) -> Lease | None:
        with self._changed:
            has_room = len(self._leases) < self.slots
            lease = self._try_to_take(count or self.per_trial) if has_room else None
            if not self._waiters:
                self._drop_claims()
            return lease

    def take_spare(self, most: int) -> list[Lease]:
        """Slots that are free now, unless a task that the worker has taken is waiting for some."""
        leases: list[Lease] = []
        with self._changed:
            while len(leases) < most and not any(is_ready() for is_ready in self._first):
                if (lease := self.take_if_free()) is None:
                    break
                leases.append(lease)
        return leases

    def release(self, lease: Lease) -> None:
        with self._changed:
            self._leases.remove(lease)
            for lock in lease.locks:
                os.close(lock)
            self._changed.notify_all()

    def _try_to_take(self, count: int) -> Lease | None:
        ours = {core.id for lease in self._leases for core in lease.cores}
        free: dict[Core, int] = {}
        for core in self.cores:
            if core.id in ours or not self._claim(core):
                continue
            if (lock := self._lock(f"core-{core.id}")) is not None:
                free[core] = lock
                if sum(other.package == core.package for other in free) == count:
                    break
        chosen = choose_cores(free, count) or ()
        for core in free.keys() - chosen:
            os.close(free[core])
        # Two workers that each kept too few claims would wait for each other for ever.
        if chosen or len(self._claims) < count:
            self._drop_claims()
        if not chosen:
            return None
        cpus = tuple(sorted(core.cpu for core in chosen)) if self._pinned else None
        lease = Lease(chosen, cpus, tuple(free[core] for core in chosen))
        self._leases.add(lease)
        return lease

    def _claim(self, core: Core) -> bool:
        if core.id not in self._claims and (lock := self._lock(f"core-{core.id}.next")) is not None:
            self._claims[core.id] = lock
        return core.id in self._claims

    def _drop_claims(self) -> None:
        while self._claims:
            os.close(self._claims.popitem()[1])

    def _lock(self, name: str) -> int | None:
        try:
            lock = _open_for_everyone(f"{self._folder}/{name}")
        except FileNotFoundError:
            raise FilesDeleted(self._folder) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock


def _open_for_everyone(path: str) -> int:
    """In a sticky folder, `O_CREAT` is refused for a file that another user has made."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        return os.open(path, flags)
    except FileNotFoundError:
        try:
            made = os.open(path, flags | os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return os.open(path, flags)
    os.fchmod(made, 0o444)
    return made
