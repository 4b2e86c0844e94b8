"""Who may do what. Callers are anonymous, so a permission is denied to everyone or to no one."""

import zlib
from collections.abc import Iterable

from gcp.emulator.errors import ApiError
from gcp.emulator.rest.request import Request

ACT_AS = "iam.serviceAccounts.actAs"

# Most permissions are SERVICE.COLLECTION.VERB, with the method's name as the verb.
_VERBS = {
    "insert": "create",
    "aggregatedList": "list",
    "copy": "create",
    "createInstances": "update",
    "deleteInstances": "update",
    "listManagedInstances": "list",
    "patch": "update",
    "setInstanceTemplate": "update",
    "wait": "get",
}
_IRREGULAR = {
    "secretmanager.projects.secrets.addVersion": "secretmanager.versions.add",
    "cloudresourcemanager.projects.getIamPolicy": "resourcemanager.projects.getIamPolicy",
    "cloudresourcemanager.organizations.getIamPolicy": "resourcemanager.organizations.getIamPolicy",
}


def project_number(project: str) -> int:
    return 10**11 + zlib.crc32(project.encode())


def default_service_account(project: str) -> str:
    return f"{project_number(project)}-compute@developer.gserviceaccount.com"


def admit(request: Request) -> None:
    method, project, settings = request.method, request.project, request.settings
    if project in settings.missing_projects:
        if method.service == "compute":
            raise ApiError(404, f"The resource 'projects/{project}' was not found")
        raise ApiError(403, f"Permission denied on resource project {project}.")
    api = f"{method.service}.googleapis.com"
    if api in settings.disabled_apis:
        raise _disabled(api, settings.quota_project or project)
    *_, collection, verb = method.id.split(".")
    regular = f"{method.service}.{collection}.{_VERBS.get(verb, verb)}"
    request.require(_IRREGULAR.get(method.id, regular))


def granted(request: Request, permissions: Iterable[str]) -> list[str]:
    return [name for name in permissions if name not in request.settings.denied_permissions]


def _disabled(api: str, project: str) -> ApiError:
    return ApiError(
        403,
        f"{api} has not been used in project {project} before or it is disabled.",
        "accessNotConfigured",
        details={
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": "SERVICE_DISABLED",
            "domain": "googleapis.com",
            "metadata": {"service": api, "consumer": f"projects/{project_number(project)}"},
        },
    )
