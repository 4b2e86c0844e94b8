"""The IAM roles that a cloud run needs, and who needs them."""

from gcp.discovery import Json

VM_ROLE = "roles/compute.instanceAdmin.v1"
FIREWALL_ROLE = "roles/compute.securityAdmin"
SCHEDULER_ROLE = "roles/cloudscheduler.admin"
SECRETS_ADMIN_ROLE = "roles/secretmanager.admin"
SECRET_ROLE = "roles/secretmanager.secretAccessor"
ADVICE_ROLE = "roles/compute.viewer"

# For whoever runs `dispatcher`: each role, with the permissions that show it is held.
CALLER = {
    VM_ROLE: (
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
    FIREWALL_ROLE: ("compute.firewalls.create", "compute.firewalls.delete"),
    SCHEDULER_ROLE: (
        "cloudscheduler.jobs.create",
        "cloudscheduler.jobs.list",
        "cloudscheduler.jobs.delete",
    ),
    SECRETS_ADMIN_ROLE: (
        "secretmanager.secrets.create",
        "secretmanager.secrets.delete",
        "secretmanager.versions.access",
        "secretmanager.versions.add",
    ),
}
# What a file with `secrets` needs besides, to destroy the values that were replaced.
FOR_SECRETS = {
    SECRETS_ADMIN_ROLE: ("secretmanager.versions.destroy", "secretmanager.versions.list")
}

ACT_AS_ROLE, ACT_AS = "roles/iam.serviceAccountUser", "iam.serviceAccounts.actAs"

PULL_ROLE = "roles/artifactregistry.reader"
BUCKET_ROLE = "roles/storage.objectUser"
BUCKET = tuple(f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list"))

WORKERS_LEAST = (SECRET_ROLE, PULL_ROLE)

_INCLUDED_IN = {
    SECRET_ROLE: {SECRETS_ADMIN_ROLE},
    # An editor can manage a secret, but cannot read it.
    SECRETS_ADMIN_ROLE: set(),
    VM_ROLE: {"roles/compute.admin", "roles/editor"},
    FIREWALL_ROLE: {"roles/compute.admin", "roles/editor"},
    SCHEDULER_ROLE: {"roles/editor"},
    BUCKET_ROLE: {"roles/storage.objectAdmin", "roles/storage.admin", "roles/editor"},
    PULL_ROLE: {
        *(f"roles/artifactregistry.{role}" for role in ("writer", "repoAdmin", "admin")),
        *("roles/editor", "roles/viewer"),
    },
    ACT_AS_ROLE: {"roles/editor"},
}
_KNOWN = {ADVICE_ROLE, *_INCLUDED_IN}.union(*_INCLUDED_IN.values())
_SOMEONE_ELSE = ("user:", "serviceAccount:", "domain:", "deleted:")


def gives(bindings: list[Json], account: str, role: str) -> bool:
    """On any condition."""
    enough = {role, "roles/owner", *_INCLUDED_IN[role]}
    member = f"serviceAccount:{account}"
    return any(each["role"] in enough and member in each.get("members", ()) for each in bindings)


def may_give(bindings: list[Json], account: str, role: str) -> bool:
    """A group may hold the account, and a role that we do not know may hold any permission."""
    too_little = _KNOWN - {role, *_INCLUDED_IN[role]}
    return any(
        member == f"serviceAccount:{account}" or not member.startswith(_SOMEONE_ELSE)
        for each in bindings
        if each["role"] not in too_little
        for member in each.get("members", ())
    )


def grant(command: str, member: str, role: str) -> str:
    """Without --condition, gcloud stops to ask once a policy has any binding with one."""
    return f"gcloud {command} {member} --role={role} --condition=None"
