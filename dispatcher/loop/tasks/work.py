"""The work of one experiment, as replaying its ledger gives it."""

from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.counting import Counting
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.loop.tasks.tasks import Tasks
from dispatcher.loop.tasks.waiting import Waiting
from dispatcher.planning.backlog import Backlog
from dispatcher.planning.estimates import Estimates
from dispatcher.planning.pools import Lanes
from dispatcher.store.ledger.records import Opened, Reopened, Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import TrialCounts
from measurer.shared.filestore import Filestore


class Work:
    """Starting and resuming are the same. The ledger's first commit takes charge of the run."""

    def __init__(self, manifest: Manifest, store: Filestore, writer: str, opened_at: float) -> None:
        experiment = manifest.experiment
        catalog = Catalog(experiment, manifest.seed)
        cells = catalog.cells
        estimates = Estimates(len(cells), experiment.expected_duration or experiment.max_total_time)
        backlog = Backlog(
            cells.combinations, len(cells), experiment.most_trials, manifest.seed, estimates
        )
        self.ledger = Ledger(store, writer)
        state = self.ledger.state
        self.tasks = Tasks(catalog, state, manifest.emulated)
        self.waiting = Waiting(self.tasks, state, Lanes.of(experiment), backlog, estimates)
        self.counting = Counting(experiment, self.ledger, self.tasks, self.waiting)

        self.ledger.replay(self._learn)
        # A dispatcher that comes back within one launch must not retry the failures again.
        if manifest.retry_failed and state.launch != manifest.launch:
            broken_builds = [task for task, built in state.built.items() if built.outcome.failure]
            for task in [*broken_builds, *state.failed]:
                self.ledger.add(Reopened(task=task))
        self.ledger.add(Opened(at=opened_at, launch=manifest.launch))
        self.counting.resume()

    def counts(self) -> TrialCounts:
        state, total = self.ledger.state, self.tasks.trials.total
        done, failed = len(state.done), len(state.failed)
        running = sum(kind_of(task) in (Kind.TRIAL, Kind.CHILD) for task in state.running)
        running += sum(bool(state.history(t).draft) for t in self.tasks.measurements.trials)
        pending = total - done - failed - running
        return TrialCounts(total=total, pending=pending, running=running, done=done, failed=failed)

    @property
    def is_complete(self) -> bool:
        state = self.ledger.state
        return len(state.done) + len(state.failed) == self.tasks.trials.total

    def _learn(self, result: Result) -> None:
        seconds = result.row.wall_s if result.row.restored else result.slot_s or result.row.wall_s
        if seconds is not None:
            self.waiting.learn(result.row.trial, seconds)
