"""Look-ups that tell whether a project is set up: its APIs, permissions and container images."""

import hashlib
from urllib.parse import unquote

from gcp.emulator.access import default_service_account, granted, project_number
from gcp.emulator.errors import ApiError, Json, invalid
from gcp.emulator.rest.request import Handlers, Request, without_empty


def handlers() -> Handlers:
    return {
        "serviceusage.services.get": _service,
        "cloudresourcemanager.projects.getIamPolicy": _project_policy,
        "cloudresourcemanager.projects.get": _project,
        "cloudresourcemanager.organizations.getIamPolicy": _organisation_policy,
        "storage.buckets.getIamPolicy": _resource_policy,
        "artifactregistry.projects.locations.repositories.getIamPolicy": _resource_policy,
        "iam.projects.serviceAccounts.getIamPolicy": _resource_policy,
        "cloudresourcemanager.projects.testIamPermissions": _test_permissions,
        "artifactregistry.projects.locations.repositories.packages.tags.get": _tag,
    }


def _service(request: Request) -> Json:
    api = request["name"].rpartition("/")[2]
    parent = f"projects/{project_number(request.project)}"
    return {
        "name": f"{parent}/services/{api}",
        "parent": parent,
        "config": {"name": api},
        "state": "DISABLED" if api in request.settings.disabled_apis else "ENABLED",
    }


def _project(request: Request) -> Json:
    parent = request.settings.parent
    return without_empty(
        {
            "projectId": request.project,
            "projectNumber": str(project_number(request.project)),
            "lifecycleState": "ACTIVE",
            "parent": parent and {"type": parent, "id": "1"},
        }
    )


def _organisation_policy(request: Request) -> Json:
    return _policy(request, request.settings.organisation_roles)


def _project_policy(request: Request) -> Json:
    return _policy(request, request.settings.project_roles)


def _resource_policy(request: Request) -> Json:
    return _policy(request, request.settings.resource_roles)


def _policy(request: Request, roles: dict[str, set[str]]) -> Json:
    default = default_service_account(request.project)
    bindings = [
        {"role": role, "members": [it if ":" in it else f"serviceAccount:{it}" for it in emails]}
        for role in sorted(roles)
        if (emails := sorted(default if it == "default" else it for it in roles[role]))
    ]
    return without_empty({"version": 1, "etag": "ACAB", "bindings": bindings})


def _test_permissions(request: Request) -> Json:
    permissions = request.body.get("permissions", [])
    if len(permissions) > 100:
        raise invalid("permissions", len(permissions), "At most 100 are allowed.")
    for permission in permissions:
        if permission.count(".") != 2 or "*" in permission:
            raise invalid("permissions", permission, "That is no permission.")
    return without_empty({"permissions": granted(request, permissions)})


def _tag(request: Request) -> Json:
    name = request["name"]
    _, project, _, location, _, repository, _, package, _, tag = map(unquote, name.split("/"))
    image = f"{location}-docker.pkg.dev/{project}/{repository}/{package}:{tag}"
    if request.settings.lacks_image(image):
        raise ApiError(404, "Requested entity was not found.")
    digest = hashlib.sha256(image.encode()).hexdigest()
    return {"name": name, "version": f"{name.rpartition('/tags/')[0]}/versions/sha256:{digest}"}
