"""Which files may have changed, as inotify tells it. Where it cannot tell, all may have."""

import contextlib
import ctypes
import os
import struct
import threading
from pathlib import Path

_MODIFY, _ATTRIB, _CLOSE_WRITE = 0x2, 0x4, 0x8
_MOVED, _CREATE, _DELETE, _MOVE_SELF = 0xC0, 0x100, 0x200, 0x800
_OVERFLOW, _IGNORED, _DONT_FOLLOW = 0x4000, 0x8000, 0x2000000

# Each file has a watch of its own, since its folder's misses a write through a hard link. So a
# folder's need not hear of writes, and what a trial writes to its own files costs it nothing.
_OF_FILE = _MODIFY | _ATTRIB | _CLOSE_WRITE | _DONT_FOLLOW
_OF_FOLDER = _ATTRIB | _MOVED | _CREATE | _DELETE | _MOVE_SELF | _DONT_FOLLOW

_EVENT = struct.Struct("iIII")
_USERS_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_OUR_SHARE = 0.75  # the user's other programs need some too


class Watcher:
    """A worker's one inotify instance, since a user may have only about a hundred."""

    def __init__(self, most: int | None = None) -> None:
        self.lock = threading.Lock()
        self.overflows = 0
        self._most = most
        self._descriptor: int | None = None
        self._names: dict[int, dict[Watch, str]] = {}

    def add(self, watch: "Watch", name: str, path: str, mask: int) -> bool:
        if self._descriptor is None:
            self._open()
        if len(self._names) >= (self._most or 0):
            return False
        number = self._library.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
        if number >= 0:
            self._names.setdefault(number, {})[watch] = name
        return bool(number >= 0)

    def drop(self, watch: "Watch") -> None:
        for number, names in list(self._names.items()):
            if names.pop(watch, None) is not None and not names:
                del self._names[number]
                self._library.inotify_rm_watch(self._descriptor, number)

    def hear(self) -> None:
        while self._descriptor is not None and self._descriptor >= 0:
            try:
                events = os.read(self._descriptor, 65536)
            except BlockingIOError:
                return
            at = 0
            while at < len(events):
                number, mask, _, length = _EVENT.unpack_from(events, at)
                at += _EVENT.size + length
                self._note(number, mask, os.fsdecode(events[at - length : at].rstrip(b"\0")))

    def _note(self, number: int, mask: int, child: str) -> None:
        self.overflows += bool(mask & _OVERFLOW)
        for watch, watched in self._names.get(number, {}).items():
            name = f"{watched}/{child}" if child else watched
            watch.heard[name] = watch.heard.get(name, False) or not mask & _ATTRIB
        if mask & _IGNORED:
            self._names.pop(number, None)

    def _open(self) -> None:
        self._library = ctypes.CDLL(None)
        self._descriptor = self._library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._most is None:
            with contextlib.suppress(OSError):
                self._most = int(int(_USERS_LIMIT.read_text()) * _OUR_SHARE)


class Watch:
    """The watches on one copy."""

    def __init__(self, watcher: Watcher) -> None:
        self.heard: dict[str, bool] = {}
        self._watcher = watcher
        self._overflows = watcher.overflows
        self._unwatched: set[str] = set()

    def add(self, name: str, path: str, *, is_folder: bool) -> None:
        with self._watcher.lock:
            if self._watcher.add(self, name, path, _OF_FOLDER if is_folder else _OF_FILE):
                self._unwatched.discard(name)
            else:
                self._unwatched.add(name)

    def suspects(self, *, forget: bool) -> dict[str, bool]:
        """The names to look at, each with whether to look at all that is below it too."""
        with self._watcher.lock:
            self._watcher.hear()
            heard, has_overflowed = self.heard, self._overflows != self._watcher.overflows
            if forget:
                self.heard, self._overflows = {}, self._watcher.overflows
            if has_overflowed or "" in self._unwatched:
                return {"": True}
            return heard | dict.fromkeys(self._unwatched, True)

    def close(self) -> None:
        with self._watcher.lock:
            self._watcher.drop(self)
