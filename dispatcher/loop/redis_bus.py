"""The bus, on a real Redis: RQ jobs out, heartbeats in, orders out."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import msgspec
from redis import RedisError, ResponseError
from rq import Queue
from rq.exceptions import InvalidJobOperation
from rq.job import Job
from rq.serializers import JSONSerializer

from dispatcher.errors import DispatcherError
from dispatcher.loop.ports import BusUnreachable
from measurer.shared.channels import JOB_FUNCTION, Channels, connect
from measurer.shared.messages import Heartbeat, Lane, Orders
from measurer.shared.recipe import PROTOCOL
from measurer.shared.stored.versions import check_version
from measurer.shared.tasks import Task

_POP_SIZE = 2000
_MOST_HEARTBEATS = 20_000
_ORDERS_TTL_S = 120


class RedisBus:
    def __init__(self, url: str, password: str | None, uid: str) -> None:
        self._redis = connect(url, password)
        self._channels = Channels(uid)
        self._decoder = msgspec.json.Decoder(Heartbeat)
        self._queues: dict[Lane, Queue] = {}

    def _queue(self, lane: Lane) -> Queue:
        if lane not in self._queues:
            name = self._channels.queue(lane)
            self._queues[lane] = Queue(name, self._redis, serializer=JSONSerializer)
        return self._queues[lane]

    def ping(self) -> None:
        """Also try a command that old servers lack, since a server may hide its version."""
        with _unreachable_on_error():
            self._redis.ping()
            try:
                self._redis.lpop(f"{self._channels.heartbeats}:none", 1)
            except ResponseError as error:
                raise BusUnreachable(f"it must be Redis 6.2 or later, and said: {error}") from error

    def receive(self, wait_s: float) -> list[Heartbeat]:
        key = self._channels.heartbeats
        messages: list[bytes] = []
        # Heartbeats already popped when Redis fails are lost, which the protocol allows.
        with _unreachable_on_error():
            while len(messages) < _MOST_HEARTBEATS:
                popped = cast(list[bytes] | None, self._redis.lpop(key, _POP_SIZE)) or []
                messages += popped
                if len(popped) < _POP_SIZE:
                    break
            if not messages and wait_s > 0 and (first := self._redis.blpop([key], wait_s)):
                messages.append(cast(tuple[bytes, bytes], first)[1])
        return [self._decode(message) for message in messages]

    def send(self, orders: Mapping[str, Orders]) -> None:
        if not orders:
            return
        with _unreachable_on_error(), self._redis.pipeline(transaction=False) as pipeline:
            for worker, message in orders.items():
                key = self._channels.orders(worker)
                pipeline.rpush(key, msgspec.json.encode(message))
                pipeline.expire(key, _ORDERS_TTL_S)
            pipeline.execute()

    def publish_secrets(self, secrets: Mapping[str, str]) -> None:
        with _unreachable_on_error():
            self._redis.publish(self._channels.secrets, msgspec.json.encode(secrets))

    def enqueue(self, lane: Lane, jobs: Mapping[str, Sequence[Task]]) -> None:
        calls = [
            self._queue(lane).prepare_data(
                JOB_FUNCTION,
                args=(msgspec.to_builtins(tasks),),
                job_id=job_id,
                description=f"{tasks[0].id} and {len(tasks) - 1} more",
                # RQ's clock would run on through a pause, and the ledger keeps the results.
                timeout=-1,
                result_ttl=0,
            )
            for job_id, tasks in jobs.items()
        ]
        with _unreachable_on_error():
            self._queue(lane).enqueue_many(calls)

    def queued(self, lane: Lane) -> set[str]:
        with _unreachable_on_error():
            return set(self._queue(lane).get_job_ids())

    def clear(self, lane: Lane) -> None:
        """`Queue.empty` is not used, because it needs Lua, which not every server has."""
        with _unreachable_on_error(), self._redis.pipeline() as pipeline:
            job_ids = self._queue(lane).get_job_ids()
            self._queue(lane).delete(delete_jobs=False)
            for job in filter(None, Job.fetch_many(job_ids, self._redis, JSONSerializer)):
                with contextlib.suppress(InvalidJobOperation):  # a worker has just taken it
                    job.delete(pipeline, remove_from_queue=False)
            pipeline.execute()

    def erase(self) -> None:
        """Remove this experiment's keys from a server that outlives it."""
        for lane in self._queues:
            self.clear(lane)
        with _unreachable_on_error():
            # These are heartbeats, orders, and whatever a killed worker left.
            for key in self._redis.scan_iter(f"*{self._channels.uid}*", count=1000):
                self._redis.delete(key)

    def close(self) -> None:
        self._redis.close()

    def _decode(self, message: bytes) -> Heartbeat:
        try:
            heartbeat = self._decoder.decode(message)
        except msgspec.DecodeError:
            check_version(message, "protocol", PROTOCOL, _other_protocol, exact=True)
            raise
        if heartbeat.protocol != PROTOCOL:
            raise _other_protocol(heartbeat.protocol)
        return heartbeat


def _other_protocol(found: int) -> DispatcherError:
    return DispatcherError(
        f"a worker speaks message version {found}, and this dispatcher {PROTOCOL}\n"
        "  -> rebuild the image with `dispatcher image`, from this release"
    )


@contextlib.contextmanager
def _unreachable_on_error() -> Iterator[None]:
    try:
        yield
    except (RedisError, OSError) as error:
        raise BusUnreachable(str(error)) from error
