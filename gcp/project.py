"""Read-only questions about a project: its APIs, its permissions and its container images."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from gcp import clients
from gcp.discovery import Json, send

_ARTIFACT_REGISTRY_IMAGE = re.compile(
    r"(?P<location>[a-z0-9-]+)-docker\.pkg\.dev/(?P<project>[a-z0-9-]+)/(?P<repository>[^/]+)"
    r"/(?P<package>[^:@]+)(?::(?P<tag>[^@]+))?"
)


def api_is_enabled(project: str, api: str) -> bool:
    services = clients.discovery_client("serviceusage", "v1", "services")
    return send(services.get(name=f"projects/{project}/services/{api}")).get("state") == "ENABLED"


def granted(project: str, permissions: Sequence[str]) -> set[str]:
    """Those of these permissions that the caller has on the project."""
    projects = clients.discovery_client("cloudresourcemanager", "v1", "projects")
    request = projects.testIamPermissions(resource=project, body={"permissions": [*permissions]})
    return set(send(request).get("permissions", ()))


def policy(project: str) -> list[Json]:
    """The bindings of the project's own policy."""
    return _manager_policy("projects", project)


def inherited_policy(project: str) -> list[Json] | None:
    """The bindings of the project's organisation. None in a folder, whose policy we do not read."""
    projects = clients.discovery_client("cloudresourcemanager", "v1", "projects")
    parent = send(projects.get(projectId=project)).get("parent")
    if parent is None:
        return []
    if parent["type"] != "organization":
        return None
    return _manager_policy("organizations", f"organizations/{parent['id']}")


def _manager_policy(collection: str, resource: str) -> list[Json]:
    client = clients.discovery_client("cloudresourcemanager", "v1", collection)
    body = {"options": {"requestedPolicyVersion": 3}}
    return list(send(client.getIamPolicy(resource=resource, body=body)).get("bindings", ()))


def repository_policy(path: str) -> list[Json]:
    collection = "projects.locations.repositories"
    return _bindings(clients.discovery_client("artifactregistry", "v1", collection), path)


def account_policy(account: str) -> list[Json]:
    accounts = clients.discovery_client("iam", "v1", "projects.serviceAccounts")
    return _bindings(accounts, f"projects/-/serviceAccounts/{account}")


def _bindings(collection: Any, resource: str) -> list[Json]:
    request = collection.getIamPolicy(resource=resource, options_requestedPolicyVersion=3)
    return list(send(request).get("bindings", ()))


def repository_of(image: str) -> str | None:
    """Its path in Artifact Registry, if it is there."""
    parts = _ARTIFACT_REGISTRY_IMAGE.match(image)
    path = "projects/{project}/locations/{location}/repositories/{repository}"
    return path.format_map(parts.groupdict()) if parts else None


def is_in_artifact_registry(image: str) -> bool:
    return image.partition("/")[0].endswith("-docker.pkg.dev")


def image_digest(image: str) -> str | None:
    """What a tag in Artifact Registry points at now. None for any other kind of reference."""
    parts = _ARTIFACT_REGISTRY_IMAGE.fullmatch(image)
    if parts is None:
        return None
    name = (
        f"{repository_of(image)}/packages/{quote(parts['package'], safe='')}"
        f"/tags/{parts['tag'] or 'latest'}"
    )
    collection = "projects.locations.repositories.packages.tags"
    tags = clients.discovery_client("artifactregistry", "v1", collection)
    return str(send(tags.get(name=name))["version"]).rpartition("/")[2]
