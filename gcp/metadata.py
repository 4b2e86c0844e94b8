"""What a VM can learn about itself from its metadata server."""

import os
import time
import urllib.request
from http.client import HTTPException
from urllib.parse import urlencode

from gcp.errors import CloudError, Kind

_ATTEMPTS = 10
_WAIT_S = 60


def project_id() -> str:
    return _value("project/project-id")


def instance_name() -> str:
    return _value("instance/name")


def instance_zone() -> str:
    return _value("instance/zone").rpartition("/")[2]


def internal_address() -> str:
    return _value("instance/network-interfaces/0/ip")


def is_preempted() -> bool:
    """Asks once, since a VM that is shutting down has little time. No answer counts as no."""
    try:
        return _get("instance/preempted", timeout_s=2)[0] == "TRUE"
    except (OSError, HTTPException):
        return False


def wait_for_preemption() -> None:
    """Block until this VM has been given notice."""
    query = ""
    while True:
        try:
            flag, etag = _get(f"instance/preempted{query}", timeout_s=_WAIT_S + 10)
        except (OSError, HTTPException):
            query = ""
            time.sleep(1)
            continue
        if flag == "TRUE":
            return
        # With the tag of what we saw, a change between two requests is not missed.
        wait = {"wait_for_change": "true", "last_etag": etag, "timeout_sec": _WAIT_S}
        query = f"?{urlencode(wait)}"


def _value(path: str) -> str:
    for attempt in range(_ATTEMPTS):
        time.sleep(0.1 * attempt)
        try:
            return _get(path, timeout_s=5)[0]
        except (OSError, HTTPException) as error:
            failure = error
    raise CloudError(Kind.TRANSIENT, f"the metadata server did not give {path}: {failure}")


def _get(path: str, *, timeout_s: float) -> tuple[str, str]:
    host = os.environ.get("GCE_METADATA_HOST") or "metadata.google.internal"
    request = urllib.request.Request(
        f"http://{host}/computeMetadata/v1/{path}", headers={"Metadata-Flavor": "Google"}
    )
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(request, timeout=timeout_s) as reply:
        return reply.read().decode().strip(), reply.headers.get("ETag", "")
