"""Writes a launch's last status. No other module does."""

import contextlib
import time
import traceback
from collections import Counter

from msgspec.structs import replace

from dispatcher.errors import DispatcherError
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import Manifest
from dispatcher.store.removals import note_removal
from dispatcher.store.status import Status, TrialCounts, ended, read_status, write_status
from measurer.shared.filestore import Filestore

INTERRUPTED = "interrupted; run again to continue"


def record_end(store: Filestore, status: Status) -> Status:
    status = ended(status, status.state, status.reason)
    write_status(store, status)
    return status


def record_failure(store: Filestore, manifest: Manifest, reason: str) -> Status:
    """For a loop that could not end its launch. The counts that it last published are kept."""
    own = replace(_last(store, manifest), launch=manifest.launch, updated_at=time.time())
    return record_end(store, ended(own, "stopped", reason))


def describe_failure(store: Filestore, manifest: Manifest, error: Exception) -> str:
    """A traceback is stored, since the console that shows it goes with its VM."""
    if isinstance(error, DispatcherError | OSError):
        return str(error) or repr(error)
    path, remedy = f"tracebacks/{manifest.launch}.txt", "run again to continue"
    with contextlib.suppress(OSError):
        store.write(path, "".join(traceback.format_exception(error)).encode(errors="replace"))
        remedy += f", and report it with {store.url}/{path}"
    return f"internal error: {error!r}\n  -> {remedy}"


def record_interruption(store: Filestore, manifest: Manifest) -> Status:
    """A loop elsewhere knows only that it was stopped."""
    last = _last(store, manifest)
    if last.state == "finished":
        return last
    return record_end(store, ended(last, "interrupted", INTERRUPTED))


def record_stop(store: Filestore) -> None:
    """The fleet is confirmed gone."""
    last = read_status(store)
    if last and last.estimated_spend_usd is not None and last.state != "finished":
        note_removal(store, time.time())
    if last and not last.has_ended:
        record_end(store, ended(recounted(store, last), "stopped", "stopped on request"))


def recounted(store: Filestore, last: Status) -> Status:
    """The ledger may be a moment ahead of a dead dispatcher's last status."""
    counted = Counter(result.row.state for result in read_results(store))
    total = max(last.trials.total, counted.total())
    counts = TrialCounts(
        total=total, pending=total - counted.total(), done=counted["done"], failed=counted["failed"]
    )
    return replace(last, trials=counts)


def _last(store: Filestore, manifest: Manifest) -> Status:
    return read_status(store) or Status(experiment=manifest.experiment.experiment, state="running")
