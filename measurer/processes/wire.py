"""What a worker and a keeper say to each other.

The worker sends `run`, `freeze`, `thaw`, `pin`, `read` and `end`. The keeper sends only readings:
an empty one when it is ready, one in answer to `freeze`, `pin` and `read`, and a last one when the
tree is gone. From then until the next `run` it answers nothing.

A command that `may_leave` processes has its last reading as soon as it succeeds. If that says
`left_running`, the worker sends `keep`, and the keeper serves them as a tree until `end`.
"""

import marshal
import os
from typing import Any, Literal, NamedTuple

# Shorter messages are padded, so that one call reads the usual one and nothing of the next.
_LEAST_BYTES = 1024

# Why the keeper ended a tree. `shutdown` means that the keeper itself was told to terminate.
Cut = Literal["time", "memory", "output", "asked", "shutdown"]


class Limits(NamedTuple):
    time_s: float | None = None
    memory_bytes: int | None = None
    stdout_bytes: int | None = None
    may_leave: bool = False


class Reading(NamedTuple):
    """A tree's usage so far. Its logs come with the last reading, or in place of its usage."""

    finished: bool
    status: int | None  # the exit code, or minus the signal
    cut: Cut | None
    wall_s: float
    cpu_s: float
    max_rss_bytes: int
    stdout: bytes
    stderr: bytes
    # Only in the last reading.
    cpu_wait_s: float | None = None
    killed_processes: int | None = None  # None if the command did not end by itself
    left_running: bool = False
    whole_stdout: bytes = b""  # under a limit on it, where `stdout` has only its two ends


def send(line: int, message: tuple[Any, ...]) -> None:
    body = marshal.dumps(message)
    data = memoryview((len(body).to_bytes(4) + body).ljust(_LEAST_BYTES))
    while data:
        data = data[os.write(line, data) :]


def receive(line: int) -> Any:
    """Raises `EOFError` if the other side is gone."""
    data = _read(line, _LEAST_BYTES)
    if (rest := 4 + int.from_bytes(data[:4]) - _LEAST_BYTES) > 0:
        data += _read(line, rest)
    return marshal.loads(data[4:])


def _read(line: int, size: int) -> bytes:
    parts = []  # a harness's output comes in thousands
    while size:
        if not (part := os.read(line, min(size, 2**20))):
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
