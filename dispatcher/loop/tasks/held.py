"""The combinations that wait for builds.

One starts when the builds of all its variants have ended. Otherwise the variant that builds faster
would run first, and no longer side by side with the others.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Set

from dispatcher.loop.tasks.catalog import Catalog


class HeldCombinations:
    def __init__(self, catalog: Catalog, outstanding: Set[str]) -> None:
        self._cells = catalog.cells
        self._held_by: dict[str, list[int]] = defaultdict(list)  # by build
        self._builds_left: Counter[int] = Counter()
        self._held_cells: set[int] = set()
        for combination, cells in enumerate(self._cells.combinations if outstanding else ()):
            needs = {build for cell in cells for build in catalog.builds_for(self._cells[cell])}
            for build in needs & outstanding:
                self._held_by[build].append(combination)
                self._builds_left[combination] += 1
            if combination in self._builds_left:
                self._held_cells.update(cells)

    @property
    def combinations(self) -> Collection[int]:
        return self._builds_left.keys()

    def holds(self, cell: int) -> bool:
        return cell in self._held_cells

    def note_ended(self, build: str) -> list[int]:
        """Returns those that can start now."""
        held = self._held_by.pop(build, [])
        self._builds_left.subtract(held)
        free = [combination for combination in held if not self._builds_left[combination]]
        for combination in free:
            del self._builds_left[combination]
            self._held_cells.difference_update(self._cells.combinations[combination])
        return free
