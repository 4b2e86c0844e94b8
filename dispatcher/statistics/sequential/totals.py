"""Whether a side does worse in total, which the typical pair does not show."""


class Excess:
    """By how much one side's values exceed the other's, beyond a threshold."""

    __slots__ = ("_squares", "_sum", "_threshold")

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._sum = self._squares = 0.0

    def add(self, value: float, other: float) -> None:
        excess = value - other - self._threshold * min(abs(value), abs(other))
        self._sum += excess
        self._squares += excess * excess

    @property
    def stands_out(self) -> bool:
        """Its mean is over one standard error above 0. One stray value is never enough for that."""
        return self._sum > 0 and self._sum * self._sum > self._squares
