"""Who uses a step's folders at once. They have one path, so each can see what another does."""

import os
from collections.abc import Sequence


class Visit:
    """One attempt's use of such folders. `join` and `leave` need the lock of the builds."""

    def __init__(self) -> None:
        self.has_met_another = False
        self.changed: str | None = None  # a path that had to be put right meanwhile
        self._joined: list[set[Visit]] = []

    def join(self, others: set["Visit"]) -> None:
        for other in others:
            self.has_met_another = other.has_met_another = True
        others.add(self)
        self._joined.append(others)

    def leave(self) -> None:
        while self._joined:
            self._joined.pop().discard(self)


def first_change(folder: str, wrong: Sequence[str], visited: Sequence[str]) -> str | None:
    """Of what a `Copy` has put right, other than Python's caches."""
    # A running trial may have made a cache in a folder just as it was being put right.
    visited = [name for name in visited if not os.path.lexists(f"{folder}{name}/__pycache__")]
    return next((folder + name for name in (*wrong, *visited) if "/__pycache__" not in name), None)
