"""A filestore in a Cloud Storage bucket."""

import contextlib
import errno
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gcp.errors import CloudError, Kind
from gcp.retries import tolerating
from gcp.storage import Bucket
from measurer.shared.stored.filestore import BUCKET_SCHEME, FilestoreUnavailable


class BucketStore:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        bucket, _, folder = self.url.removeprefix(BUCKET_SCHEME).partition("/")
        self._bucket = Bucket(bucket)
        self._prefix = f"{folder}/" if folder else ""

    def read(self, path: str) -> bytes:
        with self._object(path) as name:
            return self._bucket.read(name)

    def write(self, path: str, data: bytes) -> None:
        with self._object(path) as name:
            self._bucket.write(name, data)

    def create(self, path: str, data: bytes) -> bool:
        with self._object(path) as name:
            with tolerating(Kind.PRECONDITION):
                self._bucket.write(name, data, only_new=True)
                return True
            # It may be our own first try, whose answer was lost.
            return self._bucket.read(name) == data

    def exists(self, path: str) -> bool:
        with self._object(path) as name:
            return self._bucket.exists(name)

    def list(self, folder: str) -> Iterator[str]:
        folder = folder.rstrip("/")
        with self._object(f"{folder}/" if folder else "") as prefix:
            for name in self._bucket.names(prefix):
                if not name.endswith("/"):  # Google's console makes these to stand for folders
                    yield name.removeprefix(self._prefix)

    def sizes(self) -> Iterator[tuple[str, int]]:
        with self._object("") as prefix:
            for name, size in self._bucket.sizes(prefix):
                if not name.endswith("/"):
                    yield name.removeprefix(prefix), size

    def folders_beside(self, suffix: str) -> Sequence[str]:
        """List the URLs of the folders whose names start with this one's name and `suffix`."""
        with self._object(""):
            found = self._bucket.folders(self._prefix.removesuffix("/") + suffix)
            return [f"gs://{self._bucket.name}/{name.removesuffix('/')}" for name in found]

    def delete(self, path: str) -> None:
        with self._object(path) as name:
            self._bucket.delete(name)

    def upload(self, path: str, source: Path) -> None:
        with self._object(path) as name:
            self._bucket.upload(name, source)

    def download(self, path: str, target: Path) -> None:
        try:
            with self._object(path) as name:
                self._bucket.download(name, target)
        except OSError:
            target.unlink(missing_ok=True)
            raise

    def move_aside(self, suffix: str) -> str:
        aside = f"{self._prefix.removesuffix('/')}{suffix}/"

        def copy(path: str) -> None:
            with self._object(path) as name:
                self._bucket.copy(name, aside + path)

        # A bucket cannot rename a folder. Nothing is deleted until everything has its copy, and
        # the top-level files go last, so a move that was cut short still looks like an experiment.
        paths = [*self.list("")]
        with ThreadPoolExecutor(8) as pool:
            [*pool.map(copy, paths)]
            [*pool.map(self.delete, (path for path in paths if "/" in path))]
            [*pool.map(self.delete, (path for path in paths if "/" not in path))]
        return self.url + suffix

    @contextlib.contextmanager
    def _object(self, path: str) -> Iterator[str]:
        """Yield the object's name, and turn a `CloudError` in the block into an `OSError`."""
        if path.startswith("/") or ".." in path.split("/"):
            raise PermissionError(f"{path!r} is outside the filestore {self.url}")
        try:
            yield self._prefix + path
        except CloudError as error:
            raise _as_os_error(error, f"{self.url}/{path}") from error


def _as_os_error(error: CloudError, url: str) -> OSError:
    match error.kind:
        case Kind.NOT_FOUND:
            return FileNotFoundError(errno.ENOENT, str(error), url)
        case Kind.TRANSIENT:
            return FilestoreUnavailable(f"{url}: {error}")
        case Kind.NO_CREDENTIALS:
            return PermissionError(
                f"{url}: {error}\n  -> run `gcloud auth application-default login`"
            )
        case Kind.DENIED | Kind.API_DISABLED:
            return PermissionError(
                f"{url}: {error}\n  -> `dispatcher doctor FILE` says what to grant"
            )
        case _:
            return OSError(f"{url}: {error}")
