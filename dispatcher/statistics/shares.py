"""How the tests of a run with a fixed `trials` share one ALPHA.

Whoever raises `trials` takes another look at the same question, so each look has a share. Within
a look, the tests in single combinations share it with those across them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dispatcher.statistics.across import combinations_needed
from dispatcher.statistics.significance import ALPHA, smallest_p, trials_needed

# What is set aside for later looks, for the tests across combinations, and for a harness's means.
SET_ASIDE = 0.2


class Shares(NamedTuple):
    """Shares of ALPHA. Both may be the whole, if only one kind of test can give a verdict."""

    within: float
    across: float


class Design(NamedTuple):
    """What is tested. Nothing here depends on which variant did better."""

    tests: int  # within combinations, over all metrics and pairs of variants
    contests: int  # across combinations: one for each metric and pair of variants
    combinations: int  # the most that a contest has
    share: float = 1.0  # of ALPHA, for all of these

    def shares(self, earlier_trials: Sequence[int], lowest_p: float) -> Shares:
        """`lowest_p` is the least that a test within a combination could give."""
        look = self._look_after(earlier_trials)
        if not self._can_decide_within(lowest_p, look):
            return Shares(look, look)
        across = look * SET_ASIDE
        return Shares(look - across if self._can_decide_across(across) else look, across)

    def trials_needed(self, earlier_trials: Sequence[int]) -> int:
        """The fewest of each variant with which the next look has a verdict in a combination."""
        return trials_needed(self.tests / self.shares(earlier_trials, 0.0).within)

    def _look_after(self, earlier_trials: Sequence[int]) -> float:
        """A look that could give no verdict costs nothing. The shares of all looks add up to 1."""
        look, spent = self.share * (1 - SET_ASIDE), 0
        for trials in earlier_trials:
            lowest_p = smallest_p(trials, trials)
            if self._can_decide_within(lowest_p, look) or self._can_decide_across(look):
                spent += 1
                look = self.share * SET_ASIDE / (spent * (spent + 1))
        return look

    def _can_decide_within(self, lowest_p: float, share: float) -> bool:
        return max(1, self.tests) * lowest_p < ALPHA * share

    def _can_decide_across(self, share: float) -> bool:
        return self.combinations >= combinations_needed(max(1, self.contests) / share)
