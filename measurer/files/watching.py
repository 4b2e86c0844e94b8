"""Which files may have changed, as inotify tells it. Where it cannot tell, all may have."""

import contextlib
import glob
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from inotify_simple import INotify, flags, masks

# Each file has a watch of its own, since its folder's misses a write through a hard link. So a
# folder's need not hear of writes, and what a trial writes to its own files costs it nothing.
_OF_FILE = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.DONT_FOLLOW
_OF_FOLDER = flags.ATTRIB | masks.MOVE | flags.CREATE | flags.DELETE | flags.DONT_FOLLOW

_USERS_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_OUR_SHARE = 0.75  # the user's other programs need some too


class FileEvents:
    """A worker's one inotify instance, since a user may have only about a hundred."""

    def __init__(self, most: int | None = None) -> None:
        self.lock = threading.Lock()
        self.overflows = 0
        self._most = most
        self._inotify: INotify | None = None
        self._names: dict[int, dict[WatchedFiles, str]] = {}

    def add(self, files: "WatchedFiles", name: str, path: str, mask: int) -> bool:
        with contextlib.suppress(OSError):
            if self._most is None:
                self._most = int(int(_USERS_LIMIT.read_text()) * _OUR_SHARE)
            if len(self._names) < self._most:
                self._inotify = self._inotify or INotify()
                self._names.setdefault(self._inotify.add_watch(path, mask), {})[files] = name
                return True
        return False

    def drop(self, files: "WatchedFiles") -> None:
        for number, names in list(self._names.items()):
            if names.pop(files, None) is not None and not names and self._inotify:
                del self._names[number]
                with contextlib.suppress(OSError):  # its file is gone
                    self._inotify.rm_watch(number)

    def deliver(self) -> None:
        for number, mask, _, child in self._inotify.read(timeout=0) if self._inotify else ():
            self.overflows += bool(mask & flags.Q_OVERFLOW)
            for files, watched in self._names.get(number, {}).items():
                name = f"{watched}/{child}" if child else watched
                if mask & flags.OPEN:
                    files.opened.add(name)
                else:
                    files.heard[name] = files.heard.get(name, False) or not mask & flags.ATTRIB
            if mask & flags.IGNORED:
                self._names.pop(number, None)


class WatchedFiles:
    """The watches on one copy."""

    def __init__(self, events: FileEvents) -> None:
        self.heard: dict[str, bool] = {}
        self.opened: set[str] = set()
        self.has_heard = False  # of anything, ever
        self._events = events
        self._overflows = events.overflows
        self._unwatched: set[str] = set()

    def add(self, name: str, path: str, *, is_folder: bool, opens: bool = False) -> None:
        mask = _OF_FOLDER if is_folder else _OF_FILE | (flags.OPEN if opens else 0)
        with self._events.lock:
            if self._events.add(self, name, path, mask):
                self._unwatched.discard(name)
            else:
                self._unwatched.add(name)

    def to_check(self, *, forget: bool) -> dict[str, bool]:
        """The names to look at, each with whether to look at all that is below it too."""
        with self._events.lock:
            self._events.deliver()
            heard, has_overflowed = self.heard, self._overflows != self._events.overflows
            self.has_heard |= bool(heard)
            if forget:
                self.heard, self._overflows = {}, self._events.overflows
            if has_overflowed or "" in self._unwatched:
                return {"": True}
            return heard | dict.fromkeys(self._unwatched, True)

    def is_watched(self, name: str) -> bool:
        return name not in self._unwatched and not self._events.overflows

    def take_opened(self, folder: str) -> set[str]:
        """Return the files that were opened. Each is told once, since events cost trials time."""
        with self._events.lock:
            opened, self.opened = self.opened, set()
        for name in opened:
            self.add(name, folder + name, is_folder=False)
        return opened

    def close(self) -> None:
        with self._events.lock:
            self._events.drop(self)


@contextlib.contextmanager
def noting_opens(events: FileEvents, paths: Iterable[str]) -> Iterator[set[str]]:
    """After the block, the set has the files that any process opened during it."""
    with contextlib.closing(WatchedFiles(events)) as files:
        for path in map(Path, paths):
            # Python opens only its cache of a module, if that is up to date.
            caches = f"__pycache__/{glob.escape(path.stem)}.*.pyc"
            for each in (path, *(path.parent.glob(caches) if path.suffix == ".py" else ())):
                files.add(str(each), str(each), is_folder=False, opens=True)
        yield files.opened
        files.to_check(forget=False)
