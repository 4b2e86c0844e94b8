"""A filestore in memory."""

import errno
from collections.abc import Callable, Iterator
from pathlib import Path


class MemoryStore:
    url = "memory:"

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.on_create: Callable[[str], None] = lambda path: None

    def read(self, path: str) -> bytes:
        if path not in self.files:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return self.files[path]

    def write(self, path: str, data: bytes) -> None:
        self.files[path] = data

    def create(self, path: str, data: bytes) -> bool:
        if path not in self.files:
            self.files[path] = data
            self.on_create(path)
        return self.files[path] == data

    def exists(self, path: str) -> bool:
        return path in self.files

    def list(self, folder: str) -> Iterator[str]:
        prefix = f"{folder}/" if folder else ""
        return iter(sorted([path for path in self.files if path.startswith(prefix)]))

    def delete(self, path: str) -> None:
        self.files.pop(path, None)

    def upload(self, path: str, source: Path) -> None:
        self.write(path, source.read_bytes())

    def download(self, path: str, target: Path) -> None:
        target.write_bytes(self.read(path))

    def move_aside(self, suffix: str) -> str:
        self.files.clear()  # nothing can open another store in memory by its name
        return self.url + suffix
