"""`DISPATCHER_HOME`, which maps the names of experiments to their filestores."""

import contextlib
import difflib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import platformdirs
from msgspec.structs import replace

from dispatcher.errors import DispatcherError, UsageError
from dispatcher.store.manifest import find_manifest
from dispatcher.store.place import ComputeEngine, Place, ThisMachine, place_of
from dispatcher.store.run_folder import RunFolder
from dispatcher.store.versioned import Damaged, read_versioned
from measurer.shared.stored.filestore import (
    Filestore,
    FolderStore,
    absolute_url,
    is_bucket,
    open_filestore,
)
from measurer.shared.tasks import digest_of

if TYPE_CHECKING:
    from dispatcher.config import Whereabouts

FORMAT = 2
_FOLDER = "names"
_UNNAMED = "unnamed"
_CHOOSE_HOME = "\n  -> set DISPATCHER_HOME to a folder that you can write in"
_ENDPOINT = "DISPATCHER_GCP_ENDPOINT"


class RunEntry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    filestore: str
    place: Place = ThisMachine()
    # A process on this machine runs its loop, or its emulator.
    has_process_here: bool = msgspec.field(default=False, name="hosted_here")
    process_host: str | None = None  # which machine "this" is, where several share the registry
    cleared: bool = False  # its place was seen to hold nothing of it
    # Of the emulator that has its bucket, or "" for Google. None for a folder, or if not known.
    endpoint: str | None = None
    is_set_aside: bool = False

    @property
    def key(self) -> tuple[str, bool]:
        """An emulator's bucket may have the name of a real one."""
        return self.filestore, bool(self.endpoint)

    def is_in_this_cloud(self) -> bool:
        """An emulator may have come back on another port."""
        return self.endpoint is None or bool(self.endpoint) == bool(os.environ.get(_ENDPOINT))

    def check_cloud(self) -> None:
        if self.is_in_this_cloud():
            return
        if self.endpoint:
            raise UsageError(
                f"{self.filestore} is on an emulator\n"
                f"  -> set {_ENDPOINT}={self.endpoint}, or to a new emulator if that one has ended"
            )
        raise UsageError(f"{self.filestore} is not on an emulator\n  -> unset {_ENDPOINT}")

    def is_alive_here(self) -> bool | None:
        """None if its loop runs elsewhere, so that no lock on this machine can tell."""
        is_here = self.has_process_here and self.process_host in (None, os.uname().nodename)
        return RunFolder(self.filestore).is_locked() if is_here else None

    def open(self) -> Filestore:
        return open_filestore(self.filestore)


class _StoredEntry(RunEntry, frozen=True, kw_only=True):
    project: str | None = None  # format 1 had this instead of `place`


def home() -> Path:
    """The default folder is kept private, since it holds copies of the user's inputs."""
    try:
        if given := os.environ.get("DISPATCHER_HOME"):
            return Path(given).expanduser().resolve()
        folder = platformdirs.user_state_path("dispatcher").resolve()
    except RuntimeError:
        raise UsageError(f"this user has no home folder to keep runs in{_CHOOSE_HOME}") from None
    with contextlib.suppress(OSError):  # a read-only home can still be read
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (mode := folder.stat().st_mode) & 0o077:
            folder.chmod(mode & ~0o077)
    return folder


def check_home_is_writable() -> None:
    folder = home()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise DispatcherError(f"cannot write in {folder}, where runs are kept{_CHOOSE_HOME}")


def filestore_url(name: str, experiment_filestore: str | None) -> str:
    if experiment_filestore and is_bucket(experiment_filestore):
        return f"{experiment_filestore.rstrip('/')}/{name}"
    return str((Path(experiment_filestore or home() / "experiments") / name).resolve())


def register(entry: RunEntry) -> None:
    """A run that had the name, and is kept elsewhere, stays known by its filestore."""
    entry = _in_this_cloud(entry)
    before = _named(entry.name)
    if before and not _is_same_run(before, entry):
        remember(before)
    _write(f"{_FOLDER}/{entry.name}.json", entry)
    FolderStore(home()).delete(_unnamed_path(entry))


