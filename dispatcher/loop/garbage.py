"""Python's garbage, collected in steps that are too short to hold up a tick."""

import gc
import time

FULL_EVERY_S = 3600.0


class Garbage:
    """Python collects only once objects have grown in number. A loop frees as many as it makes, so
    it would be handed minutes' worth at once."""

    def __init__(self) -> None:
        self._full_at = time.monotonic()
        self._is_due = False

    def collect(self, *, is_planning: bool) -> None:
        """Once for each plan, in the tick after it, which has less to do."""
        if self._is_due:
            if time.monotonic() - self._full_at < FULL_EVERY_S:
                gc.collect(0)
            else:
                gc.collect()
                self._full_at = time.monotonic()
        self._is_due = is_planning
