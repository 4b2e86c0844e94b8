"""Gives each kind of machine its own builds, on fleets whose machines may differ.

The ledger has one archive for each build. Beside it, `origin.json` says which kind of machine made
it and how. A machine of another kind runs that step again, and names its archive in
`for-KIND.json`. That file is created only once, so all machines of a kind use the same build.
"""

import posixpath
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from measurer.files.builds import DamagedBuild
from measurer.files.machine_kind import machine_kind
from measurer.files.storage import Storage
from measurer.files.turns import Rest
from measurer.shared.tasks import BuildTask


class _Origin(msgspec.Struct, frozen=True):
    kind: str
    task: BuildTask


class OwnBuilds:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._own: dict[str, str] = {}  # by the ledger's archive
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def note_made(self, archive: str, task: BuildTask) -> None:
        """Call this before the dispatcher hears of the archive, with the task as it was sent."""
        origin = msgspec.json.encode(_Origin(machine_kind(), task))
        self._storage.create(_beside(archive, "origin.json"), origin)
        self._own[archive] = archive

    def find(
        self, archives: Sequence[str], make: Callable[[BuildTask], str], rest: Rest
    ) -> tuple[str, ...]:
        """The archives to use in place of these. `make` runs a step here, and gives its archive."""
        for archive in archives:
            if archive not in self._own:
                lock = self._locks[archive]
                while not lock.acquire(blocking=False):
                    rest()
                try:
                    self._own[archive] = self._own.get(archive) or self._get(archive, make, rest)
                finally:
                    lock.release()
        return tuple(self._own[archive] for archive in archives)

    def in_ledger(self, archive: str) -> str:
        """The archive that this one is used in place of, or else this one."""
        return next((first for first, own in self._own.copy().items() if own == archive), archive)

    def _get(self, archive: str, make: Callable[[BuildTask], str], rest: Rest) -> str:
        try:
            text = self._storage.read(_beside(archive, "origin.json"))
            origin = msgspec.json.decode(text, type=_Origin)
        except (FileNotFoundError, msgspec.DecodeError) as error:
            raise DamagedBuild(archive, f"the origin of {archive} is damaged or missing") from error
        if origin.kind == machine_kind():
            return archive
        link = _beside(archive, f"for-{machine_kind()}.json")
        try:
            return self._read_link(link, archive)
        except FileNotFoundError:
            made = make(replace(origin.task, builds=self.find(origin.task.builds, make, rest)))
        self._storage.create(link, msgspec.json.encode(made))
        return self._read_link(link, archive)

    def _read_link(self, link: str, archive: str) -> str:
        try:
            return msgspec.json.decode(self._storage.read(link), type=str)
        except msgspec.DecodeError as error:
            raise DamagedBuild(archive, f"{link} is damaged") from error


def _beside(archive: str, name: str) -> str:
    return posixpath.join(posixpath.dirname(archive), name)
