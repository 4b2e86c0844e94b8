"""The IAM roles that a cloud run needs, and who needs them."""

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
    ),
}

ACT_AS_ROLE, ACT_AS = "roles/iam.serviceAccountUser", "iam.serviceAccounts.actAs"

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
}


def lacking(needed: tuple[str, ...], held: set[str]) -> list[str]:
    return [role for role in needed if not held & {role, "roles/owner", *_INCLUDED_IN[role]}]
