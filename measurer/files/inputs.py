"""An experiment's inputs, fetched once for the whole worker."""

import os
import threading
from collections.abc import Callable

from measurer.errors import Unfit
from measurer.files.layouts import Entry, Layout
from measurer.files.marks import Mark, mark_of
from measurer.shared.archives import Archive, BadArchive
from measurer.shared.removal import remove

# A file of this size is shared between slots by a hard link, where mode bits protect it.
LINK_FROM_BYTES = 8 * 1024 * 1024


class Inputs:
    def __init__(self, fetch: Callable[[str], Archive], folder: str) -> None:
        self._fetch = fetch
        self._folder = folder
        self._lock = threading.Lock()
        self._layouts: dict[str, Layout] = {}
        self._linked: dict[Entry, tuple[str, Mark]] = {}

    def layout(self, archive: str | None) -> Layout:
        if archive is None:
            return Layout()
        with self._lock:
            if archive not in self._layouts:
                try:
                    fetched = self._fetch(archive)
                    if not fetched.members:
                        raise BadArchive(f"{archive} is damaged: it holds nothing")
                except BadArchive as error:
                    raise Unfit(f"{error}; run the experiment again to store it anew") from error
                self._layouts[archive] = Layout(fetched)
            return self._layouts[archive]

    def link(self, entry: Entry, target: str, mode: int) -> None:
        """Share a large file with the other slots, if the file system can."""
        with self._lock:
            source, mark = self._linked.get(entry, (f"{self._folder}/{os.urandom(8).hex()}", None))
            if mark_of(source) != mark:
                remove(source)
                entry.write(source, mode)
            try:
                os.link(source, target)
            except PermissionError:
                os.rename(source, target)
            self._linked[entry] = (source, mark_of(target))

    def is_intact(self, entry: Entry, path: str) -> bool:
        """Each new link changes the file's ctime, so a slot's own mark of it cannot tell."""
        with self._lock:
            return entry in self._linked and mark_of(path) == self._linked[entry][1]
