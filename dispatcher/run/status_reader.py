"""The state of a run as seen from outside, where its dispatcher may have died."""

import time

from msgspec.structs import replace

from dispatcher.errors import DispatcherError
from dispatcher.run.end import recounted
from dispatcher.store.liveness import Liveness, is_renewed
from dispatcher.store.manifest import find_manifest
from dispatcher.store.registry import RunEntry
from dispatcher.store.status import Status, ended, read_status
from measurer.shared.stored.filestore import Filestore

_DEAD = (
    "its dispatcher is gone, and workers may be left\n"
    "  -> `dispatcher run` continues it, and `dispatcher stop` removes them"
)


class StatusReader:
    def __init__(self, entry: RunEntry) -> None:
        self.entry, self.store, self._liveness = entry, entry.open(), Liveness()

    def status(self, *, make_sure: bool = False) -> Status:
        """With `make_sure`, it may take some seconds to call a dispatcher elsewhere dead."""
        # The lock is read first: a loop writes its last status before it lets go.
        is_alive = self.entry.is_alive_here()
        status = read_status(self.store) or _from_the_ledger(self.store)
        if is_alive is None:
            is_alive = self._liveness.holds(status) or (
                make_sure and is_renewed(self.store, status)
            )
        if status.has_ended or is_alive:
            return status
        dead = ended(recounted(self.store, status), "interrupted", _DEAD)
        return replace(dead, instances=status.instances)


def _from_the_ledger(store: Filestore) -> Status:
    """In place of a status that was lost. Nothing is written."""
    from dispatcher.loop.tasks.work import Work

    if (manifest := find_manifest(store)) is None:
        raise DispatcherError(f"{store.url} holds no results any more")
    work = Work(replace(manifest, retry_failed=False), store, "reader", time.time())
    status = Status(
        experiment=manifest.experiment.experiment,
        state="running",
        trials=work.counts(),
        comparisons=work.comparison_counts(),
        lost_attempts=work.ledger.state.lost_attempts,
        emulated=manifest.emulated,
        launch=manifest.launch,
    )
    return ended(status, "finished", "") if work.is_complete else status
