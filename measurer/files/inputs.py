"""An experiment's inputs, fetched once for the whole worker."""

import os
import threading
from collections.abc import Callable

from measurer.errors import Unfit
from measurer.files.trees import FileTree, StoredFile
from measurer.shared.stored.archives import Archive, BadArchive

# A file of this size is shared between slots by a hard link, where trials run as another user.
LINK_FROM_BYTES = 8 * 1024 * 1024


class Inputs:
    def __init__(self, fetch: Callable[[str], Archive], folder: str) -> None:
        self._fetch = fetch
        self._folder = folder
        self._lock = threading.Lock()
        self._trees: dict[str, FileTree] = {}
        self._linked: dict[StoredFile, str] = {}

    def tree(self, archive: str | None) -> FileTree:
        if archive is None:
            return FileTree()
        with self._lock:
            if archive not in self._trees:
                try:
                    fetched = self._fetch(archive)
                    if not fetched.members:
                        raise BadArchive(f"{archive} is damaged: it holds nothing")
                except BadArchive as error:
                    raise Unfit(f"{error}; run the experiment again to store it anew") from error
                self._trees[archive] = FileTree(fetched)
            return self._trees[archive]

    def link(self, entry: StoredFile, target: str, mode: int) -> None:
        """Share a large file with the other slots, if the file system can."""
        with self._lock:
            source = self._linked.get(entry)
            if source is None:
                entry.write(source := f"{self._folder}/{os.urandom(8).hex()}", mode)
                self._linked[entry] = source
            try:
                os.link(source, target)
            except PermissionError:
                os.rename(self._linked.pop(entry), target)
