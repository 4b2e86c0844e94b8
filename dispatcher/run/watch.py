"""The state of a run as seen from outside, where its dispatcher may have died."""

import time
from collections import Counter

from msgspec.structs import replace

from dispatcher.errors import DispatcherError
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.registry import Entry
from dispatcher.store.run_folder import RunFolder
from dispatcher.store.status import State, Status, TrialCounts, ended, read_status
from measurer.shared.filestore import Filestore

_DEAD = (
    "its dispatcher is gone, and workers may be left\n"
    "  -> `dispatcher run` continues it, and `dispatcher stop` removes them"
)


def current_status(entry: Entry, store: Filestore | None = None) -> Status:
    store = store or entry.open()
    # The lock is read first: a loop writes its last status before it lets go.
    is_hosted = RunFolder(entry.filestore).is_locked() if entry.hosted_here else None
    status = read_status(store)
    if status is None:
        raise DispatcherError(f"{store.url} holds no results any more")
    if status.has_ended or (status.is_live(time.time()) if is_hosted is None else is_hosted):
        return status
    return replace(as_ended(store, status, "interrupted", _DEAD), instances=status.instances)


def as_ended(store: Filestore, last: Status, state: State, reason: str) -> Status:
    """The ledger may be a moment ahead of a dead dispatcher's last status."""
    counted = Counter(result.row.state for result in read_results(store))
    total = max(last.trials.total, counted.total())
    counts = TrialCounts(
        total=total, pending=total - counted.total(), done=counted["done"], failed=counted["failed"]
    )
    return ended(replace(last, trials=counts), state, reason)
