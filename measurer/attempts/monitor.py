"""Lets threads share a `WorkerState`: it makes each change under a lock, and wakes who must act."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from measurer.attempts.attempt import Attempt
from measurer.errors import Unfit
from measurer.processes.core_pool import CorePool, Lease
from measurer.processes.lock_folder import lock_folder
from measurer.processes.wakeup import Wakeup
from measurer.shared.cores import allowed_cpus, count_slots, usable_cores
from measurer.shared.cpu_lists import format_cpus
from measurer.shared.messages import (
    Abandoned,
    CoreHolder,
    Ended,
    Event,
    Heartbeat,
    LossCause,
    Orders,
)
from measurer.shared.recipe import Recipe
from measurer.shared.results import Host
from measurer.shared.tasks import BlockTask, BuildTask, MeasureTask, Task
from measurer.shared.worker_state import WorkerState


class StateMonitor:
    """Other modules only read `state`, with `lock` held if several things have to agree."""

    def __init__(
        self,
        host: Host,
        *,
        cores_each: int,
        cpus: frozenset[int] | None,
        most_slots: int | None,
        widest: int | None = None,
    ) -> None:
        name = f"{host.name}-{os.urandom(4).hex()}"
        self.state = WorkerState[Attempt](name, host, time.monotonic())
        self.lock = threading.RLock()
        self.news = Wakeup()  # set when a heartbeat may be due
        self.refusal: str | None = None
        self.cores_held_by: tuple[CoreHolder, ...] = ()
        self._changed = threading.Condition(self.lock)
        self._allowed = allowed_cpus()
        self._first_cpus = cpus or self._allowed
        try:
            count_slots(cpus, widest or cores_each)
        except ValueError as error:
            raise Unfit(str(error)) from None
        self.cores = CorePool(
            usable_cores(self._first_cpus),
            per_trial=cores_each,
            widest=widest,
            most_slots=most_slots,
            pinned=self._allowed is not None,
            folder=lock_folder(),
            changed=self._changed,
        )

    def wait_for(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        with self.lock:
            return bool(self._changed.wait_for(condition, timeout_s))

    def wait_for_change(self, timeout_s: float) -> None:
        with self.lock:
            self._changed.wait(timeout_s)

    def obey(self, orders: Orders) -> None:
        with self.lock:
            cpus = self.state.orders.cpus
            self.state.obey(orders, time.monotonic())
            if self.state.orders.cpus != cpus:
                self._move_to(orders.cpus)
                self.state.note_cpus(self.cores.cpus)
            self._wake()

    def pause_here(self, paused: bool) -> None:
        with self.lock:
            self.state.pause_here(paused)
            self._wake()

    def leave(self, cause: LossCause, detail: str) -> None:
        with self.lock:
            self.state.leave(cause, detail)
            self._wake()

    def retire(self, cause: LossCause, detail: str) -> None:
        with self.lock:
            self.state.retire(cause, detail)
            self._wake()

    def refuse(self, reason: str) -> None:
        with self.lock:
            self.refusal = self.refusal or reason
            self.leave("stopped", reason)

    def lose_touch(self) -> None:
        with self.lock:
            self.state.lose_touch()
            self._changed.notify_all()

    def tick(self, orphan_s: float) -> None:
        with self.lock:
            self.state.tick(time.monotonic(), orphan_s)
            if self.state.leaving:
                self._wake()

    def start_taking(self, give_up: Callable[[], bool]) -> Lease | None:
        """Wait for the cores that a job would start on."""
        with self.lock:
            if lease := self.cores.acquire(lambda: not self.state.open_for_jobs or give_up()):
                self.state.start_taking()
            return lease

    def cores_for(self, task: Task, recipe: Recipe) -> int:
        """A block holds its widest trial's. A build or a measurement takes one slot."""
        if self.cores.widest == self.cores.per_trial or isinstance(task, BuildTask | MeasureTask):
            return self.cores.per_trial
        trials = task.trials if isinstance(task, BlockTask) else (task,)
        widest = max(recipe.with_settings(trial.settings).cores for trial in trials)
        return min(widest, self.cores.widest)

    def trade(self, lease: Lease, count: int, job: str) -> Lease | None:
        """Swap a lease for one of `count` cores. None if the job is given back first.

        No other job is taken meanwhile, so narrow trials cannot starve a wide one.
        """
        with self.lock, self.cores.going_first(lambda: self.state.holds(job)):
            self.cores.release(lease)
            return self.cores.acquire(lambda: not self.state.holds(job), count, resuming=True)

    def hold(self, job: str) -> None:
        with self.lock:
            self.state.hold(job, time.monotonic())

    def stop_taking(self) -> None:
        with self.lock:
            self.state.stop_taking()
            if not self.state.open_for_jobs:
                self._wake()

    def give_back(self, job: str) -> None:
        """The caller sends the heartbeat."""
        with self.lock:
            self.state.give_back(job)

    def begin(self, attempt: Attempt, *, last: bool) -> bool:
        with self.lock:
            now = attempt.began_at = time.monotonic()
            return self.state.begin(attempt, now, unix_time=time.time(), last=last) is not None

    def comply(self, attempt: Attempt, generation: int | None) -> None:
        with self.lock:
            was_behind = self.state.is_behind(attempt)
            self.state.comply(attempt, generation)
            if was_behind:
                self._wake()

    def record(self, event: Event) -> int | None:
        with self.lock:
            self.news.set()
            return self.state.record(event)

    def end(self, attempt: Attempt, event: Ended | Abandoned) -> None:
        """This is no news yet, so that one heartbeat can carry it and the next start."""
        with self.lock:
            self.state.end(event, time.monotonic())
            if attempt.waits or self.state.leaving:
                self._changed.notify_all()

    def spawn(self, attempt: Attempt, params: dict[str, str]) -> str:
        with self.lock:
            self.news.set()
            return self.state.spawn(attempt, params).child

    def await_rows(self, attempt: Attempt, children: Sequence[str]) -> bool:
        """False if the attempt ends first."""
        state, wanted = self.state, set(children)
        with self.lock:
            state.start_waiting(attempt, wanted)
            if attempt.waiting:
                attempt.wakeup.set()
                self.news.set()
            self.wait_for(lambda: attempt.rows.keys() >= wanted or attempt.id not in state.attempts)
            state.stop_waiting(attempt, wanted)
            self.news.set()
            return attempt.id in state.attempts

    def has_news(self) -> bool:
        with self.lock:
            return self.state.has_news

    def heartbeat(self) -> Heartbeat:
        with self.lock:
            heartbeat = self.state.heartbeat(time.monotonic(), self.cores.slots)
            if self.cores_held_by and self.cores.kept_out_s():
                return replace(heartbeat, cores_held_by=self.cores_held_by)
            return heartbeat

    def abandon_all(self) -> None:
        with self.lock:
            self.state.abandon_all(time.monotonic())
            self._changed.notify_all()

    def final_heartbeat(self) -> Heartbeat | None:
        with self.lock:
            return self.state.final_heartbeat(time.monotonic(), self.cores.slots)

    def _wake(self) -> None:
        for attempt in self.state.attempts.values():
            if attempt.revoked or self.state.is_behind(attempt):
                attempt.wakeup.set()
        self._changed.notify_all()
        self.news.set()

    def _move_to(self, cpus: tuple[int, ...] | None) -> None:
        if self._allowed is None:
            return
        try:
            wanted = self._first_cpus if cpus is None else self._allowed.intersection(cpus)
            self.cores.move_to(usable_cores(wanted))
        except ValueError as error:
            print(
                f"measure-worker: not moving to CPUs {format_cpus(cpus or ())}: {error}",
                file=sys.stderr,
            )
