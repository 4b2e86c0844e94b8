"""Lets `stop` overtake a launch that has no status yet, as while it checks out a commit.

`stop` leaves its time on its own machine and in the filestore, and then reads the status. A launch
writes its status, and then looks for such a time. So at least one of them sees the other.
"""

import contextlib
import time

from dispatcher.errors import DispatcherError, Stopped
from dispatcher.store import control, manifest, registry
from dispatcher.store.status import STOPPED_ON_REQUEST
from measurer.shared.stored.filestore import Filestore, FolderStore
from measurer.shared.tasks import digest_of

_MOST_KEPT_S = 24 * 3600.0


def note_stop_here(name: str) -> None:
    """A first launch has nothing in its filestore, and may not be known by its name."""
    with contextlib.suppress(OSError, DispatcherError):
        home, now = FolderStore(registry.home()), time.time()
        home.write(_path_here(name), str(now).encode())
        for path in list(home.list("stops")):
            if _time_in(home, path) < now - _MOST_KEPT_S:
                home.delete(path)


def note_stop_in(store: Filestore) -> None:
    with contextlib.suppress(OSError):
        if store.exists(manifest.PATH):
            store.write(control.LAST_STOP_PATH, str(time.time()).encode())


class StopWatch:
    def __init__(self, entry: registry.RunEntry, since: float) -> None:
        self._name, self._store, self._since = entry.name, entry.open(), since
        # Another machine has another clock, so only a change of its time says anything.
        self._before = _time_in(self._store, control.LAST_STOP_PATH)

    def check(self) -> None:
        here = 0.0
        with contextlib.suppress(OSError, DispatcherError):  # `compare` needs no home
            here = _time_in(FolderStore(registry.home()), _path_here(self._name))
        stored = _time_in(self._store, control.LAST_STOP_PATH)
        if self._since < here <= time.time() or stored not in (0.0, self._before):
            raise Stopped(STOPPED_ON_REQUEST)


def _path_here(name: str) -> str:
    return f"stops/{digest_of(name)}.json"


def _time_in(store: Filestore, path: str) -> float:
    try:
        return float(store.read(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return 0.0
