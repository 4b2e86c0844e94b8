"""Notices when VMs keep failing, or being preempted, before they start anything."""

import math
from collections.abc import Sequence

from dispatcher.planning.pools import Pool

MAX_FAILED_BOOTS = 3
MAX_ERROR_ROUNDS = 3


class FailedStarts:
    """Such VMs lose no attempt, so no other limit sees them. Any start clears both counts."""

    def __init__(self) -> None:
        self.failed_boots = 0
        self.preempted_rounds = 0
        self._round_ended_at = -math.inf
        self._error_rounds: dict[Pool, tuple[int, float]] = {}  # how many, and when the last ended

    def note_start(self) -> None:
        self.failed_boots = self.preempted_rounds = 0

    def note_failed_boot(self) -> bool:
        """Say whether that is too many in a row."""
        self.failed_boots += 1
        return self.failed_boots >= MAX_FAILED_BOOTS

    def note_unused_preemption(self, requested_at: float, now: float) -> None:
        """VMs that were asked for before the last such preemption are of the same round."""
        if requested_at >= self._round_ended_at:
            self.preempted_rounds, self._round_ended_at = self.preempted_rounds + 1, now

    def note_boot(self, pool: Pool) -> None:
        self._error_rounds.pop(pool, None)

    def note_error(self, pool: Pool, requested_at: float, now: float) -> None:
        """A VM could not be created, for a reason that is neither a stockout nor a quota."""
        rounds, ended_at = self._error_rounds.get(pool, (0, -math.inf))
        if requested_at >= ended_at:
            self._error_rounds[pool] = (rounds + 1, now)

    def keep_failing(self, pools: Sequence[Pool]) -> bool:
        """Each of them has failed so since its last boot, and one of them again and again."""
        rounds = [self._error_rounds.get(pool, (0, 0.0))[0] for pool in pools]
        return all(rounds) and max(rounds, default=0) >= MAX_ERROR_ROUNDS
