"""Remembers in `DISPATCHER_HOME` where each series is, so that its name is enough."""

import msgspec

from dispatcher.series.store import Series
from dispatcher.store.registry import home
from dispatcher.store.versioned import read_versioned
from measurer.shared.filestore import FolderStore

FORMAT = 1
_FOLDER = "series"


class _Entry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    experiment_filestore: str


def remember(series: Series) -> None:
    entry = _Entry(experiment_filestore=series.results_url)
    FolderStore(home()).write(f"{_FOLDER}/{series.name}.json", msgspec.json.encode(entry))


def recall(name: str) -> Series | None:
    store, path = FolderStore(home()), f"{_FOLDER}/{name}.json"
    entry = read_versioned(store, path, _Entry, FORMAT) if path in store.list(_FOLDER) else None
    return Series(entry.experiment_filestore, name) if entry else None
