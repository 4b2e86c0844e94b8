"""Folders that look untouched to every attempt, at the cost of one `lstat` for each entry.

A slot keeps its own copy of the inputs and of each build. Before an attempt, whatever the last one
added, changed or removed is put right. Mode bits alone would not do, since root ignores them and an
owner can change them.
"""

import contextlib
import os
import pwd
import shutil
import stat
import threading
from pathlib import Path

from measurer.attempts.storage import Storage
from measurer.shared.removal import remove

# A file of this size is shared between slots by a hard link, where mode bits protect it.
LINK_FROM_BYTES = 8 * 1024 * 1024

# What we write gets an old date, so that a change shows even within one tick of a coarse clock.
_OLD_TIMES_NS = (946_684_800 * 10**9,) * 2

Mark = tuple[int, ...]


def move_into(source: Path, target: Path) -> None:
    """Merge one folder into another. A file is replaced, never written to: it may be an input."""
    for entry in source.iterdir():
        there = target / entry.name
        if all(path.is_dir() and not path.is_symlink() for path in (entry, there)):
            move_into(entry, there)
        else:
            remove(str(there))
            entry.rename(there)


def mark_of(path: str) -> Mark:
    """Differs after any change to a file, or to the list of a folder's entries."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    # Each new link changes the ctime of a shared file.
    shared = status.st_size >= LINK_FROM_BYTES and status.st_nlink > 1
    changed_ns = 0 if shared else status.st_ctime_ns
    return (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, changed_ns)


def overwrite(path: str, content: bytes) -> Mark:
    """Give a file this content, whatever is there now, and return its mark."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        file = os.open(path, flags)
    except OSError:
        remove(path)
        file = os.open(path, flags)
    try:
        written = 0
        while written < len(content):
            written += os.write(file, content[written:])
        os.ftruncate(file, written)  # emptying it first would make ext4 write it out at once
        os.fchmod(file, 0o644)
        os.utime(file, ns=_OLD_TIMES_NS)
    finally:
        os.close(file)
    return mark_of(path)


class Original:
    """Archives, fetched and unpacked once for the whole worker."""

    def __init__(
        self, archives: tuple[str, ...], folder: Path, storage: Storage, *, may_link: bool
    ) -> None:
        self._archives = archives
        self._folder = folder
        self._storage = storage
        self._may_link = may_link
        self._lock = threading.Lock()
        self._layout: dict[str, frozenset[str] | None] = {}
        self._linked: dict[str, Mark] = {}

    def layout(self) -> dict[str, frozenset[str] | None]:
        """The names in each folder, and None for each file, by path. Parents come first."""
        with self._lock:
            if not self._layout:
                self._unpack()
                self._layout = self._list("")
            return self._layout

    def place(self, name: str, target: str) -> None:
        source = f"{self._folder}{name}"
        with self._lock:
            if name in self._linked and self._linked[name] != mark_of(source)[:-1]:
                self._unpack()  # a trial wrote through its link
            status = os.lstat(source)
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(source), target)
                return
            os.chmod(source, status.st_mode & 0o555)
            if self._may_link and status.st_size >= LINK_FROM_BYTES:
                with contextlib.suppress(PermissionError):  # a file system without hard links
                    os.link(source, target)
                    self._linked[name] = mark_of(source)[:-1]
                    return
            shutil.copy2(source, target)

    def _unpack(self) -> None:
        remove(str(self._folder))
        self._folder.mkdir()
        self._linked.clear()
        for archive in self._archives:
            self._storage.unpack(archive, self._folder)

    def _list(self, name: str) -> dict[str, frozenset[str] | None]:
        entries = list(os.scandir(f"{self._folder}{name}"))
        layout: dict[str, frozenset[str] | None] = {name: frozenset(e.name for e in entries)}
        for entry in entries:
            below = f"{name}/{entry.name}"
            layout.update(
                self._list(below) if entry.is_dir(follow_symlinks=False) else {below: None}
            )
        return layout


class Copy:
    """One slot's copy of an original. Its files are read-only, and its folders are the trial's."""

    def __init__(self, original: Original, user: pwd.struct_passwd | None) -> None:
        self._original = original
        self._layout = original.layout()
        self._user = user
        self._marks: dict[str, Mark] = {}

    def restore(self, folder: str) -> None:
        touched = set()
        for name, entries in self._layout.items():
            path = folder + name
            if (mark := mark_of(path)) == self._marks.get(name):
                continue
            if entries is None:
                remove(path)
                self._original.place(name, path)
                self._marks[name] = mark_of(path)
            else:
                self._restore_folder(path, mark, entries)
                touched.add(name)
            touched.add(name.rpartition("/")[0])
        for name in touched:
            os.utime(folder + name, ns=_OLD_TIMES_NS)
            self._marks[name] = mark_of(folder + name)

    def _restore_folder(self, path: str, mark: Mark, entries: frozenset[str]) -> None:
        if not mark or not stat.S_ISDIR(mark[0]):
            remove(path)
            os.mkdir(path)
        os.chmod(path, 0o755)
        if self._user:
            os.lchown(path, self._user.pw_uid, self._user.pw_gid)
        for stranger in set(os.listdir(path)) - entries:
            remove(f"{path}/{stranger}")
