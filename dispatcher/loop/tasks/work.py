"""The work of one experiment, as replaying its ledger gives it."""

import math
from functools import partial

from dispatcher.loop.tasks.backlogs import FixedTrials, OpenBlocks, TaskBacklog
from dispatcher.loop.tasks.comparisons import Comparisons
from dispatcher.loop.tasks.counting import Counting
from dispatcher.loop.tasks.group_backlog import OpenGroups
from dispatcher.loop.tasks.kinds import runs_trials
from dispatcher.loop.tasks.tasks import Tasks
from dispatcher.loop.tasks.waiting import Waiting
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Opened, Reopened, Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import ComparisonCounts, TrialCounts
from measurer.shared.stored.filestore import Filestore


class Work:
    """Starting and resuming are the same. The ledger's first commit takes charge of the run."""

    def __init__(self, manifest: Manifest, store: Filestore, writer: str, opened_at: float) -> None:
        experiment = manifest.experiment
        self.ledger = Ledger(store, writer)
        state = self.ledger.state
        self._comparisons: Comparisons | None = None
        backlog = (
            self._replay_blocks(manifest, store) if experiment.is_auto else self._replay(manifest)
        )
        self.waiting = Waiting(self.tasks, state, backlog)
        self.counting = Counting(experiment, self.ledger, self.tasks, self.waiting)

        # A dispatcher that comes back within one launch must not retry the failures again.
        if manifest.retry_failed and state.launch != manifest.launch:
            broken_builds = [task for task, built in state.built.items() if built.outcome.failure]
            for task in [*broken_builds, *state.failed]:
                self.ledger.add(Reopened(task=task))
        trials = 0 if manifest.experiment.is_auto else manifest.experiment.most_trials
        self.ledger.add(Opened(at=opened_at, launch=manifest.launch, trials=trials))
        self.counting.resume()

    def counts(self) -> TrialCounts:
        """Under `trials: auto`, `pending` and with it `total` are a forecast."""
        state = self.ledger.state
        done, failed = len(state.done), len(state.failed)
        running = sum(map(runs_trials, state.running))
        total = self.waiting.backlog.total + len(state.children)
        if self._comparisons:
            to_come = self._comparisons.trials_to_come
            if self.tasks.groups:  # that counts each benchmark's own
                to_come = math.ceil(to_come / self.tasks.groups.sizes.typical)
            total = done + failed + max(running + self.awaiting_measurement(), to_come)
        pending = total - done - failed - running
        return TrialCounts(total=total, pending=pending, running=running, done=done, failed=failed)

    def awaiting_measurement(self) -> int:
        """Trials that have ended, and get their rows once their snapshots are measured."""
        state = self.ledger.state
        return sum(bool(state.history(trial).draft) for trial in self.tasks.measurements.trials)

    def comparison_counts(self) -> ComparisonCounts | None:
        return self._comparisons.counts() if self._comparisons else None

    @property
    def is_complete(self) -> bool:
        if self._comparisons:
            return self._comparisons.are_closed
        state = self.ledger.state
        return len(state.done) + len(state.failed) == self.waiting.backlog.total + len(
            state.children
        )

    def _replay(self, manifest: Manifest) -> TaskBacklog:
        self.tasks = Tasks(manifest, self.ledger.state)
        backlog = FixedTrials(manifest.experiment, self.tasks.catalog, manifest.seed)
        self.ledger.replay(partial(_learn, backlog))
        return backlog

    def _replay_blocks(self, manifest: Manifest, store: Filestore) -> TaskBacklog:
        """The rows take a second pass, since reading them needs every stored decision."""
        listing = self.ledger.replay()
        self.tasks = Tasks(manifest, self.ledger.state)
        blocks = self.tasks.blocks
        self._comparisons = blocks.comparisons
        catalog, groups = self.tasks.catalog, self.tasks.groups
        backlog: TaskBacklog = (
            OpenGroups(catalog, groups, self.ledger)
            if groups
            else OpenBlocks(manifest.experiment, catalog, blocks)
        )
        results = read_results(store, listing)
        for decided in blocks.replay(_learn(backlog, result) for result in results):
            self.ledger.add(decided)
        return backlog


def _learn(backlog: TaskBacklog, result: Result) -> Result:
    row = result.row
    if (seconds := row.wall_s if row.restored else result.slot_s or row.wall_s) is not None:
        backlog.learn(row.trial, seconds)
    return result
