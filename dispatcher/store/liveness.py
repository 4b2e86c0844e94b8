"""Whether a dispatcher on another machine lives. Each status vouches for it until `stale_at`.

That is a date on its clock, and ours may be wrong or be stepped. So a date is trusted only within
what the monotonic clock has shown.
"""

import math
import time

from dispatcher.store.status import Status, read_status
from measurer.shared.filestore import Filestore

# A working loop writes a status every 10 s.
RENEWAL_S = 15.0


class Liveness:
    def __init__(self) -> None:
        self._updated_at: float | None = None
        self._looked_at = self._ends_at = -math.inf

    def holds(self, status: Status) -> bool:
        now = time.monotonic()
        if status.updated_at != self._updated_at:
            # It was written after the last look, and before this one.
            age_s = min(max(0.0, time.time() - status.updated_at), now - self._looked_at)
            self._ends_at = now - age_s + status.stale_at - status.updated_at
        self._updated_at, self._looked_at = status.updated_at, now
        return not status.has_ended and now < self._ends_at


def is_renewed(store: Filestore, lapsed: Status) -> bool:
    """Wait for a newer status. For what would harm a run that only seems dead at first sight."""
    give_up_at = time.monotonic() + RENEWAL_S
    while not lapsed.has_ended and time.monotonic() < give_up_at:
        if read_status(store) not in (None, lapsed):
            return True
        time.sleep(0.5)
    return False
