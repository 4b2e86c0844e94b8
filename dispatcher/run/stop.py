"""Removing all that an experiment has running, whether or not its dispatcher lives."""

import contextlib
import os
import time
from dataclasses import dataclass

from dispatcher.errors import DispatcherError
from dispatcher.fleets.local import LocalFleet
from dispatcher.run.watch import as_ended
from dispatcher.store import control, registry
from dispatcher.store.run_folder import RunFolder
from dispatcher.store.status import read_status, write_status
from measurer.shared.filestore import Filestore, open_filestore

# A live loop says within this that it is ending.
_ANSWER_S = 5.0
_TEARDOWN_S = 300.0
_LOCAL_TEARDOWN_S = 90.0


@dataclass(frozen=True)
class Stopped:
    removed: tuple[str, ...] = ()
    left: tuple[str, ...] = ()


def stop(
    name: str, config_path: str | os.PathLike[str] | None = None, project: str | None = None
) -> Stopped:
    """Raises `DispatcherError`, naming what is left, unless everything is confirmed gone."""
    entry = registry.find(name)
    url = None
    if config_path is not None:
        from dispatcher.config import peek

        file = peek(config_path)
        # A cloud file may have been run with --local or --emulate.
        if entry is None or entry.project is not None:
            project = project or file.project
            url = registry.filestore_url(name, file.experiment_filestore)
    if entry is not None and (project is None or project == entry.project):
        name, project, url = entry.name, entry.project, entry.filestore
    if project is not None:
        outcome = stop_in_cloud(name, project, url)
    elif url is not None:
        outcome = _stop_on_this_machine(url)
    else:
        raise registry.unknown_experiment(name, "add --project or the experiment's file")
    if outcome.left:
        raise DispatcherError(
            "\n".join([f"could not remove all of {name}:", *(f"  {x}" for x in outcome.left)])
            + "\n  -> run `dispatcher stop` again"
        )
    registry.note_cleared(name, project)
    return outcome


def stop_in_cloud(name: str, project: str, filestore_url: str | None) -> Stopped:
    from dispatcher.fleets.gce.removal import find_filestore, remove_experiment

    # Asking first lets a live loop keep its last results. Removal must not depend on that.
    store = None
    with contextlib.suppress(OSError, DispatcherError):
        if url := find_filestore(project, name) or filestore_url:
            store = open_filestore(url)
            _ask_and_wait(store)
    removal = remove_experiment(project, name)
    if store is not None and not removal.left:
        _mark_stopped(store)
    return Stopped(removal.removed, removal.left)


def _ask_and_wait(store: Filestore) -> None:
    status = read_status(store)
    if status is None or status.has_ended:
        return
    control.request_stop(store, status.launch)
    asked_at = time.monotonic()
    while (status := read_status(store)) and not status.has_ended:
        patience_s = _TEARDOWN_S if status.stage == "ending" else _ANSWER_S
        if time.monotonic() - asked_at > patience_s:
            return
        time.sleep(0.2)


def _stop_on_this_machine(url: str) -> Stopped:
    store, folder = open_filestore(url), RunFolder(url)
    give_up_at = time.monotonic() + _LOCAL_TEARDOWN_S
    removed: tuple[str, ...] = ()
    while not folder.try_lock() and time.monotonic() < give_up_at:
        # Again and again, since a run that is just starting clears earlier requests.
        with contextlib.suppress(OSError):
            if status := read_status(store):
                control.request_stop(store, status.launch)
        removed = ("its dispatcher and workers",)
    try:
        fleet = LocalFleet(folder.workers, url, slots=1)
        removed += tuple(f"worker {vm.name}" for vm in fleet.observe())
        left = fleet.teardown()
        if folder.descriptor is None:
            left += ("its dispatcher, which does not answer; is it suspended?",)
        elif not left:
            _mark_stopped(store)
    finally:
        folder.unlock()
    return Stopped(removed, left)


def _mark_stopped(store: Filestore) -> None:
    with contextlib.suppress(OSError, DispatcherError):
        status = read_status(store)
        if status is not None and not status.has_ended:
            write_status(store, as_ended(store, status, "stopped", "stopped on request"))
