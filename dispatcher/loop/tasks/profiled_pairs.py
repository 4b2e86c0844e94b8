"""The pairs of `dispatcher explain` decide nothing. That command reads them, and stops the run."""

from math import inf

from dispatcher.statistics.sequential.candidate import Need
from dispatcher.statistics.sequential.decisions import Decision
from measurer.shared.results import Row

# A few pairs are often enough, so a large fleet would be bought for nothing.
_AT_ONCE = 8


class ProfiledPairs:
    """Stands in for a `Candidate`."""

    gate = None
    decisions = undecided = ()
    withheld_decisions = 0

    def __init__(self, most_pairs: int) -> None:
        self.pairs, self.most_pairs = 0, most_pairs

    @property
    def is_open(self) -> bool:
        return self.pairs < self.most_pairs

    def add(self, variant: Row, baseline: Row) -> list[Decision]:
        self.pairs += 1
        return []

    def need(self) -> Need:
        pairs = min(_AT_ONCE, self.most_pairs - self.pairs)
        return Need(pairs, pairs)

    def width(self) -> float:
        return inf
