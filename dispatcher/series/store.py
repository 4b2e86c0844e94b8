"""What a series keeps, at `<experiment_filestore>/.series/<name>/`:

a summary of each run and, in `owed/`, the messages that have not been delivered.
"""

import contextlib
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from dispatcher.reporting.messages import Message
from dispatcher.series.summarising import outline, summarise
from dispatcher.series.summary import FORMAT, Summary
from dispatcher.store import registry
from dispatcher.store.ledger.segments import LedgerDamaged
from dispatcher.store.manifest import Manifest, find_manifest
from dispatcher.store.status import Status, read_status
from dispatcher.store.versioned import Damaged, read_versioned
from measurer.shared.stored.filestore import Filestore, open_filestore

STAMP = "%Y%m%d-%H%M"

_FILE = re.compile(r"(\d{8}-\d{4}(-\d+)?)\.json")
_READERS = 16
# Names are in the order of time, but for a change of the clocks or of the time zone.
_LATEST = 100
# How long a run may take from its name to its first status.
_START_UP_S = 3600


class Owed(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    run: str
    end: str  # which of that run's messages it is
    message: Message

    @property
    def path(self) -> str:
        return f"owed/{self.run}.{self.end}.json"


class Series:
    def __init__(self, results_url: str, name: str) -> None:
        self.results_url, self.name = results_url, name
        self.url = f"{results_url}/.series/{name}"
        self.address = f"{results_url}/{name}"  # as `dispatcher history` takes it
        self._store = open_filestore(self.url)

    @classmethod
    def beside(cls, run_url: str, name: str) -> "Series":
        return cls(run_url.rpartition("/")[0], name)

    def run(self, name: str) -> Filestore:
        return open_filestore(f"{self.results_url}/{name}")

    def claim(self, summary: Summary) -> bool:
        """False if another run has that name."""
        return self._store.create(self._path(summary.name), msgspec.json.encode(summary))

    def write(self, summary: Summary) -> None:
        self._store.write(self._path(summary.name), msgspec.json.encode(summary))

    def has(self, name: str) -> bool:
        return self._store.exists(self._path(name))

    def forget(self, name: str) -> None:
        self._store.delete(self._path(name))

    def stored(self, name: str) -> Summary | None:
        try:
            return read_versioned(self._store, self._path(name), Summary, FORMAT)
        except Damaged:
            return None  # the run itself has all that it takes to make another

    def note_end(self, manifest: Manifest, store: Filestore, status: Status) -> None:
        name = manifest.experiment.experiment
        begun = self.stored(name) or Summary(name=name, started_at=status.updated_at)
        self.write(summarise(begun, manifest, store, status))

    def owe(self, owed: Owed) -> None:
        self._store.write(owed.path, msgspec.json.encode(owed))

    def owed(self) -> Iterator[Owed]:
        """Newest first."""
        paths = [path for path in self._store.list("owed") if path.endswith(".json")]
        for path in reversed(paths):
            with contextlib.suppress(Damaged):
                if owed := read_versioned(self._store, path, Owed, FORMAT):
                    yield owed

    def settle(self, owed: Owed) -> None:
        self._store.delete(owed.path)

    def names(self) -> list[str]:
        stamps = (found[1] for found in map(_FILE.fullmatch, self._store.list("")) if found)
        return [
            f"{self.name}-{stamp}" for stamp in sorted(stamps, key=lambda s: (s[:13], len(s), s))
        ]

    def summaries(self, others: Mapping[str, float] | None = None) -> list[Summary]:
        """Oldest first. `others` are runs that may have none, each with its time."""
        return self._read([*dict.fromkeys([*self.names(), *(others or ())])], others or {})

    def newest_first(self) -> Iterator[Summary]:
        names = self.names()
        for end in range(len(names), 0, -_LATEST):
            yield from reversed(self._read(names[max(0, end - _LATEST) : end], {}))

    def _read(self, names: Sequence[str], times: Mapping[str, float]) -> list[Summary]:
        with ThreadPoolExecutor(_READERS) as pool:
            found = pool.map(lambda name: self.current(name, times.get(name)), names)
            return sorted(found, key=lambda summary: summary.started_at)

    def current(self, name: str, started_at: float | None = None) -> Summary:
        """A dispatcher that was killed, or is of an earlier release, has left no last word."""
        summary = self.stored(name)
        if summary and summary.state in ("finished", "skipped"):
            return summary
        store, now = self.run(name), time.time()
        status = read_status(store)
        if summary is None:
            summary = Summary(
                name=name, started_at=started_at or (status.updated_at if status else 0)
            )
        try:
            if manifest := find_manifest(store):
                summary = outline(summary, manifest, status)
                if status and status.state == "finished":
                    return summarise(summary, manifest, store, status)
        except (Damaged, LedgerDamaged) as error:  # which must not hold up every later night
            return replace(summary, state="stopped", reason=str(error))
        is_live = status.is_live(now) if status else now < summary.started_at + _START_UP_S
        if summary.state in ("running", "paused") and (not is_live or _has_died_here(name, store)):
            return replace(summary, state="interrupted", reason="its dispatcher left no word")
        return summary

    def _path(self, name: str) -> str:
        return f"{name.removeprefix(f'{self.name}-')}.json"


def _has_died_here(name: str, store: Filestore) -> bool:
    """A status takes minutes to go stale, but a lock goes with its holder."""
    entry = registry.find(name)
    if entry is None or entry.filestore != store.url or entry.is_alive_here() is not False:
        return False
    status = read_status(store)  # anew, since a loop writes its last one before it lets go
    return status is not None and not status.has_ended
