"""The state of a run as seen from outside, where its dispatcher may have died."""

from msgspec.structs import replace

from dispatcher.errors import DispatcherError
from dispatcher.run.end import recounted
from dispatcher.store.liveness import Liveness, is_renewed
from dispatcher.store.registry import Entry
from dispatcher.store.status import Status, ended, read_status

_DEAD = (
    "its dispatcher is gone, and workers may be left\n"
    "  -> `dispatcher run` continues it, and `dispatcher stop` removes them"
)


class Watch:
    def __init__(self, entry: Entry) -> None:
        self.entry, self.store, self._liveness = entry, entry.open(), Liveness()

    def status(self, *, make_sure: bool = False) -> Status:
        """With `make_sure`, it may take some seconds to call a dispatcher elsewhere dead."""
        # The lock is read first: a loop writes its last status before it lets go.
        is_alive = self.entry.is_alive_here()
        status = read_status(self.store)
        if status is None:
            raise DispatcherError(f"{self.store.url} holds no results any more")
        if is_alive is None:
            is_alive = self._liveness.holds(status) or (
                make_sure and is_renewed(self.store, status)
            )
        if status.has_ended or is_alive:
            return status
        dead = ended(recounted(self.store, status), "interrupted", _DEAD)
        return replace(dead, instances=status.instances)
