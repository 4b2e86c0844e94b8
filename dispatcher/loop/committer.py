"""When the ledger is written: about once a second, however many results arrive."""

import contextlib

from dispatcher.loop.ports import Clock
from dispatcher.store.ledger.writer import Ledger
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable

INTERVAL_S = 1.0
# Quiet seconds are saved up, so that a parent need not wait out the interval for its children.
MOST_SAVED_COMMITS = 5.0
CHECK_IN_CHARGE_S = 2.0
PATIENCE_S = 600.0


class Committer:
    def __init__(self, ledger: Ledger, store: Filestore, now: float) -> None:
        self._ledger = ledger
        self._store = store
        self._tried_at = self._succeeded_at = now
        self._saved = MOST_SAVED_COMMITS
        self._absorbed: dict[str, None] = {}

    def delete_when_committed(self, path: str) -> None:
        self._absorbed[path] = None

    def commit(self, now: float, *, urgent: bool, force: bool) -> bool:
        """Say whether this call showed that all is durable, and this dispatcher in charge."""
        since_s = now - self._tried_at
        saved = min(MOST_SAVED_COMMITS, self._saved + since_s / INTERVAL_S)
        if not (force or since_s >= INTERVAL_S or (urgent and saved >= 1)):
            return False
        self._tried_at, self._saved = now, max(0.0, saved - (not self._ledger.is_committed))
        try:
            if not self._ledger.is_committed:
                self._write()
            elif force or urgent or now - self._succeeded_at >= CHECK_IN_CHARGE_S:
                self._ledger.check_in_charge()
                self._delete_absorbed()
            else:
                return False
        except FilestoreUnavailable:
            if now - self._succeeded_at > PATIENCE_S:
                raise
            return False
        self._succeeded_at = now
        return True

    def insist(self, clock: Clock, patience_s: float) -> None:
        give_up_at = clock.now() + patience_s
        while True:
            try:
                return self._write()
            except FilestoreUnavailable:
                if clock.now() > give_up_at:
                    raise
                clock.sleep(INTERVAL_S)

    def _write(self) -> None:
        self._ledger.commit()
        self._delete_absorbed()

    def _delete_absorbed(self) -> None:
        with contextlib.suppress(FilestoreUnavailable):
            for path in list(self._absorbed):
                self._store.delete(path)
                del self._absorbed[path]
