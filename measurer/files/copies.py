"""A tree on disk. Before an attempt, whatever was added, changed or removed is put right.

Mode bits alone would not do, since root ignores them and an owner can change them.
"""

import os
import pwd
import stat
from collections.abc import Container, Iterable, Mapping

from measurer.files.inputs import LINK_FROM_BYTES, Inputs
from measurer.files.marks import MISSING, Mark, mark_of
from measurer.files.trees import FileTree, StoredFile, parent_of
from measurer.files.watching import FileEvents, WatchedFiles
from measurer.shared.removal import remove
from measurer.shared.tasks import digest_of


class Copy:
    """Its folders are the trial's. Its files are read-only, unless it is `writable`."""

    def __init__(
        self,
        tree: FileTree,
        events: FileEvents | None,
        user: pwd.struct_passwd | None,
        *,
        writable: bool = False,
        links: Inputs | None = None,
    ) -> None:
        self.tree = tree
        self._user = user
        self._writable = writable
        self._links = links
        self._watch = WatchedFiles(events) if events else None
        self._marks: dict[str, Mark] = {}
        self._replaced: Mapping[str, StoredFile] = {}
        self._outdated: set[str] = set()
        self._ever_opened: set[str] = set()
        self._is_whole = False
        self._has_changed = False

    def restore(self, folder: str, keep: Container[str] = ()) -> None:
        """Make the folder hold the tree, but leave the files in `keep` as they are."""
        if self._is_whole and len(self.tree.entries) == 1 and mark_of(folder) == self._marks[""]:
            return
        to_check = dict.fromkeys(self._outdated, False) | self._to_check(folder, forget=True)
        self._is_whole, self._outdated = False, set()
        touched: set[str] = set()
        made: set[str] = set()
        waiting = sorted(to_check.items(), reverse=True)  # parents come off first
        while waiting:
            name, deeply = waiting.pop()
            path, parent = folder + name, parent_of(name)
            entry = self._replaced.get(name) or self.tree.entries.get(name)
            mark = mark_of(path)
            if entry is None:
                remove(path)
                touched.add(parent)
            elif name in self.tree.children:
                if not stat.S_ISDIR(mark.mode):
                    remove(path)
                    os.mkdir(path, 0o700)
                    made.add(name)
                    touched.update((name, parent))
                elif mark != self._marks.get(name):
                    self._open_folder(name, path, mark, watch=deeply)
                    touched.update((name, parent))
                if deeply or name in made:
                    below = self.tree.children[name]
                    if name in touched and name not in made:
                        below = below | {f"{name}/{child}" for child in os.listdir(path)}
                    waiting += ((child, True) for child in below)
            elif mark != self._marks.get(name) and name not in keep:
                if mark != MISSING:
                    remove(path)
                self._write_file(entry, path)
                self._note(name, path, entry)
                touched.add(parent)
        for name in sorted(touched, reverse=True):  # a new parent is not yet listening
            self._close_folder(name, folder + name, is_new=name in made)
        self._is_whole = True

    def switch_to(self, tree: FileTree) -> None:
        """The next `restore` will write only the files in which the two trees differ."""
        old, new = self.tree.entries, tree.entries
        same = (name for name in self._marks if name in old and old[name] == new.get(name))
        self._marks = {name: self._marks[name] for name in same if name not in tree.children}
        self.tree, self._is_whole = tree, False

    def replace(self, files: Mapping[str, StoredFile]) -> None:
        """From the next `restore` on, these files, and no others, stand in for the tree's."""
        for name in files.keys() | self._replaced.keys():
            if files.get(name) != self._replaced.get(name):
                self._marks.pop(name, None)
                self._outdated.add(name)
        self._replaced = files

    def adopt(self, folder: str) -> str:
        """Take the folder as it is, for `has_changed`. Return a digest of its state."""
        for name, entry in self.tree.entries.items():
            self._note(name, folder + name, entry, opens=True)
        self._is_whole = True
        return digest_of({name: _unmoved(name, mark) for name, mark in self._marks.items()})

    def has_changed(self, folder: str, *, closely: bool) -> bool:
        """To open a file for writing counts too, since that is how cargo locks a build.

        inotify misses a write through a memory map, so a close look takes in all opened files.
        """
        if not self._has_changed:
            names = set(self._in_tree(self._to_check(folder, forget=True)))
            self._ever_opened |= self._watch.take_opened(folder) if self._watch else set()
            if closely:
                names |= self._ever_opened
            self._has_changed = bool(self._watch and self._watch.has_heard) or any(
                _unmoved(name, mark_of(folder + name)) != _unmoved(name, self._marks[name])
                for name in names
            )
        return self._has_changed

    def is_as_restored(self, folder: str) -> bool:
        to_check = self._to_check(folder, forget=False)
        names = self.tree.entries if to_check.get("") else to_check
        return all(mark_of(folder + name) == self._marks.get(name, MISSING) for name in names)

    def has_been_opened(self, names: Iterable[str]) -> bool:
        """Since `adopt`, as far as `has_changed` has heard. An unwatched file may have been."""
        return any(
            name in self._ever_opened or not (self._watch and self._watch.is_watched(name))
            for name in names
        )

    def lacks_files(self, folder: str) -> bool:
        to_check = {"": True} if self._has_changed else self._to_check(folder, forget=False)
        return not all(os.path.lexists(folder + name) for name in self._in_tree(to_check))

    def is_as_placed(self, name: str, path: str) -> bool:
        return mark_of(path) == self._marks.get(name)

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    def _to_check(self, folder: str, *, forget: bool) -> dict[str, bool]:
        names = self._watch.to_check(forget=forget) if self._watch else {"": True}
        if self._is_whole and not names.get("") and mark_of(folder).inode == self._marks[""].inode:
            return names
        return {"": True}

    def _in_tree(self, to_check: dict[str, bool]) -> Iterable[str]:
        entries = self.tree.entries
        return entries if to_check.get("") else [name for name in to_check if name in entries]

    def _write_file(self, entry: StoredFile, path: str) -> None:
        mode = entry.member.mode if self._writable else entry.member.mode & 0o555
        if self._links and entry.member.size >= LINK_FROM_BYTES:
            self._links.link(entry, path, mode)
        else:
            entry.write(path, mode)
        if self._user and self._writable:
            os.lchown(path, self._user.pw_uid, self._user.pw_gid)

    def _note(self, name: str, path: str, entry: StoredFile, *, opens: bool = False) -> None:
        # Another user cannot write to our files, and their folder's watch hears of the rest.
        can_change = entry.member.kind == stat.S_IFREG and (self._writable or not self._user)
        is_folder = entry.member.kind == stat.S_IFDIR
        if self._watch and (can_change or is_folder):
            self._watch.add(name, path, is_folder=is_folder, opens=opens)
        self._marks[name] = mark_of(path)

    def _open_folder(self, name: str, path: str, mark: Mark, *, watch: bool) -> None:
        if stat.S_IMODE(mark.mode) != 0o755:
            os.chmod(path, 0o755)
        if self._watch and watch:
            self._watch.add(name, path, is_folder=True)

    def _close_folder(self, name: str, path: str, *, is_new: bool) -> None:
        status, mtime_ns = os.lstat(path), self.tree.entries[name].member.mtime_ns
        if stat.S_IMODE(status.st_mode) != 0o755:
            os.chmod(path, 0o755)
        if self._user and status.st_uid != self._user.pw_uid:
            os.lchown(path, self._user.pw_uid, self._user.pw_gid)
        if status.st_mtime_ns != mtime_ns:
            os.utime(path, ns=(mtime_ns, mtime_ns))
        # The watch comes last, so that filling a large folder does not overflow the event queue.
        if self._watch and is_new:
            self._watch.add(name, path, is_folder=True)
        self._marks[name] = mark_of(path)


def _unmoved(name: str, mark: Mark) -> Mark:
    """The top folder gets a new ctime each time it is moved to its build's path."""
    return mark if name else mark._replace(ctime_ns=0)
