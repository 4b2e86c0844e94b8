"""The cells of an experiment, numbered without being built.

A *position* numbers a cell of the whole matrix, the last axis turning fastest. An *index* numbers
a cell that runs: the positions that `exclude` left, then the cells that `include` added.
"""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, compress, product
from math import prod
from typing import TypeVar, overload

from dispatcher.config.model import Experiment
from dispatcher.config.variants import variant_of

_Item = TypeVar("_Item")


class _Computed(Sequence[_Item]):
    def _item(self, index: int) -> _Item:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[_Item]: ...
    def __getitem__(self, index: int | slice) -> _Item | list[_Item]:
        if isinstance(index, slice):
            return [self._item(each) for each in range(len(self))[index]]
        return self._item(range(len(self))[index])

    def __iter__(self) -> Iterator[_Item]:
        return map(self._item, range(len(self)))


class _Grid:
    """The product of some axes, and the arithmetic between values and their position."""

    def __init__(self, axes: Mapping[str, tuple[str, ...]]) -> None:
        self.axes = axes
        self.size = prod(map(len, axes.values()))
        self.strides: dict[str, int] = {}
        stride = 1
        for axis in reversed(list(axes)):
            self.strides[axis] = stride
            stride *= len(axes[axis])
        self._digits = [(axis, each, self.strides[axis], len(each)) for axis, each in axes.items()]

    @cached_property
    def _ranks(self) -> dict[str, dict[str, int]]:
        return {axis: {v: n for n, v in enumerate(each)} for axis, each in self.axes.items()}

    def cell(self, position: int) -> dict[str, str]:
        return {axis: each[position // stride % n] for axis, each, stride, n in self._digits}

    def first(self, pattern: Mapping[str, str]) -> int | None:
        """The first position that has these values."""
        try:
            return sum(self._ranks[a][value] * self.strides[a] for a, value in pattern.items())
        except KeyError:
            return None

    def matching(self, pattern: Mapping[str, str]) -> Iterator[range]:
        """Every position that has these values, in few ranges."""
        first = self.first(pattern)
        if first is None:
            return
        spans = [range(1)]
        for axis, values, stride, count in reversed(self._digits):
            if axis in pattern or len(values) == 1:
                continue
            # Neighbouring free axes run on evenly, like one longer axis.
            step = spans.pop().step if spans[-1].stop == stride else stride
            spans.append(range(0, stride * count, step))
        *others, longest = sorted(spans, key=len)
        for offset in map(sum, product(*others)):
            yield range(first + offset, first + offset + longest.stop, longest.step)


class Cells(_Computed[dict[str, str]]):
    """Each cell has a value for every axis: "" where only other cells of `include` name it."""

    def __init__(self, experiment: Experiment) -> None:
        matrix, include = experiment.matrix, experiment.include
        self.axes = tuple(dict.fromkeys([*matrix, *(axis for cell in include for axis in cell)]))
        self._compare = experiment.compare or next(iter(self.axes), None)
        self._grid = _Grid({axis: matrix.get(axis, ("",) if matrix else ()) for axis in self.axes})
        self._kept: bytearray | None = None  # None: every position
        self._from_matrix = self._grid.size
        if experiment.exclude:
            self._kept = bytearray(b"\1") * self._grid.size
            for pattern in experiment.exclude:
                for span in self._grid.matching(pattern):
                    self._kept[span.start : span.stop : span.step] = bytes(len(span))
            self._from_matrix = self._kept.count(1)
        whole = ({axis: cell.get(axis, "") for axis in self.axes} for cell in include)
        added = {tuple(cell.values()): cell for cell in whole if not self._in_matrix(cell)}
        self._added = list(added.values())

    def __len__(self) -> int:
        return self._from_matrix + len(self._added)

    def values(self, axis: str) -> tuple[str, ...]:
        """The values of `axis` that some cell has, in the file's order."""
        listed: Sequence[str] = self._grid.axes[axis]
        if self._kept is not None:
            listed = [value for value in listed if self._any_kept({axis: value}, self._kept)]
        return tuple(dict.fromkeys([*listed, *(cell[axis] for cell in self._added)]))

    @cached_property
    def variants(self) -> tuple[str, ...]:
        """Those that some cell has, in the file's order."""
        if isinstance(self._compare, tuple):
            return tuple(dict.fromkeys(variant_of(self._compare, cell) for cell in self))
        return self.values(self._compare) if self._compare else ()

    @property
    def most_chars(self) -> int:
        """No cell's values are longer than this together."""
        of_matrix = sum(max(map(len, values), default=0) for values in self._grid.axes.values())
        return max([of_matrix, *(sum(map(len, cell.values())) for cell in self._added)])

    def matrix_has(self, pattern: Mapping[str, str]) -> bool:
        """Whether a cell that `exclude` left has these values."""
        if self._kept is None:
            return bool(self._grid.size) and self._grid.first(pattern) is not None
        return self._any_kept(pattern, self._kept)

    @cached_property
    def combinations(self) -> Sequence[Sequence[int]]:
        """The cells' indexes, for each combination of the axes other than `compare`."""
        if self._compare is None:
            return ((0,),)
        if isinstance(self._compare, tuple):
            others = [axis for axis in self.axes if axis not in self._compare]
            groups: dict[tuple[str, ...], list[int]] = {}
            for index, cell in enumerate(self):
                groups.setdefault(tuple(cell[axis] for axis in others), []).append(index)
            return list(groups.values())
        added = dict(enumerate(self._added, self._from_matrix))
        return _Combinations(self._grid, self._compare, self._kept, added)

    @cached_property
    def _positions(self) -> Sequence[int]:
        every = range(self._grid.size)
        return every if self._kept is None else array("I", compress(every, self._kept))

    def _item(self, index: int) -> dict[str, str]:
        if index < self._from_matrix:
            return self._grid.cell(self._positions[index])
        return dict(self._added[index - self._from_matrix])

    def _in_matrix(self, cell: Mapping[str, str]) -> bool:
        position = self._grid.first(cell)
        return position is not None and (self._kept is None or bool(self._kept[position]))

    def _any_kept(self, pattern: Mapping[str, str], kept: bytearray) -> bool:
        return any(1 in kept[s.start : s.stop : s.step] for s in self._grid.matching(pattern))


class _Combinations(_Computed[Sequence[int]]):
    """A combination's *number* is its position in the grid of the other axes, or past its end."""

    def __init__(
        self, grid: _Grid, compare: str, kept: bytearray | None, added: Mapping[int, dict[str, str]]
    ) -> None:
        others = _Grid({axis: each for axis, each in grid.axes.items() if axis != compare})
        self._stride = grid.strides[compare]
        self._length = self._stride * len(grid.axes[compare])
        self._in_grid = others.size if grid.size else 0
        self._kept = kept
        self._kept_before = array("I", accumulate(kept or b"", initial=0))

        self._added: dict[int, list[int]] = {}
        beyond: dict[tuple[str, ...], int] = {}
        for index, cell in added.items():
            rest = {axis: cell[axis] for axis in others.axes}
            number = others.first(rest) if grid.size else None
            if number is None:
                number = beyond.setdefault(tuple(rest.values()), self._in_grid + len(beyond))
            self._added.setdefault(number, []).append(index)

        self._numbers: Sequence[int] = range(self._in_grid + len(beyond))
        if kept is not None:
            self._numbers = array(
                "I", (n for n in self._numbers if n in self._added or 1 in kept[self._span(n)])
            )

    def __len__(self) -> int:
        return len(self._numbers)

    def _span(self, number: int) -> slice:
        start = number // self._stride * self._length + number % self._stride
        return slice(start, start + self._length, self._stride)

    def _item(self, index: int) -> Sequence[int]:
        number = self._numbers[index]
        added = self._added.get(number, ())
        if number >= self._in_grid:
            return tuple(added)
        span = self._span(number)
        if self._kept is None:
            return (*range(span.start, span.stop, span.step), *added)
        return (*compress(self._kept_before[span], self._kept[span]), *added)
