"""Wakes a thread that waits on file descriptors."""

import contextlib
import os
import select


class Wakeup:
    def __init__(self) -> None:
        self.read_end, self.write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def set(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self.write_end, b"\0")

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.read_end, 65536)

    def wait(self, timeout_s: float) -> None:
        poller = select.poll()
        poller.register(self.read_end, select.POLLIN)
        if poller.poll(max(timeout_s, 0) * 1000):
            self.clear()

    def close(self) -> None:
        os.close(self.read_end)
        os.close(self.write_end)
