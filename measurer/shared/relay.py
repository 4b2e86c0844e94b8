"""The messages between a worker and its dispatcher, where a pair of pipes is all that joins them.

The dispatcher relays what the worker would have told Redis and the filestore. Files travel in
small pieces, so that heartbeats and orders never wait long behind them.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from typing import IO, Any, Literal

import msgspec
from msgspec import Struct

PIECE_BYTES = 128 * 1024
PING_S = 2.0
_SIZE_BYTES = 4


class _Message(Struct, frozen=True, tag=True, array_like=True):
    pass


class Start(_Message, frozen=True):
    """The dispatcher's first message."""

    name: str
    machine: str
    cpus: frozenset[int] | None
    filestore: str  # only to be shown
    secrets: dict[bytes, bytes]
    silence_s: float  # a worker that hears nothing for this long leaves


class Stop(_Message, frozen=True):
    pass


class Ping(_Message, frozen=True):
    pass


class ToWorker(_Message, frozen=True):
    orders: bytes


class FromWorker(_Message, frozen=True):
    worker: str
    is_busy: bool
    heartbeat: bytes


# A download is `open`, and `get` for each piece. An upload is `put` for each, and `upload`.
Verb = Literal[
    "has_jobs", "take", "read", "write", "create", "exists", "list", "delete",
    "open", "get", "close", "put", "upload",
]  # fmt: skip


class Call(_Message, frozen=True):
    number: int
    verb: Verb
    path: bytes = b""
    data: bytes = b""
    transfer: int = 0
    offset: int = 0


class Failure(Struct, frozen=True):
    errno: int | None
    text: str
    may_pass: bool


class Reply(_Message, frozen=True):
    number: int
    value: Any = None
    failure: Failure | None = None


Message = Start | Stop | Ping | ToWorker | FromWorker | Call | Reply


class Pipes:
    """One end. `send` never blocks, and an end with nothing to say sends pings."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._heard_at = time.monotonic()
        self._unsent: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self._heard_at

    def send(self, message: Message) -> None:
        self._unsent.put(message)

    def receive(self) -> Iterator[Message]:
        """Ends when the other end has gone."""
        decoder = msgspec.msgpack.Decoder(Message)
        with contextlib.suppress(OSError):
            while size := int.from_bytes(self._incoming.read(_SIZE_BYTES)):
                if len(data := self._incoming.read(size)) < size:
                    return
                self._heard_at = time.monotonic()
                yield decoder.decode(data)

    def close(self, patience_s: float) -> None:
        """Send what is left, and then the end of the stream."""
        self._unsent.put(None)
        self._writer.join(patience_s)

    def _write(self) -> None:
        with contextlib.suppress(OSError), self._outgoing as outgoing:
            while (message := self._next()) is not None:
                data = msgspec.msgpack.encode(message)
                outgoing.write(len(data).to_bytes(_SIZE_BYTES) + data)
                outgoing.flush()

    def _next(self) -> Message | None:
        try:
            return self._unsent.get(timeout=PING_S)
        except queue.Empty:
            return Ping()
