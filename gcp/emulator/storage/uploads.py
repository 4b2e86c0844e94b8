"""The three ways to send an object's bytes: media, multipart and resumable."""

import dataclasses
import re
import secrets
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

from gcp.emulator.errors import ApiError, Json, invalid, required
from gcp.emulator.rest.listener import HttpResponse
from gcp.emulator.rest.request import Request, parse_json
from gcp.emulator.rest.validation import check_body
from gcp.emulator.storage.folder import BucketFolder

_CHUNK_UNIT = 256 * 1024
_CONTENT_RANGE = re.compile(r"bytes (?:\*|(\d+)-(-?\d+))/(\*|\d+)")


@dataclass
class Upload:
    request: Request  # the first one, which holds the preconditions
    bucket: BucketFolder
    metadata: Json
    partial: Path
    size: int = 0
    result: Json | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def append(self, blocks: Iterable[bytes]) -> None:
        with self.partial.open("ab") as file:
            self.size += sum(map(file.write, blocks))


class Uploads:
    def __init__(self, commit: Callable[[Upload], Json]) -> None:
        self._commit = commit
        self._sessions: dict[str, Upload] = {}

    def receive(self, request: Request, bucket: BucketFolder) -> Json | HttpResponse:
        if "upload_id" in request.parameters:
            return self._resume(request)
        http = request.http
        content_type = http.headers.get("content-type", "")
        kind = request.get("uploadType")
        if not http.target.startswith("/upload/"):
            raise ApiError(400, "Uploads must be sent to the upload URL.", "wrongUrlForUpload")
        if kind == "resumable":
            media_type = http.headers.get("x-upload-content-type", "")
            metadata = parse_json(http.payload, content_type)
            return self._open_session(_begin(request, bucket, metadata, media_type))
        if kind == "multipart":
            (first_type, first), (media_type, data) = _two_parts(http.payload, content_type)
            upload = _begin(request, bucket, parse_json(first, first_type), media_type)
        elif kind == "media":
            upload, data = _begin(request, bucket, {}, content_type), http.payload
        else:
            raise invalid("uploadType", kind, "Must be media, multipart or resumable.")
        upload.append([data])
        return self._commit(upload)

    def close(self) -> None:
        for upload in tuple(self._sessions.values()):
            upload.partial.unlink(missing_ok=True)

    def _open_session(self, upload: Upload) -> HttpResponse:
        session = secrets.token_urlsafe(24)
        self._sessions[session] = upload
        http = upload.request.http
        query = urlencode({"uploadType": "resumable", "upload_id": session})
        location = f"http://{http.headers.get('host')}{http.target.partition('?')[0]}?{query}"
        return HttpResponse(200, headers={"Location": location})

    def _resume(self, request: Request) -> Json | HttpResponse:
        upload = self._sessions.get(request["upload_id"])
        if upload is None:
            raise ApiError(404, "No such upload session.")
        with upload.lock:
            if request.http.verb == "DELETE":
                self._sessions.pop(request["upload_id"]).partial.unlink(missing_ok=True)
                return HttpResponse(499)
            if upload.result is None and _add_chunk(upload, request):
                try:
                    upload.result = self._commit(upload)
                except ApiError:
                    del self._sessions[request["upload_id"]]
                    raise
            if upload.result is not None:
                return upload.result
            held = {"Range": f"bytes=0-{upload.size - 1}"} if upload.size else {}
            return HttpResponse(308, headers=held)


def _begin(request: Request, bucket: BucketFolder, sent: object, media_type: str) -> Upload:
    metadata = check_body(request.method, sent)
    name = request.get("name") or metadata.get("name")
    if not name:
        raise required("name")
    metadata = {"contentType": media_type, **metadata, "name": name}
    # A session outlives its first request, whose bytes need not be kept.
    request = dataclasses.replace(request, http=dataclasses.replace(request.http, payload=b""))
    return Upload(request, bucket, metadata, bucket.new_partial(name))


def _add_chunk(upload: Upload, request: Request) -> bool:
    """Whether the object is now complete."""
    data, headers = request.http.payload, request.http.headers
    declared = headers.get("content-range", f"bytes 0-{len(data) - 1}/{len(data)}")
    found = _CONTENT_RANGE.fullmatch(declared)
    if not found:
        raise invalid("Content-Range", declared, "Expected bytes FIRST-LAST/TOTAL.")
    first = int(found[1] or upload.size)
    stop = int(found[2]) + 1 if found[2] else first
    total = None if found[3] == "*" else int(found[3])
    if first > upload.size or stop - first != len(data) or (total is not None and stop > total):
        raise invalid("Content-Range", declared, f"{upload.size} bytes have been received.")
    if stop != total and len(data) % _CHUNK_UNIT:
        raise invalid("Content-Range", declared, "Only the last chunk may end within 256 KiB.")
    upload.append([data[upload.size - first :]])
    for pair in headers.get("x-goog-hash", "").split(","):
        algorithm, _, digest = pair.strip().partition("=")
        if digest:
            upload.metadata["md5Hash" if algorithm == "md5" else algorithm] = digest
    return upload.size == total


def _two_parts(payload: bytes, content_type: str) -> list[tuple[str, bytes]]:
    boundary = re.search(r'boundary="?([^";]+)', content_type)
    if not boundary or not content_type.startswith("multipart/related"):
        raise invalid("Content-Type", content_type, "Expected multipart/related with a boundary.")
    marker = b"--" + boundary[1].encode()
    # The two Python clients end their lines differently.
    newline = b"\r\n" if marker + b"\r\n" in payload[: len(marker) + 4] else b"\n"
    pieces = (newline + payload).split(newline + marker)
    if len(pieces) != 4 or not pieces[3].startswith(b"--"):
        raise ApiError(400, "A multipart upload must have exactly two parts.")
    parts = []
    for piece in pieces[1:3]:
        head, _, data = piece.partition(newline * 2)
        named = re.search(r"(?im)^content-type: *([^\r\n]*)", head.decode("latin-1"))
        parts.append((named[1] if named else "", data))
    return parts
