"""Look-ups that tell whether a project is set up: its APIs, permissions and container images."""

import hashlib
from urllib.parse import unquote

from gcp.emulator.access import Access, default_service_account, project_number
from gcp.emulator.errors import ApiError, Json, invalid
from gcp.emulator.request import Handlers, Request, without_empty
from gcp.emulator.settings import Settings

_REPOSITORIES = "artifactregistry.projects.locations.repositories"


class Project:
    def __init__(self, settings: Settings, access: Access) -> None:
        self._settings = settings
        self._access = access

    def handlers(self) -> Handlers:
        return {
            "serviceusage.services.get": lambda request: self._service(request, request["name"]),
            "serviceusage.services.batchGet": self._services,
            "cloudresourcemanager.projects.get": _describe,
            "cloudresourcemanager.projects.getIamPolicy": self._policy,
            "cloudresourcemanager.projects.testIamPermissions": self._test_permissions,
            f"{_REPOSITORIES}.get": lambda request: {**self._artifact(request), "format": "DOCKER"},
            f"{_REPOSITORIES}.packages.get": self._artifact,
            f"{_REPOSITORIES}.packages.versions.get": self._artifact,
            f"{_REPOSITORIES}.packages.tags.get": self._tag,
            f"{_REPOSITORIES}.dockerImages.get": self._docker_image,
        }

    def _service(self, request: Request, name: str) -> Json:
        api, parent = name.rpartition("/")[2], f"projects/{project_number(request.project)}"
        return {
            "name": f"{parent}/services/{api}",
            "parent": parent,
            "config": {"name": api},
            "state": "DISABLED" if api in self._settings.disabled_apis else "ENABLED",
        }

    def _services(self, request: Request) -> Json:
        names = request.get("names", [])
        if len(names) > 30:
            raise invalid("names", len(names), "At most 30 are allowed.")
        return without_empty({"services": [self._service(request, name) for name in names]})

    def _policy(self, request: Request) -> Json:
        default = default_service_account(request.project)
        granted = self._settings.project_roles
        bindings = [
            {"role": role, "members": [f"serviceAccount:{email}" for email in emails]}
            for role in sorted(granted)
            if (emails := sorted(default if it == "default" else it for it in granted[role]))
        ]
        return without_empty({"version": 1, "etag": "ACAB", "bindings": bindings})

    def _test_permissions(self, request: Request) -> Json:
        permissions = request.body.get("permissions", [])
        if len(permissions) > 100:
            raise invalid("permissions", len(permissions), "At most 100 are allowed.")
        for permission in permissions:
            if permission.count(".") != 2 or "*" in permission:
                raise invalid("permissions", permission, "That is no permission.")
        return without_empty({"permissions": self._access.granted(permissions)})

    def _artifact(self, request: Request) -> Json:
        if self._settings.lacks_image(_reference(request)):
            raise ApiError(404, "Requested entity was not found.")
        return {"name": request["name"]}

    def _tag(self, request: Request) -> Json:
        digest = hashlib.sha256(_reference(request).encode()).hexdigest()
        package = request["name"].rpartition("/tags/")[0]
        return {**self._artifact(request), "version": f"{package}/versions/sha256:{digest}"}

    def _docker_image(self, request: Request) -> Json:
        if "@sha256:" not in request["name"]:
            raise ApiError(404, "Requested entity was not found.")
        return {**self._artifact(request), "uri": _reference(request)}


def _describe(request: Request) -> Json:
    project, number = request.project, project_number(request.project)
    if request.method.document["version"] == "v3":
        return {"name": f"projects/{number}", "projectId": project, "state": "ACTIVE"}
    return {"projectId": project, "projectNumber": str(number), "lifecycleState": "ACTIVE"}


def _reference(request: Request) -> str:
    """The artifact as `docker pull` would name it."""
    words = request["name"].split("/")
    parts = dict(zip(words[::2], map(unquote, words[1::2]), strict=True))
    reference = f"{parts['locations']}-docker.pkg.dev/{parts['projects']}/{parts['repositories']}"
    for key, mark in (("packages", "/"), ("dockerImages", "/"), ("tags", ":"), ("versions", "@")):
        if key in parts:
            reference += mark + parts[key]
    return reference
