"""`DISPATCHER_HOME`, which maps the names of experiments to their filestores."""

import contextlib
import os
from pathlib import Path

import msgspec
import platformdirs

from dispatcher.errors import UsageError
from dispatcher.store.manifest import find_manifest
from dispatcher.store.versioned import read_versioned
from measurer.shared.filestore import Filestore, FolderStore, open_filestore

FORMAT = 1
_FOLDER = "names"


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    filestore: str
    project: str | None = None
    hosted_here: bool = False  # a process on this machine runs its loop, or its emulator
    cleared: bool = False  # its project was seen to hold nothing of it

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


def register(
    name: str, filestore_url: str, project: str | None, *, hosted_here: bool = False
) -> Entry:
    entry = Entry(name=name, filestore=filestore_url, project=project, hosted_here=hosted_here)
    _write(entry)
    return entry


def note_cleared(name: str, project: str | None) -> None:
    if (entry := find(name)) and project and entry.project == project:
        with contextlib.suppress(OSError):
            _write(msgspec.structs.replace(entry, cleared=True))


def _write(entry: Entry) -> None:
    FolderStore(home()).write(f"{_FOLDER}/{entry.name}.json", msgspec.json.encode(entry))


def entries() -> list[Entry]:
    store = FolderStore(home())
    found = (read_versioned(store, path, Entry, FORMAT) for path in store.list(_FOLDER))
    return [entry for entry in found if entry]


def find(name: str) -> Entry | None:
    """By its name, or by the URL or path of its own filestore."""
    if "/" not in name:
        return next((entry for entry in entries() if entry.name == name), None)
    url = name.rstrip("/") if name.startswith("gs://") else str(Path(name).resolve())
    if known := next((entry for entry in entries() if entry.filestore == url), None):
        return known
    if (manifest := find_manifest(open_filestore(url))) is None:
        return None
    # A cloud experiment in a folder was run with --emulate.
    in_cloud = url.startswith("gs://") and not manifest.experiment.local_experiment
    project = manifest.experiment.cloud_project if in_cloud else None
    return Entry(name=url.rpartition("/")[2], filestore=url, project=project)


def locate(name: str) -> Entry:
    entry = find(name)
    if entry is None:
        raise unknown_experiment(name, "give the folder or gs:// URL of its results instead")
    return entry


def unknown_experiment(name: str, remedy: str) -> UsageError:
    import difflib

    near = difflib.get_close_matches(name, [entry.name for entry in entries()], n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"see `dispatcher list`, or {remedy}"
    return UsageError(f"{home()} knows no experiment {name!r}\n  -> {hint}")
