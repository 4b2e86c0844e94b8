"""Remembers in `DISPATCHER_HOME` where each series is, so that its name is enough."""

import os

import msgspec

from dispatcher.series.store import Series
from dispatcher.store.registry import RunEntry, home
from dispatcher.store.versioned import read_versioned
from measurer.shared.stored.filestore import FolderStore, is_bucket

FORMAT = 1
_FOLDER = "series"
_EMULATED = "emulated-series"
_ENDPOINT = "DISPATCHER_GCP_ENDPOINT"


class _SeriesEntry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    experiment_filestore: str
    endpoint: str | None = None  # as in the entry of a run


def remember(series: Series, *, is_emulated: bool = False) -> None:
    """A try on the emulator does not take the name of the real series."""
    endpoint = os.environ.get(_ENDPOINT, "") if is_bucket(series.results_url) else None
    entry = _SeriesEntry(experiment_filestore=series.results_url, endpoint=endpoint)
    folder = _EMULATED if is_emulated or endpoint else _FOLDER
    FolderStore(home()).write(f"{folder}/{series.name}.json", msgspec.json.encode(entry))


def recall(name: str) -> Series | None:
    """The real one first, unless this shell is set to an emulator."""
    store = FolderStore(home())
    for folder in (_EMULATED, _FOLDER) if os.environ.get(_ENDPOINT) else (_FOLDER, _EMULATED):
        path = f"{folder}/{name}.json"
        if path in store.list(folder) and (
            entry := read_versioned(store, path, _SeriesEntry, FORMAT)
        ):
            url = entry.experiment_filestore
            RunEntry(name=name, filestore=f"{url}/{name}", endpoint=entry.endpoint).check_cloud()
            return Series(url, name)
    return None
