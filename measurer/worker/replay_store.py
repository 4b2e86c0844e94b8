"""The filestore as a replay uses it: the run's own files are only read."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from measurer.shared.stored.filestore import Filestore, FolderStore


class ReplayStore(FolderStore):
    """What an attempt stores goes to a scratch folder, and its logs to the terminal."""

    def __init__(self, stored: Filestore, scratch: Path) -> None:
        super().__init__(scratch)
        self._stored = stored
        self._shown: dict[str, bytes] = {}

    @property
    def url(self) -> str:
        return self._stored.url

    def read(self, path: str) -> bytes:
        return super().read(path) if super().exists(path) else self._stored.read(path)

    def exists(self, path: str) -> bool:
        return super().exists(path) or self._stored.exists(path)

    def list(self, folder: str) -> Iterator[str]:
        return iter(sorted({*super().list(folder), *self._stored.list(folder)}))

    def download(self, path: str, target: Path) -> None:
        if super().exists(path):
            super().download(path, target)
        else:
            self._stored.download(path, target)

    def write(self, path: str, data: bytes) -> None:
        """A log whose middle has been cut waits for its end."""
        if not path.endswith(("/stdout", "/stderr")):
            super().write(path, data)
        elif data.startswith(self._shown.get(path, b"")):
            self.show(path, data)

    def show(self, path: str, log: bytes) -> None:
        """Print what is new in it."""
        before = self._shown.get(path, b"")
        known = os.path.commonprefix([before, log])  # noqa: RUF071 (they are no paths)
        self._shown[path] = log
        stream = sys.stdout if path.endswith("/stdout") else sys.stderr
        stream.buffer.write(log[len(known) :])
        stream.buffer.flush()
