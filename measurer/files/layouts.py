"""What a folder is to hold, and the archive that each of its files comes from."""

import mmap
import os
import stat
from typing import NamedTuple

from measurer.shared.archives import Archive, Member

# An old date, so that a change shows even within one tick of a coarse clock.
OLD_TIME_NS = 946_684_800 * 10**9

_BLOCK_BYTES = 4096


class Moves(NamedTuple):
    """Paths that a step's files may hold, each with an equally long one to stand in its place."""

    made_at: str
    pairs: tuple[tuple[str, str], ...]


class Entry(NamedTuple):
    member: Member
    archive: Archive | None = None
    moved: Moves | None = None

    @property
    def link(self) -> str:
        link, name = self.member.link, self.member.name
        if not self.moved:
            return link
        # A relative link may lead between the product and the working folder, which now lie apart.
        top = f"{self.moved.made_at}/{name.split('/')[1]}"
        target = os.path.normpath(f"{self.moved.made_at}{parent_of(name)}/{link}")
        if link.startswith("..") and not f"{target}/".startswith(f"{top}/"):
            link = target
        for old, new in self.moved.pairs:
            link = link.replace(old, new)
        return link

    def write(self, path: str, mode: int) -> None:
        """Make the file or the link, where there is none."""
        member, times = self.member, (self.member.mtime_ns,) * 2
        if member.kind == stat.S_IFLNK:
            os.symlink(self.link, path)
            os.utime(path, ns=times, follow_symlinks=False)
            return
        assert self.archive
        # Without `open`, which would add three system calls to each of many small files.
        file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            for chunk in self.archive.chunks(member):
                written = 0
                while written < len(chunk):
                    written += os.write(file, chunk[written:])
            if self.moved and member.size:
                for pair in self.moved.pairs:
                    _replace(file, *map(os.fsencode, pair))
            os.fchmod(file, mode)
            os.utime(file, ns=times)
        finally:
            os.close(file)


def _replace(file: int, old: bytes, new: bytes) -> None:
    with mmap.mmap(file, 0) as content:
        at = 0
        while (at := content.find(old, at)) >= 0:
            content[at : at + len(old)] = new
            at += len(old)


_PLAIN_FOLDER = Entry(Member("", stat.S_IFDIR, 0o755, OLD_TIME_NS))


class Layout:
    """Names are those of `Member`. No name lies below a file or a link."""

    def __init__(self, archive: Archive | None = None) -> None:
        self.entries: dict[str, Entry] = {"": _PLAIN_FOLDER}
        self.children: dict[str, set[str]] = {"": set()}  # of each folder
        if archive:
            self.lay(archive)

    @property
    def disk_bytes(self) -> int:
        return sum(entry.member.size + _BLOCK_BYTES for entry in self.entries.values())

    def copy(self) -> "Layout":
        other = Layout()
        other.entries = dict(self.entries)
        other.children = {name: set(below) for name, below in self.children.items()}
        return other

    def lay(self, archive: Archive, top: str = "", moved: Moves | None = None) -> None:
        """Lay what the archive has below `top` over what is here."""
        for member in archive.members:
            if member.name.startswith(f"{top}/"):
                self._add(member.name.removeprefix(top), Entry(member, archive, moved))

    def drop(self, name: str) -> None:
        if name and name in self.entries:
            self.children[parent_of(name)].discard(name)
            waiting = [name]
            while waiting:
                del self.entries[name := waiting.pop()]
                waiting += self.children.pop(name, ())

    def _add(self, name: str, entry: Entry) -> None:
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
