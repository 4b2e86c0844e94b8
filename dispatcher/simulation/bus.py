"""Redis in memory: the dispatcher's `Bus`, and the workers' end of it."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol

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
        self.listeners: dict[str, Listener] = {}
        self._clock = clock
        self._heartbeats: list[Heartbeat] = []
        self._jobs: dict[Lane, deque[tuple[str, Sequence[Task]]]] = defaultdict(deque)
        self._takers: dict[Lane, dict[Listener, None]] = defaultdict(dict)

    def receive(self, wait_s: float) -> list[Heartbeat]:
        if wait_s:
            self._clock.run_until(lambda: self._heartbeats, self._clock.now() + wait_s)
        heartbeats, self._heartbeats = self._heartbeats, []
        return heartbeats

    def send(self, orders: Mapping[str, Orders]) -> None:
        for worker, message in orders.items():
            self._clock.after(0.0, partial(self._deliver, worker, message))

    def enqueue(self, lane: Lane, jobs: Mapping[str, Sequence[Task]]) -> None:
        self._jobs[lane].extend(jobs.items())
        self._clock.after(0.0, partial(self._hand_out, lane))

    def queued(self, lane: Lane) -> set[str]:
        return {job for job, _ in self._jobs[lane]}

    def clear(self, lane: Lane) -> None:
        self._jobs[lane].clear()

    def publish(self, heartbeat: Heartbeat) -> None:
        self._heartbeats.append(heartbeat)

    def ask_for_job(self, lane: Lane, listener: Listener) -> None:
        self._takers[lane][listener] = None
        self._hand_out(lane)

    def _hand_out(self, lane: Lane) -> None:
        """One job to each in turn, as Redis serves clients that block on a list."""
        jobs, takers = self._jobs[lane], self._takers[lane]
        while jobs and takers:
            taker = next(iter(takers))
            del takers[taker]
            if taker.wants_job:
                self._hand_over(taker, *jobs.popleft())
                takers[taker] = None

    def _hand_over(self, taker: Listener, job: str, tasks: Sequence[Task]) -> None:
        taker.take(job, tasks)

    def _deliver(self, worker: str, orders: Orders) -> None:
        if worker in self.listeners:
            self.listeners[worker].obey(orders)
