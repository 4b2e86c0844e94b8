"""What a worker and a keeper say to each other.

The worker sends `run`, `freeze`, `thaw`, `pin`, `read` and `end`. The keeper sends only readings:
an empty one when it is ready, one in answer to `freeze`, `pin` and `read`, and a last one when the
tree is gone. From then until the next `run` it answers nothing.

A command that `may_leave` processes has its last reading as soon as it succeeds. If that says
`left_running`, the worker sends `keep`, and the keeper serves them as a tree until `end`.
"""

import marshal
import os
from typing import Any

# Shorter messages are padded, so that one call reads the usual one and nothing of the next.
_LEAST_BYTES = 1024


def send(line: int, message: tuple[Any, ...]) -> None:
    body = marshal.dumps(message)
    data = (len(body).to_bytes(4) + body).ljust(_LEAST_BYTES)
    sent = os.write(line, data)
    while sent < len(data):
        sent += os.write(line, memoryview(data)[sent:])


def receive(line: int) -> Any:
    """Raises `EOFError` if the other side is gone."""
    data = os.read(line, _LEAST_BYTES)
    if len(data) < _LEAST_BYTES:
        data += _read(line, _LEAST_BYTES - len(data))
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
