"""Secret Manager. A secret's name is `projects/P/secrets/S`."""

import base64
from dataclasses import dataclass, field
from typing import Any

from gcp import clients
from gcp.discovery import Json, every_item, send
from gcp.errors import Kind, from_reply
from gcp.retries import REQUEST_TIMEOUT_S, persistently, tolerating


@dataclass(frozen=True)
class Version:
    name: str
    value: str = field(repr=False)


def read_secret(version_name: str) -> str:
    return _access(version_name).value


def latest_version(secret: str) -> Version | None:
    with tolerating(Kind.NOT_FOUND):
        return _access(f"{secret}/versions/latest")
    return None


def _access(version_name: str) -> Version:
    """Plain REST, because workers call it and the discovery client weighs 100 MB."""
    url = f"{clients.service_root('secretmanager')}/v1/{version_name}:access"

    def attempt() -> Version:
        reply = clients.session().get(url, timeout=REQUEST_TIMEOUT_S)
        if not reply.ok:
            raise from_reply(reply.status_code, reply.content)
        version = reply.json()
        return Version(version["name"], base64.b64decode(version["payload"]["data"]).decode())

    return persistently(attempt)


def create_secret(secret: str, *, region: str, annotations: dict[str, str]) -> None:
    """Leaves an existing secret as it is."""
    parent, _, secret_id = secret.rpartition("/secrets/")
    # A named region also suits organisations that restrict where data may be kept.
    replication = {"userManaged": {"replicas": [{"location": region}]}}
    body = {"replication": replication, "annotations": annotations}
    with tolerating(Kind.EXISTS):
        send(_secrets().create(parent=parent, secretId=secret_id, body=body))


def add_version(secret: str, value: str) -> Version:
    payload = {"data": base64.b64encode(value.encode()).decode()}
    return Version(
        send(_secrets().addVersion(parent=secret, body={"payload": payload}))["name"], value
    )


def destroy_before(version_name: str) -> None:
    """Discard the values of all earlier versions."""
    secret, _, number = version_name.rpartition("/versions/")
    if number == "1":
        return
    versions = clients.discovery_client("secretmanager", "v1", "projects.secrets.versions")
    for each in [*every_item(versions.list, "versions", parent=secret)]:
        if each["state"] != "DESTROYED" and int(each["name"].rpartition("/")[2]) < int(number):
            send(versions.destroy(name=each["name"], body={}))


def get_secret(secret: str) -> Json | None:
    with tolerating(Kind.NOT_FOUND):
        return send(_secrets().get(name=secret))
    return None


def list_secrets(project: str) -> list[Json]:
    return list(every_item(_secrets().list, "secrets", parent=f"projects/{project}"))


def delete_secret(secret: str) -> None:
    with tolerating(Kind.NOT_FOUND):
        send(_secrets().delete(name=secret))


def _secrets() -> Any:
    return clients.discovery_client("secretmanager", "v1", "projects.secrets")
