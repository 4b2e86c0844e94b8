"""Has the kernel kill a process group when this process dies, however that happens."""

import fcntl
import os
import signal


class Lifeline:
    """A pipe that only we hold. When either end closes, the other signals its owner."""

    def __init__(self) -> None:
        self._ends = os.pipe()
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def tie(self, group: int) -> None:
        """The kernel keeps the group itself, not its number, so a reused number is safe."""
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, -group)

    def discard(self) -> None:
        self.tie(0)
        for end in self._ends:
            os.close(end)
