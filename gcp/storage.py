"""Objects in Cloud Storage."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from gcp import clients
from gcp.errors import CloudError, Kind, from_reply
from gcp.retries import REQUEST_TIMEOUT_S, persistently, tolerating

T = TypeVar("T")

# The client's own retries are off: they cover fewer calls than ours, and last for minutes.
_ONCE: dict[str, Any] = {"retry": None, "timeout": REQUEST_TIMEOUT_S}
_TRANSFER: dict[str, Any] = {"retry": None, "timeout": (REQUEST_TIMEOUT_S, 120.0)}
# An upload holds one chunk in memory, beside the trials.
_CHUNK_BYTES = 16 << 20


class Bucket:
    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, name: str) -> bytes:
        return _call(lambda: bytes(self._blob(name).download_as_bytes(**_ONCE)))

    def write(self, name: str, data: bytes, *, only_new: bool = False) -> None:
        """With `only_new`, an existing object gives `Kind.PRECONDITION`."""
        _call(
            lambda: self._blob(name).upload_from_string(
                data,
                content_type=_content_type(name),
                if_generation_match=0 if only_new else None,
                **_ONCE,
            )
        )

    def exists(self, name: str) -> bool:
        return bool(_call(lambda: self._blob(name).exists(**_ONCE)))

    def names(self, prefix: str) -> Iterator[str]:
        """In sorted order, a page at a time."""
        return (blob.name for page in self._pages(prefix, "items(name)") for blob in page)

    def sizes(self, prefix: str) -> Iterator[tuple[str, int]]:
        pages = self._pages(prefix, "items(name,size)")
        return ((blob.name, blob.size) for page in pages for blob in page)

    def folders(self, prefix: str) -> Iterator[str]:
        """The names that start so, each up to its next `/`."""
        return (name for page in self._pages(prefix, "prefixes", "/") for name in page.prefixes)

    def _pages(self, prefix: str, fields: str, delimiter: str | None = None) -> Iterator[Any]:
        def page_after(token: str | None) -> tuple[Any, str | None]:
            listing = self._bucket().list_blobs(
                prefix=prefix,
                delimiter=delimiter,
                page_token=token,
                fields=f"{fields},nextPageToken",
                **_ONCE,
            )
            return next(listing.pages), listing.next_page_token

        token = None
        while True:
            page, token = _call(lambda: page_after(token))  # noqa: B023 (called at once)
            yield page
            if not token:
                return

    def delete(self, name: str) -> None:
        with tolerating(Kind.NOT_FOUND):
            _call(lambda: self._blob(name).delete(**_ONCE))

    def upload(self, name: str, source: Path) -> None:
        def attempt() -> None:
            blob = self._bucket().blob(name, chunk_size=_CHUNK_BYTES)
            blob.upload_from_filename(str(source), content_type=_content_type(name), **_TRANSFER)

        _call(attempt)

    def download(self, name: str, target: Path) -> None:
        def attempt() -> None:
            with target.open("wb") as file:
                self._blob(name).download_to_file(file, **_TRANSFER)

        _call(attempt)

    def copy(self, name: str, new_name: str) -> None:
        bucket = self._bucket
        _call(lambda: bucket().copy_blob(self._blob(name), bucket(), new_name, **_TRANSFER))

    def granted(self, permissions: list[str]) -> set[str]:
        """Those of these permissions that the caller has on the bucket."""
        return set(_call(lambda: self._bucket().test_iam_permissions(permissions, **_ONCE)))

    def policy(self) -> list[dict[str, Any]]:
        """The bindings of the bucket's own IAM policy."""
        found = _call(lambda: self._bucket().get_iam_policy(requested_policy_version=3, **_ONCE))
        return list(found.bindings)

    def soft_delete_s(self) -> int:
        """How long the bucket keeps, and bills, an object that was deleted or replaced."""
        bucket = self._bucket()
        _call(lambda: bucket.reload(**_ONCE))
        return int(bucket.soft_delete_policy.retention_duration_seconds or 0)

    def _bucket(self) -> Any:
        return clients.storage_client().bucket(self.name)

    def _blob(self, name: str) -> Any:
        return self._bucket().blob(name)


def _content_type(name: str) -> str:
    """A report should open in a browser."""
    return "text/html; charset=utf-8" if name.endswith(".html") else "application/octet-stream"


def _call(call: Callable[[], T]) -> T:
    from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

    def attempt() -> T:
        try:
            return call()
        except DataCorruption as error:
            raise CloudError(Kind.TRANSIENT, f"damaged in transit: {error}") from error
        except InvalidResponse as error:
            raise from_reply(error.response.status_code, error.response.content) from error

    return persistently(attempt)
