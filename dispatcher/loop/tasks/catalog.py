"""The names of an experiment's trials and builds, which stay the same when it grows."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from dispatcher.config import Cells, Experiment
from dispatcher.store.recipe import CellSettings
from measurer.shared.tasks import digest_of


@dataclass(frozen=True)
class Build:
    id: str
    step: int
    params: dict[str, str]
    needs: tuple[str, ...]  # earlier builds whose axes it has too


class Catalog:
    def __init__(self, experiment: Experiment, seed: int) -> None:
        self.cells = Cells(experiment)
        self.settings = CellSettings(experiment)
        # With `auto`, a variant that is added later goes on from the baseline's last repetition.
        self._most_trials = math.inf if experiment.is_auto else experiment.most_trials
        self.builds: dict[str, Build] = {}
        self._seed = seed
        self._steps = [step.per for step in experiment.build]
        self._builds_by_values: dict[tuple[int, tuple[str | None, ...]], str] = {}
        self._cell_ids: list[str] = []
        for params in self.cells:
            self._cell_ids.append(_cell_id(params))
            self.builds_for(params)
        self._cell_numbers = {cell_id: cell for cell, cell_id in enumerate(self._cell_ids)}
        # Every plan asks again about every running trial.
        self.locate = functools.lru_cache(maxsize=2**15)(self._locate)

    def trial_id(self, cell: int, repetition: int) -> str:
        return f"{self._cell_ids[cell]}-{repetition}"

    def cell_with(self, params: Mapping[str, str]) -> int | None:
        return self._cell_numbers.get(_cell_id(params))

    def _locate(self, task: str) -> tuple[int, int] | None:
        """The cell and repetition of a trial that the file itself asks for."""
        cell_id, _, repetition = task.partition("-")
        cell = self._cell_numbers.get(cell_id)
        if (
            cell is None
            or not repetition.isdecimal()
            or not 0 < int(repetition) <= self._most_trials
        ):
            return None
        return cell, int(repetition)

    def seed(self, repetition: int) -> int:
        return _seed_of(self._seed, repetition)

    def builds_for(self, params: Mapping[str, str]) -> list[str]:
        """The build of each step that these axes select, added to `builds` if it is new."""
        chosen: list[str] = []
        for step, axes in enumerate(self._steps):
            key = (step, tuple(params.get(axis) for axis in axes))
            if key not in self._builds_by_values:
                own = {axis: params[axis] for axis in axes if axis in params}
                needs = [b for b in chosen if set(self._steps[self.builds[b].step]) <= set(axes)]
                build = Build(f"build-{step + 1}-{digest_of(own)}", step, own, tuple(needs))
                self.builds[build.id] = build
                self._builds_by_values[key] = build.id
            chosen.append(self._builds_by_values[key])
        return chosen


def _cell_id(params: Mapping[str, str]) -> str:
    # A new `include` entry may bring an axis, which is then empty in every older cell.
    if "" in params.values():
        params = {axis: value for axis, value in params.items() if value}
    return digest_of(params)


@functools.lru_cache(maxsize=2**12)
def _seed_of(experiment_seed: int, repetition: int) -> int:
    # Positive and within 31 bits: many tools take 0 to mean "choose one", and read a C int.
    return int(digest_of([experiment_seed, repetition]), 16) % (2**31 - 1) + 1
