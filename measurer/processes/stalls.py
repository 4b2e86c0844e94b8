"""Notices that the keeper was held still from outside, as when its container or VM is paused.

The trial was then held too, while its clock ran on.
"""

import os
import time

from measurer.processes import procfs

# While a command runs, the keeper wakes at least once a second.
_LONGEST_SLEEP_S = 2.5
_FRESH_S = 1.0


class Stalls:
    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._awake_s = _awake_seconds()

    def is_stall(self, gap_s: float) -> bool:
        """`gap_s` has passed since the keeper's last turn. A wait for a busy core is no stall."""
        if (now := time.monotonic()) - self._read_at < _FRESH_S:
            return False
        before_s, self._awake_s, self._read_at = self._awake_s, _awake_seconds(), now
        return gap_s - (self._awake_s - before_s) > _LONGEST_SLEEP_S


def _awake_seconds() -> float:
    return sum(procfs.run_and_wait_seconds(os.getpid()) or ())
