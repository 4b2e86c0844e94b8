"""The methods of the Storage JSON API."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from gcp.emulator.access import granted
from gcp.emulator.errors import ApiError, Json, invalid, not_emulated
from gcp.emulator.rest.listener import HttpResponse
from gcp.emulator.rest.paging import take_page
from gcp.emulator.rest.request import Handlers, Request, without_empty
from gcp.emulator.storage.folder import Blob, BucketFolder, open_blob
from gcp.emulator.storage.uploads import Upload, Uploads
from gcp.emulator.timeline import rfc3339

_BUCKET_NAME = re.compile(r"[a-z0-9][-_.a-z0-9]{1,220}[a-z0-9]")
_LINKS = "https://www.googleapis.com/storage/v1"
_KEPT_METADATA = ("contentType", "cacheControl", "contentDisposition", "metadata")


class Storage:
    def __init__(
        self,
        root: Path,
    ) -> None:
        self._root = root
        self._writing = threading.Lock()
        self._uploads = Uploads(self._commit)
        # What is known of an object's latest generation, beyond its bytes.
        self._known: dict[tuple[str, str], tuple[tuple[int, ...], Json]] = {}

    def handlers(self) -> Handlers:
        return {
            "storage.buckets.get": self._describe_bucket,
            "storage.buckets.testIamPermissions": self._test_permissions,
            "storage.objects.insert": lambda r: self._uploads.receive(r, self._bucket(r)),
            "storage.objects.get": self._get,
            "storage.objects.list": self._list,
            "storage.objects.delete": self._delete,
            "storage.objects.copy": self._copy,
        }

    def close(self) -> None:
        self._uploads.close()

    def _bucket(self, request: Request, parameter: str = "bucket") -> BucketFolder:
        name = request[parameter]
        if not _BUCKET_NAME.fullmatch(name) or any(len(part) > 63 for part in name.split(".")):
            raise ApiError(400, f"Invalid bucket name: '{name}'")
        if name in request.settings.missing_buckets:
            raise ApiError(404, "The specified bucket does not exist.")
        return BucketFolder(self._root / name)

    def _describe_bucket(self, request: Request) -> Json:
        self._bucket(request)
        policy = {"retentionDurationSeconds": str(request.settings.soft_delete_s)}
        return {"kind": "storage#bucket", "name": request["bucket"], "softDeletePolicy": policy}

    def _test_permissions(self, request: Request) -> Json:
        self._bucket(request)
        held = granted(request, request["permissions"])
        return without_empty({"kind": "storage#testIamPermissionsResponse", "permissions": held})

    def _get(self, request: Request) -> Json | HttpResponse:
        bucket = self._bucket(request)
        with contextlib.ExitStack() as cleanup:
            blob = _open(bucket, request["object"], request.get("generation"))
            cleanup.enter_context(blob.file)
            if _excluded(request, blob.generation):
                return HttpResponse(304)
            _require_match(request, blob.generation)
            described = self._describe(bucket, blob)
            if request.get("alt") != "media":
                return described
            response = _download(blob, described, request.http.headers.get("range"))
            cleanup.pop_all()
            return response

    def _list(self, request: Request) -> Json:
        bucket = self._bucket(request)
        for name in ("matchGlob", "filter", "softDeleted", "startOffset", "endOffset"):
            if request.get(name):
                raise not_emulated(f"the parameter {name}")
        prefix, delimiter = request.get("prefix", ""), request.get("delimiter")
        entries = {}
        for name in bucket.names(prefix):
            cut = name.find(delimiter, len(prefix)) if delimiter else -1
            entry = name if cut < 0 else name[: cut + len(delimiter)]
            entries[entry] = (entry, cut >= 0)
        page, token = take_page(request, entries, most=1000)
        items = []
        for name, is_prefix in page:
            if not is_prefix and (blob := bucket.open(name)):
                with blob.file:
                    items.append(self._describe(bucket, blob))
        prefixes = [name for name, is_prefix in page if is_prefix]
        return without_empty(
            {
                "kind": "storage#objects",
                "items": items,
                "prefixes": prefixes,
                "nextPageToken": token,
            }
        )

    def _delete(self, request: Request) -> HttpResponse:
        bucket, name = self._bucket(request), request["object"]
        with self._writing:
            blob = _open(bucket, name, request.get("generation"))
            blob.file.close()
            _require_match(request, blob.generation)
            bucket.delete(name)
            self._known.pop((bucket.name, name), None)
        return HttpResponse(204)

    def _copy(self, request: Request) -> Json:
        request.require("storage.objects.get")
        source = self._bucket(request, "sourceBucket")
        target, name = self._bucket(request, "destinationBucket"), request["destinationObject"]
        blob = _open(source, request["sourceObject"], request.get("sourceGeneration"))
        with blob.file:
            _require_match(request, blob.generation, "ifSource")
            metadata = {**self._describe(source, blob), **request.body, "name": name}
            upload = Upload(request, target, metadata, target.new_partial(name))
            upload.append(blob.blocks())
        return self._commit(upload)

    def _commit(self, upload: Upload) -> Json:
        bucket, name, request = upload.bucket, upload.metadata["name"], upload.request
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(upload.partial.unlink, missing_ok=True)
            if upload.metadata.get("contentEncoding") or request.get("contentEncoding"):
                raise not_emulated("contentEncoding")
            received = open_blob(name, upload.partial)
            cleanup.enter_context(received.file)
            for algorithm, digest in received.hashes.items():
                if upload.metadata.get(algorithm, digest) != digest:
                    raise invalid(algorithm, upload.metadata[algorithm], f"The data has {digest}.")
            with self._writing:
                self._admit_write(request, bucket.generation(name))
                replace = request.get("ifGenerationMatch") != 0
                if not bucket.publish(name, upload.partial, replace=replace):
                    raise _precondition_failed()
                blob = _open(bucket, name, None)
                cleanup.enter_context(blob.file)
                kept = without_empty({key: upload.metadata.get(key) for key in _KEPT_METADATA})
                self._known[bucket.name, name] = (
                    blob.version,
                    kept | received.hashes,
                )
                return self._describe(bucket, blob)

    def _admit_write(self, request: Request, generation: int) -> None:
        _require_match(request, generation)
        if generation:
            request.require("storage.objects.delete")
            interval_s = request.settings.object_write_interval_s
            if interval_s and time.time() - generation / 1e6 < interval_s:
                raise ApiError(429, "The object exceeded the rate limit for mutation operations.")

    def _describe(self, bucket: BucketFolder, blob: Blob) -> Json:
        version, known = self._known.get((bucket.name, blob.name), (None, {}))
        if version != blob.version:
            known = blob.hashes
            self._known[bucket.name, blob.name] = (blob.version, known)
        written = rfc3339(blob.generation / 1e6)
        # No mediaLink: a client would follow it instead of its own endpoint.
        return {
            "kind": "storage#object",
            "id": f"{bucket.name}/{blob.name}/{blob.generation}",
            "selfLink": f"{_LINKS}/b/{bucket.name}/o/{quote(blob.name, safe='')}",
            "name": blob.name,
            "bucket": bucket.name,
            "generation": str(blob.generation),
            "metageneration": "1",
            "contentType": "application/octet-stream",
            "storageClass": "STANDARD",
            "size": str(blob.size),
            "etag": f"{blob.generation:x}",
            "timeCreated": written,
            "updated": written,
            **known,
        }


def _open(bucket: BucketFolder, name: str, generation: int | None) -> Blob:
    if blob := bucket.open(name):
        if generation in (None, blob.generation):
            return blob
        blob.file.close()
    raise ApiError(404, f"No such object: {bucket.name}/{name}")


def _excluded(request: Request, generation: int, prefix: str = "if") -> bool:
    return bool(
        request.get(f"{prefix}GenerationNotMatch") == generation
        or request.get(f"{prefix}MetagenerationNotMatch") == 1
    )


def _require_match(request: Request, generation: int, prefix: str = "if") -> None:
    if (
        request.get(f"{prefix}GenerationMatch", generation) != generation
        or request.get(f"{prefix}MetagenerationMatch") not in (None, 1 if generation else None)
        or (not generation and f"{prefix}GenerationNotMatch" in request.parameters)
        or _excluded(request, generation, prefix)
    ):
        raise _precondition_failed()


def _precondition_failed() -> ApiError:
    return ApiError(412, "At least one of the pre-conditions you specified did not hold.")


def _download(blob: Blob, described: Json, byte_range: str | None) -> HttpResponse:
    headers = {
        "Content-Type": described["contentType"],
        "ETag": described["etag"],
        "X-Goog-Generation": described["generation"],
        "X-Goog-Metageneration": "1",
        "X-Goog-Hash": f"crc32c={described['crc32c']},md5={described['md5Hash']}",
        "X-Goog-Stored-Content-Encoding": "identity",
        "X-Goog-Stored-Content-Length": described["size"],
    }
    status, start, stop = 200, 0, blob.size
    if found := re.fullmatch(r"bytes=(\d+)-(\d*)|bytes=-(\d+)", byte_range or ""):
        status = 206
        start = int(found[1]) if found[1] else max(blob.size - int(found[3]), 0)
        stop = min(int(found[2]) + 1, blob.size) if found[2] else blob.size
        if start >= stop:
            raise ApiError(416, "The requested range cannot be satisfied.")
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{blob.size}"
    headers["Content-Length"] = str(stop - start)

    def stream() -> Iterator[bytes]:
        with blob.file:
            yield from blob.blocks(start, stop)

    return HttpResponse(status, headers=headers, stream=stream())
