"""The one place that builds Google clients, and so decides where calls go and as whom.

With DISPATCHER_GCP_ENDPOINT set, every client is anonymous and talks to that loopback address.
Each library is imported on first use: the compute client alone takes seconds and 150 MiB.
"""

import functools
import ipaddress
import os
from typing import Any
from urllib.parse import urlsplit

from gcp.errors import CloudError, Kind

ENDPOINT_VARIABLE = "DISPATCHER_GCP_ENDPOINT"

_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)


def endpoint() -> str | None:
    """The emulator's address, or None for Google itself."""
    text = os.environ.get(ENDPOINT_VARIABLE, "").removesuffix("/")
    if not text:
        return None
    try:
        url = urlsplit(text)
        host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
        if ipaddress.IPv4Address(host).is_loopback and text == f"http://{url.hostname}:{url.port}":
            return f"http://{host}:{int(url.port or 0)}"
    except (ValueError, TypeError):
        pass
    raise CloudError(
        Kind.INVALID,
        f"{ENDPOINT_VARIABLE} is {text!r}, but it can only name an emulator on this machine: "
        "set it to http://127.0.0.1:PORT, or unset it",
    )


def service_root(service: str) -> str:
    return endpoint() or f"https://{service}.googleapis.com"


def credentials() -> Any:
    return _credentials(endpoint())


def session() -> Any:
    """An authorised `requests` session."""
    return _session(endpoint())


def compute_client(name: str) -> Any:
    """The client of that name in `google.cloud.compute_v1`."""
    return _compute_client(endpoint(), name)


def storage_client() -> Any:
    return _storage_client(endpoint())


def discovery_client(service: str, version: str, collection: str) -> Any:
    """Builds requests for a collection such as `projects.secrets`. `gcp.discovery` sends them."""
    return _discovery_client(service_root(service), service, version, collection)


def authorised_http(timeout_s: float, project: str | None) -> Any:
    """A new connection for the discovery client, since threads cannot share one."""
    import httplib2
    from google_auth_httplib2 import AuthorizedHttp

    direct = {"proxy_info": None} if endpoint() else {}
    return AuthorizedHttp(
        _charged_to(credentials(), project), httplib2.Http(timeout=timeout_s, **direct)
    )


@functools.lru_cache(maxsize=8)
def _charged_to(login: Any, project: str | None) -> Any:
    """A user's login may name a quota project, whose APIs would then count instead of these."""
    if project and getattr(login, "quota_project_id", None):
        return login.with_quota_project(project)
    return login


@functools.lru_cache(maxsize=2)
def _credentials(address: str | None) -> Any:
    import google.auth
    from google.auth.credentials import AnonymousCredentials

    if address:
        return AnonymousCredentials()  # type: ignore[no-untyped-call]
    return google.auth.default(scopes=_SCOPES)[0]


@functools.lru_cache(maxsize=2)
def _session(address: str | None) -> Any:
    from google.auth.transport.requests import AuthorizedSession

    authorised = AuthorizedSession(_credentials(address))  # type: ignore[no-untyped-call]
    authorised.trust_env = not address  # a proxy has no way to our loopback
    return authorised


@functools.lru_cache(maxsize=32)
def _compute_client(address: str | None, name: str) -> Any:
    from google.cloud import compute_v1

    options = {"api_endpoint": address} if address else None
    _bypass_proxies(address)
    return getattr(compute_v1, name)(credentials=_credentials(address), client_options=options)


def _bypass_proxies(address: str | None) -> None:
    """A proxy cannot reach our loopback, and the clients take that only from the environment."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if address and listed != "*" and (host := urlsplit(address).hostname) not in listed.split(","):
        os.environ["no_proxy"] = f"{listed},{host}".lstrip(",")


@functools.lru_cache(maxsize=2)
def _storage_client(address: str | None) -> Any:
    from google.cloud.storage import Client

    # For its traces, the client would read each bucket's metadata, which workers may not do.
    os.environ["DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA"] = "true"
    _bypass_proxies(address)
    return Client(
        project=None,
        credentials=_credentials(address),
        client_options={"api_endpoint": address or "https://storage.googleapis.com"},
    )


@functools.lru_cache(maxsize=16)
def _discovery_client(root: str, service: str, version: str, collection: str) -> Any:
    import httplib2
    from googleapiclient.discovery import build

    client = build(
        service,
        version,
        http=httplib2.Http(),
        static_discovery=True,
        client_options={"api_endpoint": f"{root}/"},
    )
    for name in collection.split("."):
        client = getattr(client, name)()
    return client
