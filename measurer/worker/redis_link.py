"""The worker's line to the dispatcher: heartbeats out, orders in, and finding Redis again."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from redis import AuthenticationError, Redis, RedisError
from redis.connection import AbstractConnection

from measurer.attempts.monitor import StateMonitor
from measurer.processes.polling import next_look_s
from measurer.shared.channels import Channels, connect
from measurer.shared.job_queue import JobQueue
from measurer.shared.messages import Lane, Orders
from measurer.shared.recipe import RedisAddress, WorkerSetup
from measurer.shared.stored.filestore import Filestore
from measurer.worker.worker_setup import check_protocol, read_worker_setup

_LISTEN_S = 1
_SECRETS_WITHIN_S = 5.0
_UNREAD_REPLIES = 64
_SLOWEST_RETRY_S = 2.0
_CUT_OFF_AFTER_HEARTBEATS = 10


class RedisLink:
    def __init__(
        self, monitor: StateMonitor, store: Filestore, worker_setup: WorkerSetup, lane: Lane
    ) -> None:
        self.worker_setup = worker_setup
        self.queue: JobQueue | None = None
        self.password: str | None = None
        self.secrets: dict[str, str] = {}
        self.published_at = float("-inf")
        self._monitor, self._state = monitor, monitor.state
        self._store = store
        self._lane = lane
        self._channels = Channels(worker_setup.uid)
        self._sending = threading.Lock()
        self._sender: AbstractConnection | None = None
        self._unread = 0
        self._secret: str | None = None  # the version that `password` came from

    def publish(self) -> None:
        """Send a heartbeat, if Redis is in reach. Events are kept until the dispatcher has them.

        It does not wait for the reply, so a Redis that hangs delays neither trials nor a shutdown.
        """
        with self._sending:
            self.published_at = time.monotonic()
            if (sender := self._sender) is None:
                return
            heartbeat = msgspec.json.encode(self._monitor.heartbeat())
            try:
                self._send(sender, "RPUSH", self._channels.heartbeats, heartbeat)
                if self._unread >= _UNREAD_REPLIES:
                    self._read_replies(sender, leave=_UNREAD_REPLIES // 8)
            except RedisError:
                self._drop_sender()

    def keep_in_touch(self, on_cut_off: Callable[[str], None]) -> None:
        """Follow orders, and find Redis again whenever it is lost, until the worker leaves.

        `on_cut_off` is told why, once, if this worker has long failed ever to reach it.
        """
        lost_at, has_reached, has_told, failure = time.monotonic(), False, False, ""
        while not self._state.leaving:
            try:
                with connect(
                    self.worker_setup.redis.url, self._password(self.worker_setup.redis)
                ) as redis:
                    if self.worker_setup.publishes_secrets:
                        self._hear_secrets(redis)
                    self._attach(redis)
                    has_reached = True
                    try:
                        self._listen(redis)
                    finally:
                        lost_at = time.monotonic()
                        with self._sending:
                            self._drop_sender()
            except (RedisError, OSError) as error:
                if isinstance(error, AuthenticationError):
                    self._secret = None
                is_first = not failure
                failure = f"cannot reach Redis at {self.worker_setup.redis.url}: {error}"
                if is_first and not has_reached:
                    print(f"measure-worker: {failure}", file=sys.stderr)
            # Each try also reads the worker setup, so a large fleet has to slow down.
            waited_s = time.monotonic() - lost_at
            is_long = waited_s > _CUT_OFF_AFTER_HEARTBEATS * self.worker_setup.heartbeat_s
            if is_long and not (has_reached or has_told):
                on_cut_off(failure)
                has_told = True
            time.sleep(max(next_look_s(waited_s), min(waited_s / 20, _SLOWEST_RETRY_S)))
            self._reread_worker_setup()

    def close(self) -> None:
        """Send a last heartbeat, wait until Redis has it, and delete this worker's keys."""
        self.publish()
        with self._sending, contextlib.suppress(RedisError):
            if (sender := self._sender) and (queue := self.queue):
                self._send(sender, "DEL", self._channels.orders(self._state.name))
                self._read_replies(sender, leave=0)
                queue.sign_off()

    def _hear_secrets(self, redis: Redis) -> None:
        give_up_at = time.monotonic() + _SECRETS_WITHIN_S
        with redis.pubsub() as channel:
            channel.subscribe(self._channels.secrets)
            while (message := channel.get_message(timeout=0.25)) is None or message[
                "type"
            ] != "message":
                if time.monotonic() > give_up_at:
                    raise TimeoutError("no dispatcher has sent the secrets")
                if message is None:
                    channel.ping()  # the stand-in for Redis sends nothing until it is spoken to
        secrets = msgspec.json.decode(message["data"], type=dict[str, str])
        if self.secrets and secrets != self.secrets:
            self._monitor.leave("stopped", "the secrets have changed")
        self.secrets = secrets

    def _attach(self, redis: Redis) -> None:
        queue = JobQueue(redis, self._channels.queue(self._lane), self._state.name)
        queue.show_worker(busy=bool(self._state.attempts))
        sender = redis.connection_pool.get_connection()
        with self._sending:
            self._sender, self._unread, self.queue = sender, 0, queue
        self.publish()

    def _listen(self, redis: Redis) -> None:
        """Returns when this connection is of no more use."""
        state, address = self._state, self.worker_setup.redis
        key = self._channels.orders(state.name)
        heard_at = time.monotonic()
        while self._sender and self.worker_setup.redis == address:
            popped = redis.blpop([key], _LISTEN_S)
            if isinstance(popped, tuple | list):
                heard_at = time.monotonic()
                check_protocol(popped[1])
                orders = msgspec.json.decode(popped[1], type=Orders)
                if orders.stamp[0] > state.orders.stamp[0] and state.orders.stamp != (0, 0):
                    self._reread_worker_setup()
                self._monitor.obey(orders)
            elif time.monotonic() - heard_at > 2 * self.worker_setup.heartbeat_s:
                # The dispatcher may have come back with another server, while this one lives on.
                heard_at = time.monotonic()
                self._reread_worker_setup()
            if self.queue and not state.leaving:
                self.queue.show_worker(busy=bool(state.attempts))

    def _reread_worker_setup(self) -> None:
        if (worker_setup := read_worker_setup(self._store)) is None:
            return
        if worker_setup.uid != self.worker_setup.uid:
            self._monitor.leave("stopped", "the experiment was started afresh")
        elif worker_setup.secrets_version != self.worker_setup.secrets_version:
            self._monitor.leave("stopped", "the secrets have changed")
        else:
            self.worker_setup = worker_setup

    def _send(self, sender: AbstractConnection, *command: str | bytes) -> None:
        sender.send_command(*command)  # type: ignore[no-untyped-call]
        self._unread += 1

    def _read_replies(self, sender: AbstractConnection, *, leave: int) -> None:
        while self._unread > leave:
            sender.read_response()
            self._unread -= 1

    def _drop_sender(self) -> None:
        if self._sender:
            self._sender.disconnect()  # type: ignore[no-untyped-call]
        self._sender = self.queue = None
        self._monitor.lose_touch()

    def _password(self, address: RedisAddress) -> str | None:
        if address.password_secret:
            if self._secret != address.password_secret:
                from measurer.worker.cloud_secrets import fetch_secret

                self.password = fetch_secret(address.password_secret, "the Redis password")
                self._secret = address.password_secret
        else:
            file, self._secret = address.password_file, None
            self.password = Path(file).read_text().removesuffix("\n") if file else None
        return self.password
