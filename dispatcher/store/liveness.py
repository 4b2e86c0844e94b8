"""Whether a dispatcher on another machine is alive. A status counts until its `stale_at`.

That date comes from the other machine's clock, and this machine's clock may be wrong or be set. So
the age of a status is bounded by what the monotonic clock has shown.
"""

import math
import time

from dispatcher.store.status import Status, read_status
from measurer.shared.stored.filestore import Filestore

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
    """Wait for a newer status. Call this before an action that would harm a live run."""
    give_up_at = time.monotonic() + RENEWAL_S
    while not lapsed.has_ended and time.monotonic() < give_up_at:
        if read_status(store) not in (None, lapsed):
            return True
        time.sleep(0.5)
    return False
