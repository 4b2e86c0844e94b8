"""What the records add up to. Of a trial that is done, only its id is kept."""

import msgspec

from dispatcher.store.ledger import records
from dispatcher.store.ledger.records import (
    Began,
    Built,
    ChildAdded,
    Record,
    Result,
    Sampled,
    VmChanged,
)
from measurer.shared.results import Outcome, Row, SnapshotRow
from measurer.shared.tasks import Checkpoint


class Snapshot(msgspec.Struct):
    measure_task: str
    time_s: float
    archive: str | None
    outcome: Outcome | None = None
    folder: str | None = None  # of its measurement

    def as_row(self) -> SnapshotRow:
        if self.outcome is None or self.outcome.failure:
            error = self.outcome.failure if self.outcome else None
            return SnapshotRow(time_s=self.time_s, metrics=None, error=error)
        return SnapshotRow(time_s=self.time_s, metrics=self.outcome.measured)


class History(msgspec.Struct):
    """Of a task that has been tried and has not ended."""

    attempts: int = 0
    lost: int = 0
    failures: int = 0
    failed_trials: tuple[str, ...] = ()  # of a block: each trial, for each time that it failed
    # These two count from the last checkpoint, since a trial that gets on is not stuck.
    preemptions: int = 0
    crashes: int = 0
    checkpoint: Checkpoint | None = None
    snapshots: list[Snapshot] = []
    measured: int = 0
    draft: Result | None = None

    @property
    def unmeasured(self) -> Snapshot | None:
        return self.snapshots[self.measured] if self.measured < len(self.snapshots) else None


class FirstRun(msgspec.Struct, frozen=True, gc=False):
    """The first success of a cell."""

    had_layout: bool
    wall_s: float
    benchmarks: int  # in its group, or 0


_UNTRIED = History()
_MOST_QUOTED = 120
_OUR_NOTE = "[measure-worker: "


