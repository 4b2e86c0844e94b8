"""Tasks of every kind, and the questions that each kind answers in its own way."""

from collections.abc import Sequence

from dispatcher.loop.tasks.blocks import Blocks
from dispatcher.loop.tasks.builds import Builds
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.comparisons import Comparisons
from dispatcher.loop.tasks.groups import Groups
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.loop.tasks.layouts import Layouts
from dispatcher.loop.tasks.measurements import Measurements
from dispatcher.loop.tasks.trials import Trials
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.manifest import Manifest
from measurer.shared.tasks import Task


class Tasks:
    def __init__(self, manifest: Manifest, state: LedgerState) -> None:
        experiment, seed = manifest.experiment, manifest.seed
        self.catalog = catalog = Catalog(experiment, seed)
        self.builds = Builds(catalog, state)
        self.layouts = Layouts(experiment, catalog, state, seed)
        self.trials = Trials(catalog, state, self.builds, self.layouts, manifest.emulated)
        self.measurements = Measurements(state, self.trials)
        self._state = state
        self._blocks: Blocks | None = None
        self.groups: Groups | None = None  # the same, for a suite
        if experiment.is_auto:
            comparisons = Comparisons(experiment, catalog, state.decisions, state.built)
            parts = catalog, state, self.builds, self.trials, comparisons, seed
            self.groups = Groups(experiment, *parts) if experiment.runs_groups else None
            self._blocks = self.groups or Blocks(*parts)
            if self.groups:
                self.layouts.open_share = comparisons.open_share

    @property
    def blocks(self) -> Blocks:
        assert self._blocks is not None, "only `trials: auto` has them"
        return self._blocks

    def describe(self, task: str) -> Task:
        """Its next attempt."""
        number = self._state.history(task).attempts + 1
        match kind_of(task):
            case Kind.BUILD:
                return self.builds.describe(task, number)
            case Kind.BLOCK:
                return self.blocks.describe(task, number)
            case Kind.MEASUREMENT:
                return self.measurements.describe(task, number)
            case Kind.TRIAL | Kind.CHILD:
                return self.trials.describe(task, number)

    def needs(self, task: str) -> Sequence[str]:
        """The builds that it runs on."""
        match kind_of(task):
            case Kind.BUILD:
                return self.catalog.builds[task].needs
            case Kind.BLOCK:
                return self.blocks.needs(task)
            case Kind.MEASUREMENT:
                return self.trials.needs(self.measurements.trial_of(task))
            case Kind.TRIAL | Kind.CHILD:
                return self.trials.needs(task)

    def awaits_build(self, task: str) -> bool:
        outstanding = self.builds.outstanding
        return bool(outstanding) and not outstanding.isdisjoint(self.needs(task))
