"""Who uses a step's folder at once. It has one path, so each can see what another does there."""


class Visit:
    """One attempt's use of such folders. `join` and `leave` need the lock of the builds."""

    def __init__(self, *, is_step: bool = False) -> None:
        self.is_step = is_step
        self.has_met_another = self.has_met_a_trial = False
        self.changed: str | None = None  # a path that had to be put right meanwhile
        self._joined: list[set[Visit]] = []

    def join(self, others: set["Visit"]) -> None:
        for other in others:
            self._meet(other)
            other._meet(self)
        others.add(self)
        self._joined.append(others)

    def leave(self) -> None:
        while self._joined:
            self._joined.pop().discard(self)

    def _meet(self, other: "Visit") -> None:
        self.has_met_another = True
        self.has_met_a_trial |= not other.is_step
