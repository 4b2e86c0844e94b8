"""The standard output and error of attempts, from the ledger and the files beside it."""

import contextlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.statistics.failures import measure_failed
from dispatcher.store.ledger import records
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.manifest import read_manifest
from measurer.shared.results import Outcome
from measurer.shared.stored.filestore import Filestore
from measurer.shared.tasks import attempt_folder

_NOT_NEEDED = "ended early: it was not needed"
_NOT_COUNTED = "not counted: its block failed"


class AttemptLog(msgspec.Struct, frozen=True):
    task: str
    folder: str | None
    ending: str
    stdout: str | None = None
    stderr: str | None = None
    has_failed: bool = False

    @property
    def owner(self) -> str:
        """Its trial or build. A measurement's id is measure-TRIAL-NUMBER-TOKEN-INDEX."""
        if kind_of(self.task) is Kind.MEASUREMENT:
            return self.task.partition("-")[2].rsplit("-", 3)[0]
        return self.task


def log_of(store: Filestore, folder: str | None, stream: str, inline: str | None) -> bytes:
    if inline is None and folder is not None:
        # A lost attempt has only what its worker had stored by then.
        with contextlib.suppress(FileNotFoundError):
            return store.read(f"{folder}/{stream}")
    return (inline or "").encode()


class Logs:
    """A run's attempts, as far as its ledger went when this was made."""

    def __init__(self, store: Filestore) -> None:
        self._listing, self._state = Listing.of(store), LedgerState()
        # Measuring a snapshot, or measuring again, changes an attempt's end after the fact.
        self._final_reasons: dict[str | None, str | None] = {}
        self._unpaired: set[str] = set()  # their cells went on under other numbers
        for record in self._listing.records():
            self._state.apply(record)
            if isinstance(record, records.Unpaired):
                self._unpaired.update(record.trials)
            if isinstance(record, records.Result):
                folder, reason = record.row.folder, record.row.reason
                if folder in self._final_reasons or measure_failed(record.row):
                    self._final_reasons[folder] = reason
        manifest = read_manifest(store)
        self._catalog = Catalog(manifest.experiment, manifest.seed)
        for child in self._state.children.values():
            self._catalog.builds_for(child.params)

    def axes(self) -> dict[str, list[str]]:
        """The values of each, with those that only children have."""
        cells, children = self._catalog.cells, self._state.children.values()
        return {
            axis: [
                *dict.fromkeys([*cells.values(axis), *(c.params.get(axis, "") for c in children)])
            ]
            for axis in cells.axes
        }

    def params(self, attempt: AttemptLog) -> dict[str, str]:
        """A build has only the axes that it is `per`."""
        owner = attempt.owner
        if known := self._catalog.builds.get(owner) or self._state.children.get(owner):
            return known.params
        place = self._catalog.locate(owner)
        return self._catalog.cells[place[0]] if place else {}

    def explains_a_failure(self, attempt: AttemptLog) -> bool:
        """All attempts of a trial that failed. None of what has succeeded since."""
        owner, state = attempt.owner, self._state
        if owner in state.done or (owner in state.built and not state.built[owner].outcome.failure):
            return False
        if owner in self._unpaired and owner not in state.failed:
            return False
        return attempt.has_failed or attempt.task in state.failed

    def attempts(self) -> Iterator[AttemptLog]:
        """Every attempt once, in the order of ending, and then those that are running."""
        running: dict[str, records.Began] = {}
        shown: set[int] = set()
        for record in self._listing.records():
            if isinstance(record, records.Began):
                running[record.task] = record
            elif isinstance(record, records.BlockEnded):
                running.pop(record.task, None)
            for attempt in _ended(record, running):
                running.pop(attempt.task, None)
                if (key := hash((attempt.task, attempt.folder))) not in shown:
                    shown.add(key)
                    yield self._as_it_ended(attempt)
        for task, began in running.items():
            yield from _of_each_trial(
                began, "running" if task in self._state.running else _NOT_NEEDED
            )

    def _as_it_ended(self, attempt: AttemptLog) -> AttemptLog:
        if attempt.folder not in self._final_reasons:
            return attempt
        return _ending_in(attempt, self._final_reasons[attempt.folder])


def _ended(record: records.Record, running: dict[str, records.Began]) -> Iterator[AttemptLog]:
    match record:
        case records.Ran():
            yield from _ended(record.draft, running)
        case records.Result(row=row):
            attempt = AttemptLog(row.trial, row.folder, "", record.stdout, record.stderr)
            yield _ending_in(attempt, row.reason)
        case records.Lost():
            lost = f"lost: {record.detail or record.cause}"
            ending = _NOT_NEEDED if record.cause == "unneeded" else lost
            yield from _of_each_trial(running.pop(record.task), ending)
        case records.Failed(outcome=outcome):
            running.pop(record.task, None)
            for task, end in (outcome.trials or {record.task: outcome}).items():
                attempt = _from(task, attempt_folder(task, record.attempt), end)
                yield attempt if end.failure else replace(attempt, ending=_NOT_COUNTED)
        # Without `measure`, a snapshot counts as measured though nothing ran.
        case records.Built() | records.SnapshotMeasured() if (
            record.folder or record.outcome.failure
        ):
            yield _from(record.task, record.folder, record.outcome)


def _from(task: str, folder: str | None, end: Outcome) -> AttemptLog:
    return _ending_in(AttemptLog(task, folder, "", end.stdout, end.stderr), end.failure)


def _of_each_trial(began: records.Began, ending: str) -> Iterator[AttemptLog]:
    for task in began.trials or (began.task,):
        yield AttemptLog(task, attempt_folder(task, began.attempt), ending)


def _ending_in(attempt: AttemptLog, failure: str | None) -> AttemptLog:
    ending = f"failed: {failure}" if failure else "done"
    return replace(attempt, ending=ending, has_failed=bool(failure))