def remember(entry: RunEntry) -> None:
    """Without giving it a name."""
    _write(_unnamed_path(entry), entry)


def forget(entry: RunEntry) -> bool:
    """Returns whether it had its name."""
    FolderStore(home()).delete(_unnamed_path(entry))
    named = _named(entry.name)
    if has_name := bool(named and _is_same_run(named, entry)):
        FolderStore(home()).delete(f"{_FOLDER}/{entry.name}.json")
    return has_name


def _in_this_cloud(entry: RunEntry) -> RunEntry:
    if entry.endpoint is None and is_bucket(entry.filestore):
        return replace(entry, endpoint=os.environ.get(_ENDPOINT, ""))
    return entry


def _is_same_run(one: RunEntry, other: RunEntry) -> bool:
    return _in_this_cloud(one).key == _in_this_cloud(other).key


def _unnamed_path(entry: RunEntry) -> str:
    return f"{_UNNAMED}/{digest_of(_in_this_cloud(entry).key)}.json"


def _write(path: str, entry: RunEntry) -> None:
    FolderStore(home()).write(path, msgspec.json.encode(entry))


def note_cleared(cleared: RunEntry) -> None:
    entry = None if cleared.place == ThisMachine() else _named(cleared.name)
    if entry and entry.place == cleared.place and entry.is_in_this_cloud():
        with contextlib.suppress(OSError):
            _write(f"{_FOLDER}/{entry.name}.json", replace(entry, cleared=True))


def check_reuse(new: RunEntry) -> str | None:
    """A name must not move on from a run that is going on. Returns the filestore that it leaves."""
    name, before = new.name, _named(new.name)
    if before is None or _is_same_run(before, new):
        return None
    if RunFolder(before.filestore).is_locked():
        raise UsageError(
            f"{name} is running with its results in {before.filestore}\n"
            "  -> stop it first, or choose another --name"
        )
    may_bill = before.place != new.place if before.is_in_this_cloud() else not before.endpoint
    if may_bill and not before.cleared and not isinstance(before.place, ThisMachine):
        raise UsageError(
            f"{name} may still have {before.place.machines}, with results in {before.filestore}\n"
            "  -> run `dispatcher stop` on it first, or choose another --name"
        )
    return before.filestore


def entries(on_fault: Callable[[DispatcherError], None] = lambda _: None) -> list[RunEntry]:
    """One that cannot be read is left out, so that it harms no other."""
    found = []
    for path in FolderStore(home()).list(_FOLDER):
        try:
            found.append(_read(Path(path).stem))
        except DispatcherError as error:
            on_fault(error)
    return [entry for entry in found if entry]


def unnamed() -> list[RunEntry]:
    """Those whose name has gone to another run, and what was set aside of a run that is removed."""
    found = []
    for path in FolderStore(home()).list(_UNNAMED):
        with contextlib.suppress(DispatcherError):
            found.append(_read_file(path))
    return [entry for entry in found if entry]


def set_aside(entry: RunEntry) -> list[RunEntry]:
    """What `--restart` has moved from its filestore. Nothing of these runs any more."""
    from dispatcher.store.set_aside import set_aside_from

    return [
        RunEntry(
            name=url.rpartition("/")[2],
            filestore=url,
            has_process_here=True,
            endpoint=entry.endpoint,
            is_set_aside=True,
        )
        for url in set_aside_from(entry.filestore)
    ]


def _read_file(path: str) -> RunEntry | None:
    if (stored := read_versioned(FolderStore(home()), path, _StoredEntry, FORMAT)) is None:
        return None
    fields = msgspec.structs.asdict(replace(stored, format=FORMAT))
    if project := fields.pop("project"):
        fields["place"] = ComputeEngine(project)
    return RunEntry(**fields)


