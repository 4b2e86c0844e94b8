"""Removing a run's results and its name, once nothing of it can be running."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dispatcher.errors import UsageError
from dispatcher.fleets.choose import backend_of
from dispatcher.run.status_reader import StatusReader
from dispatcher.store import registry
from dispatcher.store.contents import remove_run
from dispatcher.store.manifest import PATH, find_manifest
from dispatcher.store.registry import RunEntry
from dispatcher.store.status import read_status
from dispatcher.store.versioned import Damaged
from dispatcher.wording import listed
from measurer.shared.stored.filestore import is_bucket


def check_removable(entry: RunEntry) -> None:
    with _at_rest(entry):
        pass


class Removed(NamedTuple):
    had_results: bool
    other_files: list[str]  # what is there and not the run's own


def remove(entry: RunEntry) -> Removed:
    """Remove a run. Earlier runs that `--restart` set aside are kept, and stay listed."""
    with _at_rest(entry):
        for aside in registry.set_aside(entry):
            registry.remember(aside)
        is_link = not is_bucket(entry.filestore) and os.path.islink(entry.filestore)
        had_results = not is_link and entry.open().exists(PATH)
        if is_link:
            other_files = [entry.filestore]
        else:
            other_files = [f"{entry.filestore}/{path}" for path in remove_run(entry.open())]
        if registry.forget(entry):
            (registry.home() / "logs" / f"{entry.name}.log").unlink(missing_ok=True)
        _remove_emulators_files(entry)
        return Removed(had_results, other_files)


@contextlib.contextmanager
def _at_rest(entry: RunEntry) -> Iterator[None]:
    """Holds the run's lock, so that no `run` on this machine starts meanwhile."""
    backend, store = backend_of(entry), entry.open()
    remedy = f"-> run `dispatcher stop {shlex.quote(registry.handle_of(entry))}` first"
    with contextlib.suppress(Damaged):
        find_manifest(store)  # refuses a newer format, whose files we may not know
    status = read_status(store) if store.exists(PATH) else None
    is_live = status is not None and not StatusReader(entry).status(make_sure=True).has_ended
    if is_live or not backend.folder.try_lock():
        raise UsageError(f"{entry.name} is running\n  {remedy}")
    try:
        is_cleared = entry.cleared and (status is None or status.state == "finished")
        if left := () if is_cleared else backend.leftovers():
            raise UsageError(f"{entry.name} may still have {listed(left)}\n  {remedy}")
        yield
    finally:
        backend.folder.unlock()


def _remove_emulators_files(entry: RunEntry) -> None:
    """`--emulate` keeps its buckets, and its VMs' consoles, in a folder of ours."""
    top, folder = registry.home() / "emulated", Path(entry.filestore)
    if not folder.is_relative_to(top):
        return
    own = top / folder.relative_to(top).parts[0]
    for console in own.glob("consoles/*.log") if own.name == entry.name else ():
        console.unlink()
    for empty in (own / "consoles", *folder.parents[: len(folder.parts) - len(top.parts)]):
        with contextlib.suppress(OSError):
            empty.rmdir()
