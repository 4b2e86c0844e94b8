"""Does in Redis what a worker on a host would do there itself."""

import contextlib
import threading
from collections.abc import Callable
from typing import cast

import msgspec
from redis import RedisError

from dispatcher.planning.pools import MAIN
from measurer.shared.channels import Channels, connect
from measurer.shared.job_queue import JobQueue
from measurer.shared.recipe import WorkerSetup
from measurer.shared.relay import FromWorker, ToWorker

_LISTEN_S = 1
_RETRY_S = 0.2


class QueueRelay:
    """While Redis is away messages are dropped, which the protocol allows."""

    def __init__(
        self,
        worker: str,
        worker_setup: WorkerSetup,
        password: str | None,
        send: Callable[[ToWorker], None],
    ) -> None:
        self._redis = connect(worker_setup.redis.url, password)
        self._channels = Channels(worker_setup.uid)
        self._worker, self._send = worker, send
        self._queue = JobQueue(self._redis, self._channels.queue(MAIN), worker)
        self._is_busy = False
        self._closed = threading.Event()
        threading.Thread(target=self._pass_orders, daemon=True).start()

    def publish(self, message: FromWorker) -> None:
        self._is_busy = message.is_busy
        with contextlib.suppress(RedisError, OSError):
            self._redis.rpush(self._channels.heartbeats, message.heartbeat)

    def has_jobs(self) -> bool:
        return self._queue.has_jobs()

    def take(self) -> bytes | None:
        job = self._queue.take()
        return msgspec.json.encode([job.id, job.args]) if job else None

    def close(self) -> None:
        self._closed.set()

    def _pass_orders(self) -> None:
        key = self._channels.orders(self._worker)
        while not self._closed.is_set():
            try:
                if isinstance(popped := self._redis.blpop([key], _LISTEN_S), tuple | list):
                    self._send(ToWorker(cast(bytes, popped[1])))
                if not self._closed.is_set():
                    self._queue.show_worker(busy=self._is_busy)
            except (RedisError, OSError):
                self._closed.wait(_RETRY_S)
        with contextlib.suppress(RedisError, OSError), self._redis:
            self._redis.delete(key)
            self._queue.sign_off()
