"""How long tasks take, learned from those that ended."""

from array import array


class Mean:
    __slots__ = ("count", "total")

    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class Estimates:
    """Seconds for which a task keeps a slot. None means that nothing is known."""

    def __init__(self, cells: int, hint_s: float | None) -> None:
        self._hint_s = hint_s
        self._counts = array("I", bytes(4 * cells))
        self._means = array("d", bytes(8 * cells))
        self._of_cells = Mean()
        self._of_kinds: dict[str, Mean] = {}

    def learn_cell(self, cell: int, seconds: float) -> None:
        before = self._means[cell]
        self._counts[cell] += 1
        self._means[cell] += (seconds - before) / self._counts[cell]
        self._of_cells.count += self._counts[cell] == 1
        self._of_cells.total += self._means[cell] - before

    def learn_kind(self, kind: str, seconds: float) -> None:
        """For what has no cell: builds, measurements and children."""
        self._of_kinds.setdefault(kind, Mean()).add(seconds)

    def seen(self, cell: int) -> float | None:
        return self._means[cell] if self._counts[cell] else None

    def of_unseen_cell(self) -> float | None:
        return self._of_cells.value if self._of_cells.count else self._hint_s

    def of_cell(self, cell: int) -> float | None:
        return self._means[cell] if self._counts[cell] else self.of_unseen_cell()

    def of_kind(self, kind: str) -> float | None:
        return self._of_kinds[kind].value if kind in self._of_kinds else None
