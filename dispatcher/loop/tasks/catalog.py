"""The names of an experiment's trials and builds, which stay the same when it grows."""

import functools
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from dispatcher.config import Cells, Experiment
from dispatcher.config.families import ARM
from dispatcher.config.forms.work import text_of
from dispatcher.config.model import BISECT_AXIS
from dispatcher.config.repository import AXIS
from dispatcher.planning.pools import Lanes, Machines
from dispatcher.statistics.metric_keys import matches
from dispatcher.statistics.units import benchmark_and_unit
from dispatcher.store.ledger.records import Built
from dispatcher.store.recipe import CellSettings, steps_with_layouts
from measurer.shared.messages import Lane
from measurer.shared.results import Outcome
from measurer.shared.tasks import digest_of

_VARIABLE = re.compile(r"\$\{?(\w+)")


class Part(NamedTuple):
    """The variants of a combination that are in one lane."""

    combination: int
    lane: Lane


class Build(msgspec.Struct, frozen=True):
    id: str
    step: int
    params: dict[str, str]
    needs: tuple[str, ...]  # earlier builds whose axes it has too
    machines: list[Machines]  # of the cells that need it, which are of one architecture

    @property
    def title(self) -> str:
        axes = "".join(f" {axis}={value}" for axis, value in self.params.items())
        return f"build {self.step + 1}{axes}" + f" for {ARM}" * self.machines[0].is_arm


class Catalog:
    def __init__(self, experiment: Experiment, seed: int) -> None:
        self.cells = Cells(experiment)
        self.settings = CellSettings(experiment)
        # With `auto`, a variant that is added later goes on from the baseline's last repetition.
        self._most_trials = math.inf if experiment.is_auto else experiment.most_trials
        self.builds: dict[str, Build] = {}
        self.lanes = Lanes(experiment)
        self.step_of_revision = _step_of_revision(experiment)
        self.step_that_lists = len(experiment.build) - 1 if experiment.suite else None
        self.steps_with_layouts = steps_with_layouts(experiment)
        self._experiment, self._seed = experiment, seed
        self._steps = [step.per for step in experiment.build]
        self._builds_by_values: dict[tuple[int, bool, tuple[str | None, ...]], str] = {}
        self._cell_ids: list[str] = []
        # These stay empty where every cell is alike.
        self._machines: list[Machines] = []
        self._widths: list[int] = []
        for params in self.cells:
            if len(self.lanes.machines) > 1:
                self._machines.append(self._machines_for(params))
            if not self.lanes.has_one_width:
                self._widths.append(self.settings.width(params))
            self._cell_ids.append(_cell_id(params))
            self.builds_for(params)
        self._cell_numbers = {cell_id: cell for cell, cell_id in enumerate(self._cell_ids)}
        # Every plan asks again about every running trial.
        self.locate = functools.lru_cache(maxsize=2**15)(self._locate)
        self.params_of = functools.lru_cache(maxsize=2**10)(lambda cell: self.cells[cell])

    def trial_id(self, cell: int, repetition: int | str) -> str:
        """In a suite's group, the repetition is followed by a hyphen and the group's digest."""
        return f"{self._cell_ids[cell]}-{repetition}"

    def cell_with(self, params: Mapping[str, str]) -> int | None:
        return self._cell_numbers.get(_cell_id(params))

    def machines_of(self, cell: int) -> Machines:
        return self._machines[cell] if self._machines else self.lanes.machines[0]

    def cells_in(self, part: Part) -> list[int]:
        cells = self.cells.combinations[part.combination]
        return [cell for cell in cells if self.machines_of(cell).main == part.lane]

    def width_of(self, cell: int) -> int:
        return self._widths[cell] if self._widths else 1

    def width_of_block(self, combination: int) -> int:
        return max(map(self.width_of, self.cells.combinations[combination])) if self._widths else 1

    def _machines_for(self, params: Mapping[str, str]) -> Machines:
        first, *others = self.lanes.machines
        return (self.lanes.machines_for(params) if others else None) or first

    def _locate(self, task: str) -> tuple[int, int] | None:
        """The cell and repetition of a trial that the file itself asks for."""
        cell_id, _, repetition = task.partition("-")
        if self._experiment.runs_groups:
            repetition = repetition.partition("-")[0]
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
        if not self._steps:
            return []
        chosen: list[str] = []
        machines = self._machines_for(params)
        is_arm = machines.is_arm
        for step, axes in enumerate(self._steps):
            key = (step, is_arm, tuple(params.get(axis) for axis in axes))
            if key not in self._builds_by_values:
                own = {axis: params[axis] for axis in axes if axis in params}
                needs = [b for b in chosen if set(self._steps[self.builds[b].step]) <= set(axes)]
                name = f"build-{step + 1}-{digest_of(own)}" + f"-{ARM}" * is_arm
                build = Build(name, step, own, tuple(needs), [machines])
                self.builds[build.id] = build
                self._builds_by_values[key] = build.id
            chosen.append(self._builds_by_values[key])
            if self._machines and machines not in (users := self.builds[chosen[-1]].machines):
                users.append(machines)
        return chosen

    def listing(self, built: Mapping[str, Built], params: Mapping[str, str]) -> Outcome:
        """What lists the benchmarks of a suite's cell. It has none unless the build succeeded."""
        last = built.get(self.builds_for(params)[-1])
        return last.outcome if last else Outcome()

    def programs(self, built: Mapping[str, Built], params: Mapping[str, str]) -> Outcome:
        """What names the native programs of a cell. It has none unless layouts are to vary."""
        if not self.steps_with_layouts:
            return Outcome()
        tasks = self.builds_for(params)
        own = [tasks[step] for step in self.steps_with_layouts]
        # An outcome also names the programs of the steps that its own step needs.
        covered = {need for task in own for need in self.builds[task].needs}
        lasts = [built.get(task) for task in own if task not in covered]
        outcomes = [each.outcome for each in lasts if each and not each.outcome.failure]
        if len(outcomes) < len(lasts):
            return Outcome()
        return Outcome(
            relinked=tuple({name: None for each in outcomes for name in each.relinked}),
            as_built=tuple({name: None for each in outcomes for name in each.as_built}),
            why_as_built={
                name: why for each in outcomes for name, why in each.why_as_built.items()
            },
            link_s=sum(each.link_s or 0.0 for each in outcomes),
        )

    def benchmarks_of(
        self, built: Mapping[str, Built], params: Mapping[str, str]
    ) -> tuple[str, ...]:
        """All that a cell has, or the one that a profile or a step of a bisection is about."""
        if (profiling := self._experiment.profiling) and profiling.benchmark:
            return (profiling.benchmark,)
        listed, steps = self.listing(built, params).benchmarks, self._experiment.bisect_steps
        metric = steps[int(params[BISECT_AXIS]) - 1].metric if steps else None
        benchmark = benchmark_and_unit(metric or "")[0]
        asked = (name for name in listed if matches(benchmark, name))
        return (benchmark,) if benchmark in listed else tuple(asked) or tuple(listed)

    def have_same_build(
        self, built: Mapping[str, Built], a: Mapping[str, str], b: Mapping[str, str]
    ) -> bool:
        """Whether only build steps could set two cells apart, and none of those changed $BUILD."""
        axes = [axis for axis in self.cells.axes if a.get(axis, "") != b.get(axis, "")]
        found = [self._changed_nothing(built, cell, axis) for axis in axes for cell in (a, b)]
        return bool(found) and all(found)

    def _changed_nothing(
        self, built: Mapping[str, Built], params: Mapping[str, str], axis: str
    ) -> bool:
        if axis == AXIS and self.step_of_revision is not None:
            return False  # such a build has failed
        own = [built.get(b) for b in self.builds_for(params) if axis in self.builds[b].params]
        is_common = bool(own) and all(each and each.outcome.changed_nothing for each in own)
        return is_common and not _reaches_trials(self._experiment, axis, params[axis])


