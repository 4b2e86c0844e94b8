"""The simulation's model workers, in real time, against a real Redis.

They share one connection and take jobs in bulk, so that one process can stand in for a thousand.
"""

import multiprocessing.connection
import time
from collections.abc import Sequence
from typing import cast

import msgspec
from redis import Redis
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from dispatcher.fleets.pace import CLOUD_PACE
from dispatcher.fleets.protocol import Vm, VmStatus
from dispatcher.planning.pools import Pool
from dispatcher.simulation.bus import MemoryBus
from dispatcher.simulation.clock import VirtualClock
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.store import MemoryStore
from dispatcher.simulation.worker import ModelWorker
from measurer.shared.channels import Channels, connect
from measurer.shared.messages import Ended, Event, Orders
from measurer.shared.tasks import Task

ROUND_S = 0.05
ORDERS_EVERY_S = 0.5


class StandInFleet:
    """Tells the stand-ins' process which workers to start."""

    name_prefix = "stand-in"

    def __init__(self, pool: Pool, pipe: multiprocessing.connection.Connection) -> None:
        self.pools = (pool,)
        self._pipe = pipe
        self._vms: dict[str, Vm] = {}

    def observe(self) -> tuple[Vm, ...]:
        return tuple(self._vms.values())

    def launch(self, pool: Pool, names: Sequence[str]) -> None:
        self._pipe.send([name for name in names if name not in self._vms])
        self._vms.update((name, Vm(name, pool, VmStatus.RUNNING)) for name in names)

    def delete(self, pool: Pool, names: Sequence[str]) -> None:
        raise RuntimeError(f"the loop gave up {len(names)} stand-ins, so it has fallen behind")

    def console(self, name: str) -> str:
        return ""

    def close(self) -> None:
        self._pipe.send(None)

    def teardown(self) -> tuple[str, ...]:
        self.close()
        self._vms.clear()
        return ()


class StandIns:
    def __init__(self, scenario: Scenario, url: str, uid: str) -> None:
        self.scenario = scenario
        self.clock, self.store = VirtualClock(), MemoryStore()
        self.bus = MemoryBus(self.clock)
        self.ended: list[str] = []
        self._redis: Redis = connect(url, None)
        self._channels = Channels(uid)
        self._queue = Queue(self._channels.queue("main"), self._redis, serializer=JSONSerializer)
        self._workers: list[ModelWorker] = []

    def serve(self, pipe: multiprocessing.connection.Connection) -> None:
        """Until the fleet closes. Then send back the task of every attempt that ended."""
        began = obeyed_at = time.monotonic()
        while True:
            if pipe.poll(max(0.0, began + self.clock.now() + ROUND_S - time.monotonic())):
                if (names := pipe.recv()) is None:
                    break
                pool = self.scenario.pools[0]
                self._workers += (ModelWorker(name, name, pool, self) for name in names)
            if time.monotonic() - obeyed_at >= ORDERS_EVERY_S:
                obeyed_at = time.monotonic()
                self._fetch_orders()
            self._fetch_jobs()
            self.clock.sleep(time.monotonic() - began - self.clock.now())
            for worker in self._workers:
                worker.beat(CLOUD_PACE.heartbeat_s)
            if heartbeats := self.bus.receive(0.0):
                self._redis.rpush(self._channels.heartbeats, *map(msgspec.json.encode, heartbeats))
        pipe.send(self.ended)

    def note_news(self, worker: ModelWorker, events: Sequence[Event]) -> None:
        self.ended += (event.task for event in events if isinstance(event, Ended))

    def note_orphaned(self, worker: ModelWorker) -> None:
        raise RuntimeError(f"{worker.name} has had no orders for {self.scenario.orphan_s} s")

    def _fetch_orders(self) -> None:
        with self._redis.pipeline(transaction=False) as pipeline:
            for worker in self._workers:
                pipeline.lpop(self._channels.orders(worker.name), 100)
            for worker, popped in zip(self._workers, pipeline.execute(), strict=True):
                for message in popped or ():
                    worker.obey(msgspec.json.decode(message, type=Orders))

    def _fetch_jobs(self) -> None:
        slots = self.scenario.pools[0].slots
        free = sum(slots - worker.busy_slots for worker in self._workers if worker.wants_job)
        popped = cast(list[bytes] | None, self._redis.lpop(self._queue.key, free)) if free else None
        if popped:
            ids = [job_id.decode() for job_id in popped]
            jobs = [job for job in Job.fetch_many(ids, self._redis, JSONSerializer) if job]
            self._redis.delete(*(job.key for job in jobs))
            self.bus.enqueue("main", {j.id: msgspec.convert(j.args[0], list[Task]) for j in jobs})
