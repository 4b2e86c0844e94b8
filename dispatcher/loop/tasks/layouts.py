"""Gives each trial its layout. The worker links the programs in it before it times anything."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.planning.layouts import can_vary, layout_of_block, layout_seed, pairs_per_layout
from dispatcher.store.ledger.state import FirstRun, LedgerState
from measurer.shared.results import Outcome
from measurer.shared.tasks import TrialTask


class _Cost(NamedTuple):
    """Of one cell."""

    link_s: float
    run_s: float
    trials: float  # that use one link: in a suite, all the groups of a program


class Layouts:
    """All that it goes by is in the ledger, so a dispatcher that takes over keeps the method."""

    def __init__(
        self, experiment: Experiment, catalog: Catalog, state: LedgerState, seed: int
    ) -> None:
        self._experiment, self._catalog, self._state, self._seed = experiment, catalog, state, seed
        combinations = catalog.cells.combinations if catalog.steps_with_layouts else ()
        self._combination_of = {cell: n for n, cells in enumerate(combinations) for cell in cells}
        self._settled: dict[int, list[_Cost]] = {}  # by combination; empty if it runs as built
        self.open_share: Callable[[], float] = lambda: 1.0  # of a suite's benchmarks

    def assign(self, trial: TrialTask) -> TrialTask:
        place = self._catalog.locate(trial.id) if self._combination_of else None
        if place is None or not self._programs(place[0]).relinked:
            return trial
        if not (pairs := self._pairs_per_layout(self._combination_of[place[0]])):
            return trial
        # The tests of a fixed `trials`, and those of profiles, take every trial to be independent.
        may_share = self._experiment.is_auto and not self._experiment.profiling
        number = layout_of_block(place[1], pairs) if may_share else place[1]
        return self.in_layout(trial, number)

    def in_layout(self, trial: TrialTask, layout: int | None) -> TrialTask:
        seed = layout and layout_seed(self._seed, trial.params, layout)
        return replace(trial, layout=layout, layout_seed=seed)

    def _pairs_per_layout(self, combination: int) -> int:
        """0 if it runs as built. Its first successes settle that, so it never mixes the methods."""
        if combination not in self._settled:
            cells = self._catalog.cells.combinations[combination]
            runs = {cell: run for cell in cells if (run := self._first_run(cell))}
            if not any(self._programs(cell).relinked for cell in runs):
                return int(can_vary(map(self._programs, cells)))
            varies = any(run.had_layout for run in runs.values())
            self._settled[combination] = [self._cost(*each) for each in runs.items() if varies]
        if not (costs := self._settled[combination]):
            return 0
        share = self.open_share()
        run_s = sum(each.run_s * max(1.0, each.trials * share) for each in costs)
        return pairs_per_layout(sum(each.link_s for each in costs), run_s)

    def _cost(self, cell: int, run: FirstRun) -> _Cost:
        trials = 1.0
        if run.benchmarks:
            params = self._catalog.params_of(cell)
            listed = self._catalog.listing(self._state.built, params).benchmarks
            trials = len(listed) / max(1, len({*listed.values()})) / run.benchmarks
        run_s = run.wall_s * (1 + self._experiment.warmup)
        return _Cost(self._programs(cell).link_s or 0.0, run_s, trials)

    def _first_run(self, cell: int) -> FirstRun | None:
        return self._state.first_runs.get(self._catalog.trial_id(cell, 1).partition("-")[0])

    def _programs(self, cell: int) -> Outcome:
        return self._catalog.programs(self._state.built, self._catalog.params_of(cell))
