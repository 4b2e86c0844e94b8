"""Turns Google's refusals into errors that say what to do."""

import contextlib
from collections.abc import Iterator

from dispatcher.errors import DispatcherError
from gcp.errors import CloudError, Kind

_REMEDIES = {
    Kind.TRANSIENT: "check the connection, and try again",
    Kind.BUSY: "try again in a few minutes",
    Kind.NO_CREDENTIALS: "run `gcloud auth application-default login`",
    Kind.API_DISABLED: "enable the API, as `dispatcher doctor FILE --script | sh` does. If another "
    "project is named, run `gcloud auth application-default set-quota-project PROJECT`",
    Kind.DENIED: "grant the permission: `dispatcher doctor FILE` prints the command",
    Kind.QUOTA: "ask for more at https://console.cloud.google.com/iam-admin/quotas, "
    "or free some with `dispatcher gc`",
    Kind.STOCKOUT: "add another zone to cloud_compute_zone, or try again later",
}


_BY_CONSTRAINT = {
    "compute.vmExternalIpAccess": "set `external_ip: false`, and use Private Google Access",
    "compute.trustedImageProjects": "ask the policy's owner to trust the project cos-cloud",
    "compute.restrictSharedVpcSubnetworks": "set `subnetwork` to one that the policy allows",
    "compute.restrictSharedVpcHostProjects": "set `network` to one that the policy allows",
    "gcp.resourceLocations": "set `cloud_compute_zone` to zones that the policy allows",
}
_ANY_POLICY = (
    "an organisation policy forbids this: ask its owner for an exception, or use another project"
)
_KEYS = {
    "diskType": "runner_disk_type",
    "minCpuPlatform": "min_cpu_platform",
    "CPU platform": "min_cpu_platform",
}


def explain(doing: str, error: CloudError) -> str:
    remedy = _REMEDIES.get(error.kind, "`dispatcher doctor FILE` checks the file and the project")
    for field, key in _KEYS.items():
        if field in str(error):
            remedy = f"set `{key}` to one that each machine type takes in these zones, or remove it"
    if error.kind is Kind.POLICY:
        named = (text for name, text in _BY_CONSTRAINT.items() if name in str(error))
        remedy = next(named, _ANY_POLICY)
    return f"could not {doing}: {error}\n  -> {remedy}"


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        raise DispatcherError(explain(doing, error)) from error
