"""The names that one experiment uses in Redis, and how to connect.

A job is a call of `JOB_FUNCTION`, in RQ's JSON, whose one argument is a list of tasks. Heartbeats
and orders are JSON in plain lists: pushed on the right, popped on the left.
"""

import msgspec
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from measurer.shared.messages import Lane

JOB_FUNCTION = "measurer.jobs.run_tasks"

SOCKET_TIMEOUT_S = 10.0


class Channels(msgspec.Struct, frozen=True):
    """Every name holds the experiment's random `uid`, so experiments can share a server."""

    uid: str

    def queue(self, lane: Lane) -> str:
        return f"dispatcher-{self.uid}-{lane}"

    @property
    def heartbeats(self) -> str:
        return f"dispatcher:{self.uid}:reports"

    @property
    def secrets(self) -> str:
        """A channel, not a key, so that no server can write its messages to a disk."""
        return f"dispatcher:{self.uid}:secrets"

    def orders(self, worker: str) -> str:
        return f"dispatcher:{self.uid}:orders:{worker}"


def connect(url: str, password: str | None) -> Redis:
    """Make a client that never retries, since the protocol decides what is sent again."""
    return Redis.from_url(
        url,
        password=password,
        socket_connect_timeout=2.0,
        socket_timeout=SOCKET_TIMEOUT_S,
        retry=Retry(NoBackoff(), 0),
        driver_info=None,  # to name its own version, it would search every installed package
    )