class LedgerState(msgspec.Struct):
    done: set[str] = set()
    failed: dict[str, tuple[int, int]] = msgspec.field(
        default_factory=dict
    )  # attempts, and lost ones
    built: dict[str, Built] = {}
    histories: dict[str, History] = {}
    running: dict[str, Began] = {}
    running_on: dict[str, dict[str, Began]] = {}  # by VM
    children: dict[str, ChildAdded] = {}
    child_rows: dict[str, dict[str, Row]] = msgspec.field(
        default_factory=dict
    )  # until the parent is done
    on_fallback: set[str] = set()
    vms: dict[str, VmChanged] = {}  # those that may still exist
    condemned: set[str] = set()
    groups: dict[str, tuple[str, ...]] = {}  # the benchmarks of each block that has not ended
    has_links: bool = False  # a build has programs that can be linked again
    first_runs: dict[str, FirstRun] = {}  # from then on, by the digest of their cells
    decisions: list[records.Decided] = []
    lost_attempts: int = 0
    launch: str | None = None
    last_sample: Sampled | None = None
    prices: dict[tuple[str, str, bool], list[records.Priced]] = {}  # by zone, type and `spot`
    first_failure: str | None = None  # of the latest launch

    def history(self, task: str) -> History:
        """To read, not to change."""
        return self.histories.get(task, _UNTRIED)

    def has_ended(self, task: str) -> bool:
        return task in self.done or task in self.failed or task in self.built

    def apply(self, record: Record) -> None:
        match record:
            case Result():
                self._add_result(record.row)
                if record.row.reason:
                    self._note_failure(record.row.reason, record.stderr)
            case Began():
                self._tried(record.task).attempts = record.number
                self._rewind(record.task, record.restore)
                self.running[record.task] = record
                self.running_on.setdefault(record.host.name, {})[record.task] = record
            case records.Lost(cause="unneeded"):
                self._stop_running(record.task)
            case records.Lost():
                self._add_loss(record)
            case records.Failed():
                history, ends = self._tried(record.task), record.outcome.trials
                for end in (record.outcome, *ends.values()):
                    self._note_failure(end.failure, end.stderr)
                history.failures += 1
                history.failed_trials += tuple(trial for trial in ends if ends[trial].failure)
                self._stop_running(record.task)
                self._rewind(record.task, None)
            case records.Ran():
                self._tried(record.draft.row.trial).draft = record.draft
                self._stop_running(record.draft.row.trial)
            case records.SnapshotStored():
                snapshots = self._tried(record.task).snapshots
                name = f"measure-{record.task}-{record.attempt}-{len(snapshots)}"
                snapshots.append(Snapshot(name, record.time_s, record.archive))
            case records.SnapshotMeasured():
                history = self._tried(record.trial)
                snapshot = history.snapshots[history.measured]
                snapshot.outcome, snapshot.folder = record.outcome, record.folder
                history.measured += 1
                self._note_failure(record.outcome.failure, record.outcome.stderr)
                self._forget(record.task)
            case records.CheckpointStored():
                history = self._tried(record.task)
                history.checkpoint = record.checkpoint
                history.preemptions = history.crashes = 0
            case ChildAdded():
                self.children[record.task] = record
            case Built():
                self.built[record.task] = record
                self.has_links |= bool(record.outcome.relinked)
                self._forget(record.task)
            case records.Grouped():
                self.groups[record.task] = record.benchmarks
            case records.BlockEnded():
                self.groups.pop(record.task, None)
                self._forget(record.task)
            case records.Decided():
                self.decisions.append(record)
            case records.Reopened():
                self._reopen(record.task)
            case records.Unpaired():
                self._unpair(record)
            case records.MovedToFallback():
                self.on_fallback.add(record.task)
            case VmChanged(stage="gone"):
                self.vms.pop(record.name, None)
            case VmChanged():
                self.vms[record.name] = record
                if record.stage == "condemned":
                    self.condemned.add(record.name)
            case Sampled():
                self.last_sample = record
            case records.Priced(price=price):
                key = (price.zone, price.machine_type, price.spot)
                earlier = self.prices.get(key, []) if price.source == "google" else []
                self.prices[key] = [*earlier, record]
            case records.Opened():
                self.launch, self.first_failure = record.launch, None
            case records.Closing():
                pass

    def _tried(self, task: str) -> History:
        if task not in self.histories:
            self.histories[task] = History()
        return self.histories[task]

    def _note_failure(self, reason: str | None, stderr: str | None) -> None:
        if reason and self.first_failure is None:
            lines = reversed((stderr or "").split("\n"))
            said = (line.strip() for line in lines if not line.startswith(_OUR_NOTE))
            last_line = next(filter(None, said), "")[:_MOST_QUOTED]
            self.first_failure = f"{reason} ({last_line})" if last_line else reason

    def _add_result(self, row: Row) -> None:
        self._rewind(row.trial, None)
        self._forget(row.trial)
        if row.state == "done":
            self.done.add(row.trial)
            self.child_rows.pop(row.trial, None)
            if self.has_links:
                run = FirstRun(bool(row.layout), row.wall_s or 0.0, len(row.benchmarks or ()))
                self.first_runs.setdefault(row.trial.partition("-")[0], run)
        else:
            self.failed[row.trial] = (row.attempts, row.lost_attempts)
        if row.parent is not None and row.parent not in self.done:
            self.child_rows.setdefault(row.parent, {})[row.trial] = row

    def _add_loss(self, loss: records.Lost) -> None:
        history = self._tried(loss.task)
        history.lost += 1
        history.preemptions += loss.cause == "preempted"
        history.crashes += loss.cause in ("crashed", "silent")
        self.lost_attempts += 1
        self._stop_running(loss.task)
        self._rewind(loss.task, None if loss.starts_over else history.checkpoint)

    def _reopen(self, task: str) -> None:
        self.done.discard(task)
        self.built.pop(task, None)
        if task in self.failed:
            attempts, lost = self.failed.pop(task)
            self.histories[task] = History(attempts=attempts, lost=lost)
        if task in self.children:
            self.child_rows.get(self.children[task].parent, {}).pop(task, None)

    def _unpair(self, record: records.Unpaired) -> None:
        cells = {frozenset(cell.items()) for cell in record.cells}
        self.decisions = [d for d in self.decisions if frozenset(d.params.items()) not in cells]
        # With a history they would be offered alone, and not in a block.
        for trial in record.trials:
            self._forget(trial)

    def _rewind(self, task: str, checkpoint: Checkpoint | None) -> None:
        """Drop the snapshots that an attempt starting from `checkpoint` will take again."""
        history = self.histories.get(task)
        if history is None:
            return
        history.checkpoint = checkpoint
        if not history.snapshots:
            return
        keep = checkpoint.snapshots if checkpoint else 0
        for snapshot in history.snapshots[keep:]:
            self._forget(snapshot.measure_task)
        del history.snapshots[keep:]
        history.measured = min(history.measured, keep)

    def _forget(self, task: str) -> None:
        self.histories.pop(task, None)
        self._stop_running(task)

    def _stop_running(self, task: str) -> None:
        if began := self.running.pop(task, None):
            neighbours = self.running_on[began.host.name]
            del neighbours[task]
            if not neighbours:
                del self.running_on[began.host.name]
