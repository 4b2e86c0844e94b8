"""Tells by one `lstat` whether a file is as it was left."""

import os
from typing import NamedTuple

from measurer.files.trees import OLD_TIME_NS
from measurer.shared.removal import remove


class Mark(NamedTuple):
    """Differs after any change to a file, or to the list of a folder's entries."""

    mode: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


MISSING = Mark(0, 0, 0, 0, 0)


def mark_of(path: str) -> Mark:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    fields = (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return tuple.__new__(Mark, fields)  # half the cost of the constructor, for each file


def overwrite(path: str, content: bytes) -> Mark:
    """Give a file this content and an old date, whatever is there now, and return its mark."""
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
        os.utime(file, ns=(OLD_TIME_NS, OLD_TIME_NS))
    finally:
        os.close(file)
    return mark_of(path)
