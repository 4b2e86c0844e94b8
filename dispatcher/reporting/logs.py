"""The standard output and error of attempts, from the ledger and the files beside it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from dispatcher.store.ledger import records
from dispatcher.store.ledger.segments import Listing
from measurer.shared.filestore import Filestore
from measurer.shared.tasks import attempt_folder


@dataclass(frozen=True)
class AttemptLog:
    task: str
    folder: str | None
    ending: str
    stdout: str | None = None
    stderr: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    trial: str | None = None  # that a measurement belongs to


def log_of(store: Filestore, folder: str | None, stream: str, inline: str | None) -> bytes:
    if inline is None and folder is not None:
        # A lost attempt has only what its worker had stored by then.
        with contextlib.suppress(FileNotFoundError):
            return store.read(f"{folder}/{stream}")
    return (inline or "").encode()


def attempts(store: Filestore) -> Iterator[AttemptLog]:
    """Every attempt once, in the order of ending, and then those that are running."""
    running: dict[str, records.Began] = {}
    shown: set[int] = set()
    for record in Listing.of(store).records():
        if isinstance(record, records.Began):
            running[record.task] = record
        elif isinstance(record, records.BlockEnded | records.SnapshotMeasured):
            running.pop(record.task, None)
        for attempt in _ended(record, running):
            running.pop(attempt.task, None)
            if (key := hash((attempt.task, attempt.folder))) not in shown:
                shown.add(key)
                yield attempt
    for began in running.values():
        yield from _of_each_trial(began, "running")


def _ended(record: records.Record, running: dict[str, records.Began]) -> Iterator[AttemptLog]:
    match record:
        case records.Ran():
            yield from _ended(record.draft, running)
        case records.Result(row=row):
            ending = _ending(row.reason)
            yield AttemptLog(
                row.trial, row.folder, ending, record.stdout, record.stderr, row.params
            )
        case records.Lost():
            lost = f"lost: {record.detail or record.cause}"
            ending = "ended early: it was not needed" if record.cause == "unneeded" else lost
            yield from _of_each_trial(running.pop(record.task), ending)
        case records.Failed(outcome=outcome):
            running.pop(record.task, None)
            for task, end in (outcome.trials or {record.task: outcome}).items():
                ending = _ending(end.failure) if end.failure else "not counted: its block failed"
                folder = attempt_folder(task, record.attempt)
                yield AttemptLog(task, folder, ending, end.stdout, end.stderr)
        case records.Built(outcome=end):
            yield AttemptLog(
                record.task, record.folder, _ending(end.failure), end.stdout, end.stderr
            )
        case records.SnapshotMeasured(outcome=end) if end.failure:
            ending = _ending(end.failure)
            yield AttemptLog(
                record.task, record.folder, ending, end.stdout, end.stderr, trial=record.trial
            )


def _of_each_trial(began: records.Began, ending: str) -> Iterator[AttemptLog]:
    for task in began.trials or (began.task,):
        yield AttemptLog(task, attempt_folder(task, began.attempt), ending)


def _ending(failure: str | None) -> str:
    return f"failed: {failure}" if failure else "done"
