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
    running: dict[str, AttemptLog] = {}
    shown: set[int] = set()
    for record in Listing.of(store).records():
        if isinstance(record, records.Began):
            folder = attempt_folder(record.task, record.attempt)
            running[record.task] = AttemptLog(record.task, folder, "running")
        elif attempt := _ended(record):
            running.pop(attempt.task, None)
            if (key := hash((attempt.task, attempt.folder))) not in shown:
                shown.add(key)
                yield attempt
    yield from running.values()


def _ended(record: records.Record) -> AttemptLog | None:
    match record:
        case records.Ran():
            return _ended(record.draft)
        case records.Result(row=row):
            ending = _ending(row.reason)
            return AttemptLog(
                row.trial, row.folder, ending, record.stdout, record.stderr, row.params
            )
        case records.Lost():
            folder = attempt_folder(record.task, record.attempt)
            return AttemptLog(record.task, folder, f"lost: {record.detail or record.cause}")
        case records.Failed(outcome=end):
            folder = attempt_folder(record.task, record.attempt)
            return AttemptLog(record.task, folder, _ending(end.failure), end.stdout, end.stderr)
        case records.Built(outcome=end):
            return AttemptLog(
                record.task, record.folder, _ending(end.failure), end.stdout, end.stderr
            )
        case records.SnapshotMeasured(outcome=end) if end.failure:
            ending = _ending(end.failure)
            return AttemptLog(
                record.task, record.folder, ending, end.stdout, end.stderr, trial=record.trial
            )
    return None


def _ending(failure: str | None) -> str:
    return f"failed: {failure}" if failure else "done"
