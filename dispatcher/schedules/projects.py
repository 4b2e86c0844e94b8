"""Remembers in `DISPATCHER_HOME` which projects have schedules, so `--project` can be left out."""

import msgspec

from dispatcher.store.registry import home
from dispatcher.store.versioned import read_versioned
from measurer.shared.stored.filestore import FolderStore

FORMAT = 1
_FOLDER = "schedules"


class _ScheduleEntry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    project: str


def remember(name: str, project: str) -> None:
    entry = _ScheduleEntry(name=name, project=project)
    FolderStore(home()).write(f"{_FOLDER}/{project}/{name}.json", msgspec.json.encode(entry))


def forget(name: str, project: str) -> None:
    FolderStore(home()).delete(f"{_FOLDER}/{project}/{name}.json")


def known_projects(name: str | None = None) -> list[str]:
    """Those with the schedule of this name, or with any."""
    store = FolderStore(home())
    entries = (read_versioned(store, path, _ScheduleEntry, FORMAT) for path in store.list(_FOLDER))
    return sorted({entry.project for entry in entries if entry and name in (None, entry.name)})
