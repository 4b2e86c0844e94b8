"""Removing all that an experiment has running, whether or not its dispatcher lives."""

import contextlib
import os
import time

from dispatcher import config
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Backend, Removal, tell_of_wait
from dispatcher.fleets.choose import backend_of
from dispatcher.run.end import record_end, record_stop, recounted
from dispatcher.run.final_heartbeats import count_final_heartbeats
from dispatcher.run.stop_watch import note_stop_here, note_stop_in
from dispatcher.store import control, registry
from dispatcher.store.manifest import read_manifest
from dispatcher.store.status import read_status
from measurer.shared.stored.filestore import Filestore, open_filestore

_QUIET_S = 20.0


def stop(
    name: str, config_path: str | os.PathLike[str] | None = None, project: str | None = None
) -> tuple[str, ...]:
    """Name what was removed. Raises `DispatcherError` unless everything is confirmed gone."""
    file = None if config_path is None else config.peek(config_path)
    backend = backend_of(registry.locate_anywhere(name, file, project))
    note_stop_here(backend.entry.name)
    try:
        removal = tear_down(backend, stops_launches=True)
    finally:
        backend.folder.unlock()
    if removal.left:
        listing = "\n  ".join([f"could not remove all of {backend.entry.name}:", *removal.left])
        raise DispatcherError(f"{listing}\n  -> run `dispatcher stop` again")
    registry.note_cleared(backend.entry)
    return removal.removed


def tear_down(backend: Backend, *, stops_launches: bool = False) -> Removal:
    """`stops_launches` also ends those that are still starting."""
    # Asking first lets a live loop keep its last results. Removal must not depend on that.
    store, obeyed = None, False
    with contextlib.suppress(OSError, DispatcherError):
        if url := backend.find_filestore():
            store = open_filestore(url)
            if stops_launches:
                note_stop_in(store)
            obeyed = _ask_and_wait(backend, store)
    removal = backend.remove()
    if store is not None and not removal.left:
        with contextlib.suppress(OSError, DispatcherError):
            _keep_last_results(store)
        with contextlib.suppress(OSError, DispatcherError):
            record_stop(store)
    return Removal(("its dispatcher and workers",) * obeyed + removal.removed, removal.left)


def _keep_last_results(store: Filestore) -> None:
    """A dead dispatcher's workers left them on their way out."""
    if count_final_heartbeats(store) and (last := read_status(store)) and last.has_ended:
        record_end(store, recounted(store, last))


def _ask_and_wait(backend: Backend, store: Filestore) -> bool:
    """Whether there was a dispatcher, and it has gone."""
    began, has_waited, has_told = time.monotonic(), False, False
    while True:
        status = None
        with contextlib.suppress(OSError, DispatcherError):
            status = read_status(store)
        if backend.is_dispatcher_gone(status):
            return has_waited
        # Again and again, since a new launch may be just starting.
        with contextlib.suppress(OSError, DispatcherError):
            control.request_stop(store, (status or read_manifest(store)).launch)
        is_ending = status is not None and status.stage == "ending"
        patience_s = backend.pace.teardown_s if is_ending else backend.pace.answer_s
        if time.monotonic() - began > patience_s:
            return False
        if time.monotonic() - began > _QUIET_S and not has_told:
            tell_of_wait(f"the dispatcher is still ending; waiting up to {patience_s:.0f} s")
            has_told = True
        has_waited = True
        time.sleep(backend.pace.control_s / 5)
