"""Wakes a thread that waits on file descriptors."""

import contextlib
import os
import select


class Bell:
    def __init__(self) -> None:
        self.ear, self.rope = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self.rope, b"\0")

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.ear, 65536)

    def wait(self, timeout_s: float) -> None:
        poller = select.poll()
        poller.register(self.ear, select.POLLIN)
        if poller.poll(max(timeout_s, 0) * 1000):
            self.clear()

    def close(self) -> None:
        os.close(self.ear)
        os.close(self.rope)
