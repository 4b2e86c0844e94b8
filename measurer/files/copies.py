"""A layout on disk. Before an attempt, whatever was added, changed or removed is put right.

Mode bits alone would not do, since root ignores them and an owner can change them.
"""

import hashlib
import os
import pwd
import stat

from measurer.files.inputs import LINK_FROM_BYTES, Inputs
from measurer.files.layouts import Entry, Layout, parent_of
from measurer.files.marks import MISSING, Mark, mark_of
from measurer.files.watching import Watch, Watcher
from measurer.shared.removal import remove

# Looking at so few entries is as cheap as asking which of them changed.
_WATCHED_FROM = 16


class Copy:
    """Its folders are the trial's. Its files are read-only, unless it is `writable`.

    One that is `shared` is put right while trials use it, and perhaps by other workers too.
    """

    def __init__(
        self,
        layout: Layout,
        watcher: Watcher | None,
        user: pwd.struct_passwd | None,
        *,
        writable: bool = False,
        shared: bool = False,
        links: Inputs | None = None,
    ) -> None:
        self.layout = layout
        self.visited: list[str] = []  # the last `restore` found that files came and went in these
        self._user = user
        self._writable = writable
        self._shared = shared
        self._links = links
        self._watch = Watch(watcher) if watcher and len(layout.entries) >= _WATCHED_FROM else None
        self._marks: dict[str, Mark] = {}
        self._is_bare = len(layout.entries) == 1 and not shared
        self._is_whole = False
        self._wrong: list[str] = []  # it outlasts a `restore` that fails half way
        self._renewed: set[str] = set()

    def restore(self, folder: str, vouched_ns: range = range(0)) -> list[str]:
        """Returns the names that were wrong.

        Another worker answers for the files that it placed at a time in `vouched_ns`.
        """
        if self._is_bare and self._is_whole and mark_of(folder) == self._marks[""]:
            return []
        suspects = self._suspects(folder)
        self._is_whole = False
        wrong = self._wrong
        touched: set[str] = set()
        made: set[str] = set()
        waiting = sorted(suspects.items(), reverse=True)  # parents come off first
        while waiting:
            name, deeply = waiting.pop()
            path, parent = folder + name, parent_of(name)
            entry = self.layout.entries.get(name)
            mark = mark_of(path)
            if entry is None:
                if mark != MISSING:
                    remove(path)
                    wrong.append(name)
                touched.add(parent)
            elif name in self.layout.children:
                if not stat.S_ISDIR(mark.mode):
                    remove(path)
                    os.mkdir(path, 0o700)
                    made.add(name)
                    wrong.append(name)
                    touched.update((name, parent))
                elif mark != self._marks.get(name) or (deeply and self._shared):
                    self._open_folder(name, path, mark, watch=deeply)
                    touched.update((name, parent))
                if deeply or name in made:
                    below = self.layout.children[name]
                    if name in touched and name not in made:
                        below = below | {f"{name}/{child}" for child in os.listdir(path)}
                    waiting += ((child, True) for child in below)
            elif mark != self._marks.get(name):
                is_vouched = mark.ctime_ns in vouched_ns and self._fits(entry, path, mark)
                if not (is_vouched or (self._links and self._links.is_intact(entry, path))):
                    if self._mend_file(name, path, mark):
                        wrong.append(name)
                    touched.add(parent)
                self._note_file(name, path, entry)
        self.visited, mended = [], made.union(map(parent_of, (*wrong, *self._renewed)))
        for name in sorted(touched, reverse=True):  # a new parent is not yet listening
            if self._close_folder(name, folder + name, is_new=name in made) and name not in mended:
                self.visited.append(name)
        self._is_whole, self._wrong, self._renewed = True, [], set()
        return wrong

    def is_as_placed(self, name: str, path: str) -> bool:
        return mark_of(path) == self._marks.get(name)

    def lacks_files(self, folder: str) -> bool:
        entries = self.layout.entries
        heard = self._watch.suspects(forget=False) if self._watch else {"": True}
        names = entries if heard.get("") else ["", *(heard.keys() & entries.keys())]
        return not all(os.path.lexists(folder + name) for name in names)

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    def _suspects(self, folder: str) -> dict[str, bool]:
        heard = self._watch.suspects(forget=True) if self._watch else {"": True}
        if self._is_whole and not heard.get("") and mark_of(folder).inode == self._marks[""].inode:
            return heard
        return {"": True}

    def _mode_of(self, entry: Entry) -> int:
        is_locked = entry.member.kind == stat.S_IFREG and not self._writable
        return entry.member.mode & 0o555 if is_locked else entry.member.mode

    def _fits(self, entry: Entry, path: str, mark: Mark) -> bool:
        member = entry.member
        if mark.mode != member.kind | self._mode_of(entry):
            return False
        if member.kind == stat.S_IFLNK:
            return os.readlink(path) == entry.link
        return (mark.size, mark.mtime_ns) == (member.size, member.mtime_ns)

    def _mend_file(self, name: str, path: str, found: Mark) -> bool:
        """Whether it was wrong. A new hard link, as `git clone` makes, changes only its ctime."""
        was = self._marks.get(name, MISSING)._replace(ctime_ns=found.ctime_ns)
        may_be_right = self._shared and found == was and stat.S_ISREG(found.mode)
        digest = _digest_of(path) if may_be_right else None
        self._renewed.add(name)
        self._place(self.layout.entries[name], path, found)
        return digest is None or digest != _digest_of(path)

    def _place(self, entry: Entry, path: str, found: Mark) -> None:
        # A trial that reads the file meanwhile never finds it missing or half written.
        is_in_use = self._shared and "" in self._marks
        new = f"{os.path.dirname(path)}/.{os.urandom(8).hex()}" if is_in_use else path
        if found != MISSING and (new == path or stat.S_ISDIR(found.mode)):
            remove(path)
        if self._links and entry.member.size >= LINK_FROM_BYTES:
            self._links.link(entry, new, self._mode_of(entry))
        else:
            entry.write(new, self._mode_of(entry))
        if self._user and self._writable:
            os.lchown(new, self._user.pw_uid, self._user.pw_gid)
        if new != path:
            os.rename(new, path)

    def _note_file(self, name: str, path: str, entry: Entry) -> None:
        # Another user cannot write to our files, and their folder's watch hears of the rest.
        can_change = entry.member.kind == stat.S_IFREG and (self._writable or not self._user)
        if self._watch and can_change:
            self._watch.add(name, path, is_folder=False)
        self._marks[name] = mark_of(path)

    def _open_folder(self, name: str, path: str, mark: Mark, *, watch: bool) -> None:
        if stat.S_IMODE(mark.mode) != 0o755:
            os.chmod(path, 0o755)
        if self._watch and watch:
            self._watch.add(name, path, is_folder=True)

    def _close_folder(self, name: str, path: str, *, is_new: bool) -> bool:
        """Whether its date had changed.

        Only what differs is set, or two workers would keep waking each other.
        """
        status, mtime_ns = os.lstat(path), self.layout.entries[name].member.mtime_ns
        if stat.S_IMODE(status.st_mode) != 0o755:
            os.chmod(path, 0o755)
        if self._user and status.st_uid != self._user.pw_uid:
            os.lchown(path, self._user.pw_uid, self._user.pw_gid)
        if status.st_mtime_ns != mtime_ns:
            os.utime(path, ns=(mtime_ns, mtime_ns))
        # Only now, so that filling a large folder does not overflow the queue of events.
        if self._watch and is_new:
            self._watch.add(name, path, is_folder=True)
        self._marks[name] = mark_of(path)
        return status.st_mtime_ns != mtime_ns


def _digest_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
