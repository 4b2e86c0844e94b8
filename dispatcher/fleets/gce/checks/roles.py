"""The IAM roles that a cloud run needs, and who needs them."""

from gcp.discovery import Json

# For whoever runs `dispatcher`: each role, with the permissions that show it is held.
CALLER = {
    "roles/compute.instanceAdmin.v1": (
        "compute.instances.create",
        "compute.instances.delete",
        "compute.instances.list",
        "compute.instances.getSerialPortOutput",
        "compute.instanceTemplates.create",
        "compute.instanceTemplates.delete",
        "compute.instanceGroupManagers.create",
        "compute.instanceGroupManagers.update",
        "compute.instanceGroupManagers.delete",
    ),
    "roles/compute.securityAdmin": ("compute.firewalls.create", "compute.firewalls.delete"),
    "roles/cloudscheduler.admin": (
        "cloudscheduler.jobs.create",
        "cloudscheduler.jobs.list",
        "cloudscheduler.jobs.delete",
    ),
    "roles/secretmanager.admin": (
        "secretmanager.secrets.create",
        "secretmanager.secrets.delete",
        "secretmanager.versions.access",
        "secretmanager.versions.add",
    ),
}
# What a file with `secrets` needs besides, to destroy the values that were replaced.
FOR_SECRETS = {
    "roles/secretmanager.admin": ("secretmanager.versions.destroy", "secretmanager.versions.list")
}

ACT_AS_ROLE, ACT_AS = "roles/iam.serviceAccountUser", "iam.serviceAccounts.actAs"

PULL_ROLE = "roles/artifactregistry.reader"
BUCKET_ROLE = "roles/storage.objectUser"
BUCKET = tuple(f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list"))

# On the project. The roles on the bucket, the repository and the accounts are not among these.
WORKER_ACCOUNT = ("roles/secretmanager.secretAccessor",)
DISPATCHER_ACCOUNT = tuple(CALLER)

_INCLUDED_IN = {
    "roles/secretmanager.secretAccessor": {"roles/secretmanager.admin"},
    # An editor can manage a secret, but cannot read it.
    "roles/secretmanager.admin": set(),
    "roles/compute.instanceAdmin.v1": {"roles/compute.admin", "roles/editor"},
    "roles/compute.securityAdmin": {"roles/compute.admin", "roles/editor"},
    "roles/cloudscheduler.admin": {"roles/editor"},
    BUCKET_ROLE: {"roles/storage.objectAdmin", "roles/storage.admin", "roles/editor"},
    PULL_ROLE: {
        *(f"roles/artifactregistry.{role}" for role in ("writer", "repoAdmin", "admin")),
        *("roles/editor", "roles/viewer"),
    },
    ACT_AS_ROLE: {"roles/editor"},
}


def gives(bindings: list[Json], account: str, role: str) -> bool:
    """On any condition."""
    enough = {role, "roles/owner", *_INCLUDED_IN[role]}
    member = f"serviceAccount:{account}"
    return any(each["role"] in enough and member in each.get("members", ()) for each in bindings)


def grant(command: str, member: str, role: str) -> str:
    """Without --condition, gcloud stops to ask once a policy has any binding with one."""
    return f"gcloud {command} {member} --role={role} --condition=None"
