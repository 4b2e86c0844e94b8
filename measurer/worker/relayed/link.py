"""Heartbeats, orders and jobs over a line. Only taking a job waits for a round trip."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import msgspec

from measurer import jobs
from measurer.attempts.monitor import StateMonitor
from measurer.shared.messages import Orders
from measurer.shared.recipe import WorkerSetup
from measurer.shared.relay import FromWorker
from measurer.shared.tasks import Task
from measurer.worker.relayed.line import Line

# No heartbeat names a job that was asked for ahead, so the loop soon offers its tasks again.
_FRESH_FOR_S = 2.0


class _Job(msgspec.Struct, array_like=True):
    id: str
    args: tuple[list[Task]]

    def perform(self) -> None:
        jobs.run_tasks(*self.args)


def _jobs_in(calls: Sequence[Future[Any]]) -> list[_Job]:
    with contextlib.suppress(OSError):
        return [msgspec.json.decode(job, type=_Job) for call in calls if (job := call.result())]
    return []


class RelayedLink:
    most_at_once = 256

    def __init__(self, line: Line, monitor: StateMonitor, worker_setup: WorkerSetup) -> None:
        self.worker_setup = worker_setup
        self.password: str | None = None  # it stays with the dispatcher
        self.secrets: dict[str, str] = {}
        self.published_at = float("-inf")
        self.queue: RelayedLink | None = None
        self._line, self._monitor = line, monitor
        self._sending = threading.Lock()
        self._asked: deque[tuple[float, Future[Any]]] = deque()  # each with its time

    def publish(self) -> None:
        with self._sending:
            self.published_at = time.monotonic()
            if self.queue:
                heartbeat = self._monitor.heartbeat()
                encoded = msgspec.json.encode(heartbeat)
                self._line.pipes.send(
                    FromWorker(heartbeat.worker, bool(heartbeat.running), encoded)
                )

    def keep_in_touch(self, on_cut_off: Callable[[str], None]) -> None:
        self._line.on_orders = self._obey
        self.queue = self
        self.publish()

    def close(self) -> None:
        self.publish()

    def has_jobs(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self._asked or self._line.call("has_jobs").result())
        return False

    def ask_ahead(self) -> None:
        self._asked.append((time.monotonic(), self._line.call("take")))

    def take_up_to(self, count: int) -> list[_Job]:
        while self._asked:
            asked_at, call = self._asked.popleft()
            if time.monotonic() - asked_at < _FRESH_FOR_S and (found := _jobs_in([call])):
                return found
        return _jobs_in([self._line.call("take") for _ in range(count)])

    def _obey(self, orders: bytes) -> None:
        self._monitor.obey(msgspec.json.decode(orders, type=Orders))
