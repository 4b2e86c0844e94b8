"""A filestore that is deleted under a live run. Its next write would quietly make a new one."""

import contextlib

from dispatcher.errors import DispatcherError
from dispatcher.store import manifest, status
from dispatcher.store.ledger.segments import pack_path, segment_path
from measurer.shared.recipe import FINAL_HEARTBEATS_FOLDER, REFUSALS_FOLDER, WORKER_SETUP_PATH
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable

_WRITTEN_IN_MID_RUN = ("ledger", "attempts", FINAL_HEARTBEATS_FOLDER, REFUSALS_FOLDER)


class StoreDeleted(DispatcherError):
    def __init__(self, store: Filestore) -> None:
        super().__init__(
            f"{store.url} was deleted or moved in mid-run, so the run has stopped\n"
            "  -> put it back and run again to continue, or run again to start afresh"
        )


def check_not_deleted(store: Filestore) -> None:
    with contextlib.suppress(FilestoreUnavailable):
        if not store.exists(manifest.PATH):
            raise StoreDeleted(store)


def clear_late_writes(store: Filestore) -> None:
    """They would turn the next `run` away. A ledger that still has its beginning is left alone."""
    with contextlib.suppress(OSError):
        if not any(map(store.exists, (manifest.PATH, segment_path(1), pack_path(1)))):
            late = [path for folder in _WRITTEN_IN_MID_RUN for path in store.list(folder)]
            for path in (*late, status.PATH, WORKER_SETUP_PATH):
                store.delete(path)
