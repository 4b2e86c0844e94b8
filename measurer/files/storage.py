"""The filestore as attempts use it: a fault that may pass is retried for ten minutes."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import tenacity

from measurer.errors import Unfit
from measurer.files.copies import Copy
from measurer.files.trees import FileTree
from measurer.shared.secrets.secret_files import mask_archive, unmask_archive
from measurer.shared.stored.archives import Archive, BadArchive, pack
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable

_T = TypeVar("_T")


class Storage:
    def __init__(self, store: Filestore, secrets: Mapping[str, str] = os.environ) -> None:
        """`secrets` has the values that are masked in archives, and may have other variables."""
        self.store, self._secrets = store, secrets

    def write(self, path: str, data: bytes) -> None:
        self._patiently(lambda: self.store.write(path, data))

    def read(self, path: str) -> bytes:
        return self._patiently(lambda: self.store.read(path))

    def create(self, path: str, data: bytes) -> None:
        self._patiently(lambda: self.store.create(path, data))

    def upload(self, path: str, source: Path) -> None:
        source.open("rb").close()  # an unreadable file is no fault of the filestore's
        self._patiently(lambda: self.store.upload(path, source))

    def download_folder(self, folder: str, target: Path) -> None:
        for path in self._patiently(lambda: list(self.store.list(folder))):
            name = path.removeprefix(folder.rstrip("/") + "/")
            if name.startswith("/") or ".." in name.split("/"):
                raise OSError(f"{path!r} in the filestore lies outside its folder")
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            self._download(path, target / name)

    def upload_archive(self, path: str, folder: Path, secrets: Iterable[str] = ()) -> None:
        """Store all that is in a folder, with the secrets of these names masked."""
        archive = folder.with_name(f"{folder.name}.tar")
        pack_verbatim({name: folder / name for name in os.listdir(folder)}, archive)
        mask_archive(archive, {name: self._secrets.get(name, "") for name in secrets})
        self.upload(path, archive)
        archive.unlink()

    def unpack(self, path: str, folder: Path) -> None:
        """Make the folder hold just this archive. Nothing is written through a link, or outside."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(self.open_archive(path, folder.parent)) as archive:
            Copy(FileTree(archive), None, None, writable=True).restore(str(folder))

    def open_archive(self, path: str, scratch: Path) -> Archive:
        """Our copy has no name on disk, so nothing can change or remove it."""
        copy = scratch / f"{os.urandom(8).hex()}.tar"
        try:
            self._download(path, copy)
            unmask_archive(copy, self._secrets)
            return Archive(copy, path)
        except FileNotFoundError as error:
            if self._patiently(lambda: self.store.exists(path)):
                raise
            raise BadArchive(f"{path} is missing from the filestore") from error
        finally:
            copy.unlink(missing_ok=True)

    def _download(self, path: str, target: Path) -> None:
        self._patiently(lambda: self.store.download(path, target))

    def _patiently(self, call: Callable[[], _T]) -> _T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(FilestoreUnavailable),
            wait=tenacity.wait_exponential(multiplier=0.1, max=10),
            stop=tenacity.stop_after_delay(600),
            reraise=True,
        )
        try:
            return retrying(call)
        except PermissionError as error:
            raise Unfit(
                f"cannot use {self.store.url}: {error}; "
                "let the worker's account read and write the filestore"
            ) from error


def pack_verbatim(entries: Mapping[str, Path], target: Path) -> None:
    """Links stay links: the worker may be able to read what a trial can only point at."""
    pack(entries, target, verbatim=True)
