"""The combinations that wait for builds.

One starts when the builds of all its variants have ended. Otherwise the variant that builds faster
would run first, and no longer side by side with the others. Its variants in each lane are held
apart, so that they need not wait for the builds of a lane that gets no VM.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Set

from dispatcher.loop.tasks.catalog import Catalog, Part


class HeldCombinations:
    def __init__(self, catalog: Catalog, outstanding: Set[str]) -> None:
        self._catalog = catalog
        # By build: the parts that use it, and those that only keep them company.
        self._users: dict[str, list[Part]] = defaultdict(list)
        self._companions: dict[str, list[Part]] = defaultdict(list)
        self._builds_left: Counter[Part] = Counter()
        self._held_cells: set[int] = set()
        for combination, cells in enumerate(catalog.cells.combinations if outstanding else ()):
            needs: dict[Part, set[str]] = defaultdict(set)
            for cell in cells:
                part = Part(combination, catalog.machines_of(cell).main)
                needs[part].update(catalog.builds_for(catalog.cells[cell]))
            if awaited := set[str]().union(*needs.values()) & outstanding:
                self._held_cells.update(cells)
                for part, own in needs.items():
                    self._builds_left[part] = len(awaited)
                    for build in awaited:
                        (self._users if build in own else self._companions)[build].append(part)

    @property
    def parts(self) -> Collection[Part]:
        return self._builds_left.keys()

    def holds(self, cell: int) -> bool:
        return cell in self._held_cells

    def note_ended(self, build: str) -> list[Part]:
        """Returns those that can start now."""
        return self._let_go(self._users.pop(build, [])) + self.note_stranded(build)

    def note_stranded(self, build: str) -> list[Part]:
        """Likewise, for a build that has no VM to run on."""
        return self._let_go(self._companions.pop(build, []))

    def _let_go(self, parts: list[Part]) -> list[Part]:
        self._builds_left.subtract(parts)
        free = [part for part in parts if not self._builds_left[part]]
        for part in free:
            del self._builds_left[part]
            self._held_cells.difference_update(self._catalog.cells_in(part))
        return free
