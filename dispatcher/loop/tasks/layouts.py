"""Gives each trial its layout. The worker links the programs in it before it times anything."""

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.planning.layouts import can_vary, layout_of_block, layout_seed, pairs_per_layout
from dispatcher.store.ledger.state import FirstRun, LedgerState
from measurer.shared.results import Outcome
from measurer.shared.tasks import TrialTask


class Layouts:
    """All that it goes by is in the ledger, so a dispatcher that takes over chooses alike."""

    def __init__(
        self, experiment: Experiment, catalog: Catalog, state: LedgerState, seed: int
    ) -> None:
        self._experiment, self._catalog, self._state, self._seed = experiment, catalog, state, seed
        combinations = catalog.cells.combinations if catalog.steps_with_layouts else ()
        self._combination_of = {cell: n for n, cells in enumerate(combinations) for cell in cells}
        self._settled: dict[int, int] = {}  # by combination: the pairs that a layout serves, or 0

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
        if combination in self._settled:
            return self._settled[combination]
        cells = self._catalog.cells.combinations[combination]
        runs = {cell: run for cell in cells if (run := self._first_run(cell))}
        if not any(self._programs(cell).relinked for cell in runs):
            return int(can_vary(map(self._programs, cells)))
        link_s = run_s = 0.0
        for cell, run in runs.items():
            link_s += self._programs(cell).link_s or 0.0
            run_s += run.wall_s * self._trials_per_link(cell, run)
        varies = any(run.had_layout for run in runs.values())
        pairs = pairs_per_layout(link_s, run_s * (1 + self._experiment.warmup)) if varies else 0
        return self._settled.setdefault(combination, pairs)

    def _trials_per_link(self, cell: int, run: FirstRun) -> float:
        """In a suite, all the groups of one program use the same link."""
        if not run.benchmarks:
            return 1.0
        listed = self._catalog.listing(self._state.built, self._catalog.params_of(cell)).benchmarks
        return max(1.0, len(listed) / max(1, len({*listed.values()})) / run.benchmarks)

    def _first_run(self, cell: int) -> FirstRun | None:
        return self._state.first_runs.get(self._catalog.trial_id(cell, 1).partition("-")[0])

    def _programs(self, cell: int) -> Outcome:
        return self._catalog.programs(self._state.built, self._catalog.params_of(cell))
