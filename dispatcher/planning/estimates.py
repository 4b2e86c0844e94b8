"""How long tasks take, learned from those that ended and those that have yet to.

Short trials end first, so the ended ones alone would always promise too little work.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import itemgetter

# A cell's number or, for what has no cell, a kind: builds, measurements and children.
Subject = int | str

# Durations within this ratio of each other count as equally long.
_LENGTH_STEP = 1.25


def length_class(seconds: float) -> int:
    return round(math.log(max(seconds, 0.01), _LENGTH_STEP))


def remaining_s(elapsed_s: float, expected_s: float | None) -> float:
    """An overdue task is given as long again as it is overdue, or has run if that is unknown."""
    return abs(elapsed_s - (expected_s or 0.0))


class _Mean:
    __slots__ = ("count", "total")

    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0

    def add(self, value: float, weight: int = 1) -> None:
        self.count += weight
        self.total += weight * value


class Estimates:
    """Seconds for which a task keeps a slot. None means that nothing is known."""

    def __init__(self, cells: int, hint_s: float | None) -> None:
        self._hint_s = hint_s
        self._counts = array("I", bytes(4 * cells))
        self._means = array("d", bytes(8 * cells))
        self._kinds: dict[str, _Mean] = defaultdict(_Mean)
        self._seen_by_class: dict[int, _Mean] = defaultdict(_Mean)
        self._outlasted_s: dict[int, float] = {}  # cells that were started, and never ended
        self._suspected_cells: dict[int, float] = {}
        self._suspected_kinds: dict[str, float] = {}
        self._unseen_s = hint_s
        self._is_unseen_stale = False

    @property
    def suspected(self) -> Mapping[int, float]:
        """The cells whose running trials say more than their ended ones."""
        return self._suspected_cells

    def learn_cell(self, cell: int, seconds: float) -> None:
        before = self._means[cell]
        if self._counts[cell]:
            self._seen_by_class[length_class(before)].add(before, -1)
        self._counts[cell] += 1
        after = self._means[cell] = before + (seconds - before) / self._counts[cell]
        self._seen_by_class[length_class(after)].add(after)
        if self._counts[cell] == 1:
            self._outlasted_s.pop(cell, None)
            self._suspected_cells.pop(cell, None)
            self._is_unseen_stale |= self._unseen_s is None or not self._outlasted_s

    def learn_kind(self, kind: str, seconds: float) -> None:
        self._kinds[kind].add(seconds)

    def watch(self, running: Iterable[tuple[Subject, float]]) -> None:
        """Take in how long each running task has run."""
        overdue: dict[Subject, _Mean] = defaultdict(_Mean)
        counts, outlasted_s = self._counts, self._outlasted_s
        for subject, elapsed_s in running:
            if isinstance(subject, int) and not counts[subject]:
                if elapsed_s >= outlasted_s.get(subject, 0.0):
                    outlasted_s[subject] = elapsed_s
                continue
            count, mean_s = self._record(subject)
            if count and elapsed_s > mean_s:
                overdue[subject].add(elapsed_s + remaining_s(elapsed_s, mean_s))
        self._suspected_cells, self._suspected_kinds = self._estimate_unended(), {}
        for subject, late in overdue.items():
            count, mean_s = self._record(subject)
            seconds = (count * mean_s + late.total) / (count + late.count)
            if isinstance(subject, int):
                self._suspected_cells[subject] = seconds
            else:
                self._suspected_kinds[subject] = seconds

    def seen(self, cell: int) -> float | None:
        return self._means[cell] if self._counts[cell] else None

    def is_borrowed(self, cell: int) -> bool:
        """Whether its estimate rests on the trials of other cells."""
        return not self._counts[cell] and bool(self._seen_by_class)

    def of_unseen_cell(self) -> float | None:
        if self._is_unseen_stale:
            self._estimate_unended()
        return self._unseen_s

    def of_cell(self, cell: int) -> float | None:
        if cell in self._suspected_cells:
            return self._suspected_cells[cell]
        return self._means[cell] if self._counts[cell] else self.of_unseen_cell()

    def of_all_cells(self) -> list[float]:
        """What `of_cell` gives for each, in far less time, and NaN for None."""
        unseen_s = self.of_unseen_cell()
        unseen_s = math.nan if unseen_s is None else unseen_s
        seconds = [s if n else unseen_s for s, n in zip(self._means, self._counts, strict=True)]
        for cell, suspected_s in self._suspected_cells.items():
            seconds[cell] = suspected_s
        return seconds

    def of_kind(self, kind: str) -> float | None:
        count, mean_s = self._record(kind)
        return self._suspected_kinds.get(kind, mean_s) if count else None

    def _record(self, subject: Subject) -> tuple[int, float]:
        if isinstance(subject, int):
            return self._counts[subject], self._means[subject]
        mean = self._kinds[subject]
        return mean.count, mean.total / max(mean.count, 1)

    def _estimate_unended(self) -> dict[int, float]:
        """Expect of each unended cell the mean of the cells that outlasted it (Kaplan-Meier)."""
        self._is_unseen_stale = False
        classes = self._seen_by_class.values()
        seen = sorted((each.total / each.count, each.count) for each in classes if each.count)
        if not seen and self._hint_s is None:
            return {}
        count, total_s, expected = 0, 0.0, {}  # of the cells that took longer
        for cell, elapsed_s in sorted(self._outlasted_s.items(), key=itemgetter(1), reverse=True):
            while seen and seen[-1][0] > elapsed_s:
                seconds, cells = seen.pop()
                count, total_s = count + cells, total_s + cells * seconds
            seconds = total_s / count if count else elapsed_s + remaining_s(elapsed_s, self._hint_s)
            expected[cell], count, total_s = seconds, count + 1, total_s + seconds
        for seconds, cells in seen:
            count, total_s = count + cells, total_s + cells * seconds
        self._unseen_s = total_s / count if count else self._hint_s
        return expected