def _reaches_trials(experiment: Experiment, axis: str, value: str) -> bool:
    """A variable in a value's `env` is taken to be for the trials, unless only a step names it."""
    own = experiment.settings_of({axis: value})
    in_trials = _variables_of_trials(experiment)
    in_steps = {
        name for step in experiment.build for name in _VARIABLE.findall(text_of(step.command))
    }
    names = {axis, "TRIAL_PARAMS", *own.env, *["COMMIT"] * (axis == AXIS)}
    return bool(experiment.worker or own.command or names & in_trials or own.env.keys() - in_steps)


def _variables_of_trials(experiment: Experiment) -> set[str]:
    named = [own.command for axis in experiment.settings.values() for own in axis.values()]
    commands = (experiment.setup, experiment.command, experiment.measure, *named)
    return {name for each in commands for name in _VARIABLE.findall(text_of(each))}


def _cell_id(params: Mapping[str, str]) -> str:
    # A new `include` entry may bring an axis, which is then empty in every older cell.
    if "" in params.values():
        params = {axis: value for axis, value in params.items() if value}
    return digest_of(params)


@functools.lru_cache(maxsize=2**14)
def _seed_of(experiment_seed: int, repetition: int) -> int:
    # Positive and within 31 bits: many tools take 0 to mean "choose one", and read a C int.
    return int(digest_of([experiment_seed, repetition]), 16) % (2**31 - 1) + 1


def _step_of_revision(experiment: Experiment) -> int | None:
    """The last step that builds each revision, unless the trials find their revision themselves."""
    names_it = _variables_of_trials(experiment) & {"COMMIT", AXIS}
    if names_it or experiment.worker or not experiment.repository:
        return None
    pers = {n: set(step.per) for n, step in enumerate(experiment.build) if AXIS in step.per}
    last = max(pers, default=None)
    # It does not see what an earlier step with other axes has put in $BUILD.
    return last if last is None or all(per <= pers[last] for per in pers.values()) else None
