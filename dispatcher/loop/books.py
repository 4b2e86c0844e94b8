"""The ledger of one experiment, with all that is derived from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dispatcher.loop.accounts import Accounts
from dispatcher.loop.catalog import Catalog
from dispatcher.loop.work import Work
from dispatcher.planning.backlog import Backlog
from dispatcher.planning.estimates import Estimates
from dispatcher.store.ledger.records import Opened, Reopened, Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import TrialCounts
from measurer.shared.filestore import Filestore

BacklogMaker = Callable[[Sequence[Sequence[int]], int, int, int, Estimates], Backlog]


@dataclass(frozen=True)
class Books:
    ledger: Ledger
    work: Work
    accounts: Accounts

    def counts(self) -> TrialCounts:
        state, total = self.ledger.state, self.accounts.total_trials
        done, failed = len(state.done), len(state.failed)
        trials = {task for task in state.running if self.work.is_trial(task)}
        trials.update(t for t in self.work.measuring.values() if state.histories[t].draft)
        pending = total - done - failed - len(trials)
        return TrialCounts(
            total=total, pending=pending, running=len(trials), done=done, failed=failed
        )

    @property
    def is_complete(self) -> bool:
        state = self.ledger.state
        return len(state.done) + len(state.failed) == self.accounts.total_trials


def open_books(
    manifest: Manifest, store: Filestore, writer: str, now: float, order: BacklogMaker = Backlog
) -> Books:
    """Replay the ledger. Starting and resuming are the same; the first commit takes charge."""
    experiment = manifest.experiment
    catalog = Catalog(experiment, manifest.seed)
    cells = catalog.cells
    estimates = Estimates(len(cells), experiment.expected_duration or experiment.max_total_time)
    backlog = order(cells.groups, len(cells), experiment.trials, manifest.seed, estimates)
    ledger = Ledger(store, writer)
    work = Work(catalog, ledger.state, backlog, estimates)

    def learn(result: Result) -> None:
        seconds = result.row.wall_s if result.row.restored else result.slot_s or result.row.wall_s
        if seconds is not None:
            work.learn(result.row.trial, seconds)

    ledger.replay(learn)
    state = ledger.state
    # A dispatcher that comes back within one launch must not retry the failures again.
    if manifest.retry_failed and state.launch != manifest.launch:
        broken_builds = [task for task, built in state.built.items() if built.outcome.failure]
        for task in [*broken_builds, *state.failed]:
            ledger.add(Reopened(task=task))
    ledger.add(Opened(at=now, launch=manifest.launch))
    accounts = Accounts(experiment, ledger, catalog, work, manifest.emulated)
    accounts.resume()
    return Books(ledger, work, accounts)
