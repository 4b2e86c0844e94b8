"""One experiment's files, in a folder or a bucket. Paths are relative, with `/` between names."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Protocol

BUCKET_SCHEME = "gs://"


class FilestoreUnavailable(OSError):
    """A call failed in a way that may pass. A write may or may not have happened."""


class Filestore(Protocol):
    """A file appears whole or not at all. Every failure is an `OSError`.

    A missing file is `FileNotFoundError`, a refusal is `PermissionError`, and a fault worth
    another try is `FilestoreUnavailable`. Safe to use from several threads.
    """

    @property
    def url(self) -> str: ...

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, data: bytes) -> None: ...

    def create(self, path: str, data: bytes) -> bool:
        """Write durably unless the file exists; say whether this call's data is what is there."""

    def exists(self, path: str) -> bool: ...

    def list(self, folder: str) -> Iterator[str]:
        """Yield the path of every file below `folder` ("" for all), in sorted order."""

    def delete(self, path: str) -> None:
        """A missing file counts as deleted."""

    def upload(self, path: str, source: Path) -> None:
        """A `.tar` is written durably, since the ledger will name it and later work needs it."""

    def download(self, path: str, target: Path) -> None: ...

    def move_aside(self, suffix: str) -> str:
        """Move every file to `url + suffix`, and return that."""


def is_bucket(url: str) -> bool:
    """Any other filestore is a folder, and its URL is its path."""
    return url.startswith(BUCKET_SCHEME)


def absolute_url(given: str) -> str:
    """Normalise a filestore that a user has typed, so that equal ones compare equal."""
    return given.rstrip("/") if is_bucket(given) else str(Path(given).resolve())


def open_filestore(url: str) -> Filestore:
    if is_bucket(url):
        from measurer.shared.stored.bucket_store import BucketStore

        return BucketStore(url)
    return FolderStore(Path(url))


_PARTIAL = ".partial-"


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    @property
    def url(self) -> str:
        return str(self._root)

    def read(self, path: str) -> bytes:
        return self._locate(path).read_bytes()

    def open(self, path: str) -> IO[bytes]:
        return self._locate(path).open("rb")

    def write(self, path: str, data: bytes) -> None:
        self._replace(path, lambda partial: partial.write_bytes(data))

    def create(self, path: str, data: bytes) -> bool:
        target = self._locate(path)
        with _partial_beside(target) as partial:
            partial.write_bytes(data)
            _sync(partial)
            try:
                os.link(partial, target)
            except FileExistsError:
                return target.read_bytes() == data
        _sync(target.parent)
        return True

    def exists(self, path: str) -> bool:
        return self._locate(path).is_file()

    def list(self, folder: str) -> Iterator[str]:
        found = (
            os.path.relpath(os.path.join(parent, name), self._root)
            for parent, _, names in os.walk(self._locate(folder), onerror=_raise_unless_missing)
            for name in names
            if not name.startswith(_PARTIAL)
        )
        return iter(sorted(found))

    def delete(self, path: str) -> None:
        self._locate(path).unlink(missing_ok=True)

    def upload(self, path: str, source: Path) -> None:
        def fill(partial: Path) -> None:
            shutil.copyfile(source, partial)
            if is_archive:
                _sync(partial)

        is_archive = path.endswith(".tar")
        self._replace(path, fill)
        for folder in Path(path).parents if is_archive else ():
            _sync(self._root / folder)

    def download(self, path: str, target: Path) -> None:
        shutil.copyfile(self._locate(path), target)

    def move_aside(self, suffix: str) -> str:
        return str(self._root.rename(self.url + suffix))

    def _locate(self, path: str) -> Path:
        if path.startswith("/") or ".." in path.split("/"):
            raise PermissionError(f"{path!r} is outside the filestore {self._root}")
        return self._root / path

    def _replace(self, path: str, fill: Callable[[Path], object]) -> None:
        target = self._locate(path)
        with _partial_beside(target) as partial:
            fill(partial)
            partial.replace(target)


@contextlib.contextmanager
def _partial_beside(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(_PARTIAL + secrets.token_hex(8))
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
