"""Notices when VMs keep failing, or being preempted, before they start anything."""

import math

MAX_FAILED_BOOTS = 3


class FailedStarts:
    """Such VMs lose no attempt, so no other limit sees them. Any start clears both counts."""

    def __init__(self) -> None:
        self.failed_boots = 0
        self.preempted_rounds = 0
        self._round_ended_at = -math.inf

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
