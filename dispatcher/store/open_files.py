"""Finds this user's processes by a file that they hold open, even one that has been removed."""

import contextlib
import os
from collections.abc import Iterator

REMOVED = " (deleted)"


def open_files(descriptor: int | None = None) -> Iterator[tuple[int, str]]:
    """Each other process with each of its paths, or only that of one descriptor."""
    try:
        names = os.listdir("/proc")
    except FileNotFoundError:  # as on macOS
        return
    for name in names:
        if not name.isdigit() or int(name) == os.getpid():
            continue
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{name}").st_uid != os.geteuid():
                continue
            numbers = os.listdir(f"/proc/{name}/fd") if descriptor is None else [str(descriptor)]
            for number in numbers:
                with contextlib.suppress(OSError):
                    yield int(name), os.readlink(f"/proc/{name}/fd/{number}")
