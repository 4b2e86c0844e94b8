"""`DISPATCHER_HOME`, which maps the names of experiments to their filestores."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import platformdirs

from dispatcher.errors import DispatcherError, UsageError
from dispatcher.store.manifest import find_manifest
from dispatcher.store.run_folder import RunFolder
from dispatcher.store.versioned import Damaged, read_versioned
from measurer.shared.filestore import Filestore, FolderStore, open_filestore

if TYPE_CHECKING:
    from dispatcher.config import Whereabouts

FORMAT = 1
_FOLDER = "names"


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    filestore: str
    project: str | None = None
    # A process on this machine runs its loop, or its emulator.
    has_process_here: bool = msgspec.field(default=False, name="hosted_here")
    cleared: bool = False  # its project was seen to hold nothing of it

    def is_alive_here(self) -> bool | None:
        """None if no process on this machine vouches for it."""
        return RunFolder(self.filestore).is_locked() if self.has_process_here else None

    def open(self) -> Filestore:
        return open_filestore(self.filestore)


def home() -> Path:
    given = os.environ.get("DISPATCHER_HOME")
    folder = Path(given).expanduser() if given else platformdirs.user_state_path("dispatcher")
    return folder.resolve()


def filestore_url(name: str, experiment_filestore: str | None) -> str:
    if experiment_filestore and experiment_filestore.startswith("gs://"):
        return f"{experiment_filestore.rstrip('/')}/{name}"
    return str((Path(experiment_filestore or home() / "experiments") / name).resolve())


def register(entry: Entry) -> None:
    FolderStore(home()).write(f"{_FOLDER}/{entry.name}.json", msgspec.json.encode(entry))


def note_cleared(cleared: Entry) -> None:
    if (entry := find(cleared.name)) and cleared.project and entry.project == cleared.project:
        with contextlib.suppress(OSError):
            register(msgspec.structs.replace(entry, cleared=True))


def check_reuse(new: Entry) -> str | None:
    """A name must not move on from a run that is going on. Returns the filestore that it leaves."""
    name, before = new.name, find(new.name)
    if before is None or before.filestore == new.filestore:
        return None
    if RunFolder(before.filestore).is_locked():
        raise UsageError(
            f"{name} is running with its results in {before.filestore}\n"
            "  -> stop it first, or choose another --name"
        )
    if before.project not in (None, new.project) and not before.cleared:
        raise UsageError(
            f"{name} may still have VMs in {before.project}, with results in {before.filestore}\n"
            "  -> run `dispatcher stop` on it first, or choose another --name"
        )
    return before.filestore


def entries(on_fault: Callable[[DispatcherError], None] = lambda _: None) -> list[Entry]:
    """One that cannot be read is left out, so that it harms no other."""
    found = []
    for path in FolderStore(home()).list(_FOLDER):
        try:
            found.append(_read(Path(path).stem))
        except DispatcherError as error:
            on_fault(error)
    return [entry for entry in found if entry]


def _read(name: str) -> Entry | None:
    try:
        return read_versioned(FolderStore(home()), f"{_FOLDER}/{name}.json", Entry, FORMAT)
    except Damaged as error:
        if find_manifest(open_filestore(url := filestore_url(name, None))):
            return Entry(name=name, filestore=url, has_process_here=True)
        raise Damaged(
            f"{error}\n  -> give the folder or gs:// URL of its results, or run its file again"
        ) from error


def find(name: str) -> Entry | None:
    """By its name, or by the URL or path of its own filestore. None if its entry is lost."""
    if "/" not in name:
        with contextlib.suppress(Damaged):
            return _read(name) if _is_listed(name) else None
        return None
    url = name.rstrip("/") if name.startswith("gs://") else str(Path(name).resolve())
    if known := next((entry for entry in entries() if entry.filestore == url), None):
        return known
    if (manifest := find_manifest(open_filestore(url))) is None:
        return None
    # A cloud experiment in a folder was run with --emulate.
    in_cloud = url.startswith("gs://") and not manifest.experiment.local_experiment
    project = manifest.experiment.cloud_project if in_cloud else None
    return Entry(name=url.rpartition("/")[2], filestore=url, project=project)


def _is_listed(name: str) -> bool:
    """Any text may be given as a name, and not all of it can name a file."""
    return f"{_FOLDER}/{name}.json" in FolderStore(home()).list(_FOLDER)


def locate(name: str) -> Entry:
    entry = find(name)
    if entry is None:
        raise _unknown(name, "give the folder or gs:// URL of its results instead")
    return entry


def locate_anywhere(name: str, file: "Whereabouts | None", project: str | None) -> Entry:
    """Also a run that was started elsewhere. Its filestore is "" if only its project is known."""
    entry, url = find(name), ""
    # A cloud file may have been run with --local or --emulate.
    if file and (entry is None or entry.project is not None):
        project, url = project or file.project, filestore_url(name, file.experiment_filestore)
    if entry and project in (None, entry.project):
        return entry
    if project is None and not url:
        raise _unknown(name, "add --project or the experiment's file")
    return Entry(name=name, filestore=url, project=project)


def _unknown(name: str, remedy: str) -> UsageError:
    import difflib

    if _is_listed(name):
        return UsageError(f"{home()}/{_FOLDER}/{name}.json is damaged\n  -> {remedy}")
    near = difflib.get_close_matches(name, [entry.name for entry in entries()], n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"see `dispatcher list`, or {remedy}"
    return UsageError(f"{home()} knows no experiment {name!r}\n  -> {hint}")
