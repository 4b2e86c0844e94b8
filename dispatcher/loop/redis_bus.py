"""The bus, on a real Redis: RQ jobs out, heartbeats in, orders out."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import msgspec

from dispatcher.errors import DispatcherError
from dispatcher.loop.ports import BusUnreachable
from measurer.shared.channels import JOB_FUNCTION, Channels, JobSerializer, connect
from measurer.shared.messages import Heartbeat, Lane, Orders
from measurer.shared.recipe import PROTOCOL
from measurer.shared.tasks import Task
from measurer.shared.versions import check_version

if TYPE_CHECKING:
    from redis import Redis
    from rq import Queue

_POP_SIZE = 2000
_MOST_HEARTBEATS = 20_000
_ORDERS_TTL_S = 120


class RedisBus:
    """It loads its libraries on first use, so that a local worker can load its own meanwhile."""

    def __init__(self, url: str, password: str | None, uid: str) -> None:
        self._address = (url, password)
        self._channels = Channels(uid)
        self._decoder = msgspec.json.Decoder(Heartbeat)
        self._is_open = False
        self._queues: dict[Lane, Queue] = {}

    @functools.cached_property
    def _redis(self) -> "Redis":
        self._is_open = True
        return connect(*self._address)

    def _queue(self, lane: Lane) -> "Queue":
        from rq import Queue

        if lane not in self._queues:
            name = self._channels.queue(lane)
            self._queues[lane] = Queue(name, self._redis, serializer=JobSerializer)
        return self._queues[lane]

    def ping(self) -> None:
        """Also tries what an old server lacks, since it may not let us ask for its version."""
        from redis import ResponseError

        with _unreachable_on_error():
            self._redis.ping()
            try:
                self._redis.lpop(f"{self._channels.heartbeats}:none", 1)
            except ResponseError as error:
                raise BusUnreachable(f"it must be Redis 6.2 or later, and said: {error}") from error

    def receive(self, wait_s: float) -> list[Heartbeat]:
        if not (self._is_open or wait_s):
            return []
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

    def enqueue(self, lane: Lane, jobs: Mapping[str, Sequence[Task]]) -> None:
        calls = [
            self._queue(lane).prepare_data(
                JOB_FUNCTION,
                args=(tasks,),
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
        with _unreachable_on_error():
            if self._queue(lane).count:  # `empty` loads the client for clusters
                self._queue(lane).empty()  # type: ignore[no-untyped-call]

    def erase(self) -> None:
        """Remove this experiment's keys from a server that outlives it."""
        with _unreachable_on_error():
            for queue in self._queues.values():
                queue.delete()
            for key in self._redis.scan_iter(f"*{self._channels.uid}*", count=1000):
                self._redis.delete(key)

    def close(self) -> None:
        if self._is_open:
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
    from redis import RedisError

    try:
        yield
    except (RedisError, OSError) as error:
        raise BusUnreachable(str(error)) from error
