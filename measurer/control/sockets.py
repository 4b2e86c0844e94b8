"""Requests to a worker on this machine: one line of JSON each way, over a Unix socket."""

import contextlib
import errno
import json
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Message = dict[str, Any]

CONTROL_SOCKETS = "worker-*.sock"


class Refused(Exception):
    """The worker would not do it, and the message says why."""


def ask(path: Path, request: Message, timeout_s: float | None = None) -> Message:
    with socket.socket(socket.AF_UNIX) as line:
        line.settimeout(timeout_s)
        with _short_name(path) as name:
            line.connect(name)
        write_message(line, request)
        answer = read_message(line)
    if "refused" in answer:
        raise Refused(answer["refused"])
    return answer


def listen(path: Path) -> socket.socket:
    """Only the owner may connect. The name appears once it works, so a dead one is stale."""
    listener = socket.socket(socket.AF_UNIX)
    unready = path.with_name(f".{path.name}")
    with _short_name(unready) as name:
        listener.bind(name)
    unready.chmod(0o600)
    listener.listen(128)
    unready.rename(path)
    return listener


def remove_stale(folder: Path) -> None:
    """Remove the control sockets of this user's workers that were killed."""
    for path in folder.glob(CONTROL_SOCKETS):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as line:
            line.setblocking(False)
            with _short_name(path) as name:
                if line.connect_ex(name) == errno.ECONNREFUSED:
                    path.unlink()


def write_message(line: socket.socket, message: Message) -> None:
    line.sendall(json.dumps(message).encode() + b"\n")


def read_message(line: socket.socket) -> Message:
    with line.makefile("rb") as file:
        text = file.readline()
    if not text.endswith(b"\n"):
        raise ConnectionResetError("the other side hung up")
    message: Message = json.loads(text)
    return message


@contextlib.contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """A socket's address holds about 100 bytes, which a folder's path alone may pass."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
