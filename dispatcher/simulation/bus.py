"""Redis in memory: the dispatcher's `Bus`, and the workers' end of it."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

from dispatcher.loop.ports import BusUnreachable
from dispatcher.simulation.clock import VirtualClock
from measurer.shared.messages import Heartbeat, Lane, Orders
from measurer.shared.tasks import Task


class Listener(Protocol):
    @property
    def wants_job(self) -> bool: ...

    def take(self, job: str, tasks: Sequence[Task]) -> None: ...

    def obey(self, orders: Orders) -> None: ...


class MemoryBus:
    def __init__(self, clock: VirtualClock) -> None:
        self.is_up = True
        self.listeners: dict[str, Listener] = {}
        # After how long each copy of the next message arrives.
        self.delays: Callable[[], Sequence[float]] = lambda: (0.0,)
        self._clock = clock
        self._heartbeats: list[Heartbeat] = []
        self._jobs: dict[Lane, deque[tuple[str, Sequence[Task]]]] = defaultdict(deque)
        self._takers: dict[Lane, dict[Listener, None]] = defaultdict(dict)

    def receive(self, wait_s: float) -> list[Heartbeat]:
        self._check()
        if wait_s:
            self._clock.run_until(lambda: self._heartbeats, self._clock.now() + wait_s)
        heartbeats, self._heartbeats = self._heartbeats, []
        return heartbeats

    def send(self, orders: Mapping[str, Orders]) -> None:
        self._check()
        for worker, message in orders.items():
            for delay_s in self.delays():
                self._clock.after(delay_s, partial(self._deliver, worker, message))

    def enqueue(self, lane: Lane, jobs: Mapping[str, Sequence[Task]]) -> None:
        self._check()
        self._jobs[lane].extend(jobs.items())
        self._clock.after(0.0, partial(self._hand_out, lane))

    def queued(self, lane: Lane) -> set[str]:
        self._check()
        return {job for job, _ in self._jobs[lane]}

    def clear(self, lane: Lane) -> None:
        self._check()
        self._jobs[lane].clear()

    def wipe(self) -> None:
        self._heartbeats.clear()
        for jobs in self._jobs.values():
            jobs.clear()

    def publish(self, heartbeat: Heartbeat) -> None:
        for delay_s in self.delays():
            if delay_s:
                self._clock.after(delay_s, lambda: self._heartbeats.append(heartbeat))
            else:
                self._heartbeats.append(heartbeat)

    def ask_for_job(self, lane: Lane, listener: Listener) -> None:
        self._takers[lane][listener] = None
        self._hand_out(lane)

    def _hand_out(self, lane: Lane) -> None:
        """One job to each in turn, as Redis serves clients that block on a list."""
        jobs, takers = self._jobs[lane], self._takers[lane]
        while jobs and takers and self.is_up:
            taker = next(iter(takers))
            del takers[taker]
            if taker.wants_job:
                job = jobs.popleft()
                if self.delays():
                    taker.take(*job)
                takers[taker] = None

    def _deliver(self, worker: str, orders: Orders) -> None:
        if self.is_up and worker in self.listeners:
            self.listeners[worker].obey(orders)

    def _check(self) -> None:
        if not self.is_up:
            raise BusUnreachable("connection refused")