def _read(name: str) -> RunEntry | None:
    try:
        return _read_file(f"{_FOLDER}/{name}.json")
    except Damaged as error:
        if find_manifest(open_filestore(url := filestore_url(name, None))):
            return RunEntry(name=name, filestore=url, has_process_here=True)
        raise Damaged(
            f"{error}\n  -> give the folder or gs:// URL of its results, or run its file again"
        ) from error


def find(name: str) -> RunEntry | None:
    """By its name, or by the URL or path of its own filestore. None if its entry is lost."""
    if "/" not in name:
        return _named(name)
    url = absolute_url(name)
    if known := [entry for entry in (*entries(), *unnamed()) if entry.filestore == url]:
        return max(known, key=RunEntry.is_in_this_cloud)
    if (manifest := find_manifest(open_filestore(url))) is None:
        return None
    # A cloud experiment in a folder was run with --emulate.
    place = place_of(manifest.experiment)
    if isinstance(place, ComputeEngine) and not is_bucket(url):
        place = ThisMachine()
    return RunEntry(name=url.rpartition("/")[2], filestore=url, place=place)


def _named(name: str) -> RunEntry | None:
    with contextlib.suppress(Damaged):
        return _read(name) if _is_listed(name) else None
    return None


def _find_set_aside(name: str) -> RunEntry | None:
    from dispatcher.store.set_aside import origin_of

    if (origin := origin_of(name)) is None:
        return None
    known = [entry for entry in (*entries(), *unnamed()) if entry.is_in_this_cloud()]
    moved = (aside for entry in known if entry.name == origin for aside in set_aside(entry))
    return next((entry for entry in (*known, *moved) if entry.name == name), None)


def handle_of(entry: RunEntry) -> str:
    """What a command takes to mean this run."""
    named = _named(entry.name)
    return entry.name if named and _is_same_run(named, entry) else entry.filestore


def _is_listed(name: str) -> bool:
    """Any text may be given as a name, and not all of it can name a file."""
    return f"{_FOLDER}/{name}.json" in FolderStore(home()).list(_FOLDER)


def locate(name: str) -> RunEntry:
    entry = find(name) or _find_set_aside(name)
    if entry is None:
        raise _unknown(name, "give the folder or gs:// URL of its results instead")
    entry.check_cloud()
    return entry


def locate_anywhere(name: str, file: "Whereabouts | None", project: str | None) -> RunEntry:
    """Also a run that was started elsewhere. Its filestore is "" if only its project is known."""
    entry, url = find(name), ""
    # A cloud file may have been run with --local or --emulate.
    if file and (entry is None or isinstance(entry.place, ComputeEngine)):
        project, url = project or file.project, filestore_url(name, file.experiment_filestore)
    if entry and project is None:
        entry.check_cloud()
    place = ThisMachine() if project is None else ComputeEngine(project)
    if entry and (project is None or entry.place == place):
        return entry
    if project is None and not url:
        raise _unknown(name, "add --project or the experiment's file")
    return RunEntry(name=name, filestore=url, place=place)


def _unknown(name: str, remedy: str) -> UsageError:
    if _is_listed(name):
        return UsageError(f"{home()}/{_FOLDER}/{name}.json is damaged\n  -> {remedy}")
    if kept := [entry.filestore for entry in unnamed() if entry.name == name]:
        return UsageError(f"no run has the name {name!r} now\n  -> an earlier one is {kept[0]}")
    if name.endswith((".yaml", ".yml")):
        hint = "give its name, not its file: the file's `experiment`, or else "
        return UsageError(f"{name} is no experiment's name\n  -> {hint}{Path(name).stem!r}")
    dated = re.compile(rf"{re.escape(name)}-\d{{8}}-\d{{4}}(-\d+)?")
    if runs := [entry.name for entry in entries() if dated.fullmatch(entry.name)]:
        hint = f"name one of its runs, such as {max(runs)}; `dispatcher history` lists them"
        return UsageError(f"{name} is a series\n  -> {hint}")
    near = difflib.get_close_matches(name, [entry.name for entry in entries()], n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"see `dispatcher list`, or {remedy}"
    return UsageError(f"{home()} knows no experiment {name!r}\n  -> {hint}")
