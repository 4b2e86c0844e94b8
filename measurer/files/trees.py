"""What a folder is to hold, and the archive that each of its files comes from."""

import os
import stat
from typing import NamedTuple

from measurer.shared.stored.archives import Archive, Member

# An old date, so that a change shows even within one tick of a coarse clock.
OLD_TIME_NS = 946_684_800 * 10**9

_BLOCK_BYTES = 4096


class StoredFile(NamedTuple):
    """A file, folder or link, and the archive that holds it."""

    member: Member
    archive: Archive | None = None

    def write(self, path: str, mode: int) -> None:
        """Make the file or the link, where there is none."""
        member, times = self.member, (self.member.mtime_ns,) * 2
        if member.kind == stat.S_IFLNK:
            os.symlink(member.link, path)
            os.utime(path, ns=times, follow_symlinks=False)
            return
        assert self.archive
        # Without `open`, which would add three system calls to each of many small files.
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            for chunk in self.archive.chunks(member):
                written = 0
                while written < len(chunk):
                    written += os.write(file, chunk[written:])
            os.fchmod(file, mode)
            os.utime(file, ns=times)
        finally:
            os.close(file)


_PLAIN_FOLDER = StoredFile(Member("", stat.S_IFDIR, 0o755, OLD_TIME_NS))


class FileTree:
    """Names are those of `Member`. No name lies below a file or a link."""

    def __init__(self, archive: Archive | None = None) -> None:
        self.entries: dict[str, StoredFile] = {"": _PLAIN_FOLDER}
        self.children: dict[str, set[str]] = {"": set()}  # of each folder
        if archive:
            self.lay(archive)

    @property
    def disk_bytes(self) -> int:
        return sum(entry.member.size + _BLOCK_BYTES for entry in self.entries.values())

    def copy(self) -> "FileTree":
        other = FileTree()
        other.entries = dict(self.entries)
        other.children = {name: set(below) for name, below in self.children.items()}
        return other

    def lay(self, archive: Archive, top: str = "") -> None:
        """Lay what the archive has below `top` over what is here."""
        for member in archive.members:
            if member.name.startswith(f"{top}/"):
                self._add(member.name.removeprefix(top), StoredFile(member, archive))

    def drop(self, name: str) -> None:
        if name and name in self.entries:
            self.children[parent_of(name)].discard(name)
            waiting = [name]
            while waiting:
                del self.entries[name := waiting.pop()]
                waiting += self.children.pop(name, ())

    def _add(self, name: str, entry: StoredFile) -> None:
        added = [(name, entry)]
        while (name := parent_of(name)) not in self.children:
            added.append((name, _PLAIN_FOLDER))
        for name, entry in reversed(added):
            if entry.member.kind == stat.S_IFDIR:
                self.children.setdefault(name, set())
            else:
                self.drop(name)
            self.entries[name] = entry
            self.children[parent_of(name)].add(name)


def parent_of(name: str) -> str:
    return name.rpartition("/")[0]
