"""Turns Google's refusals into errors that say what to do."""

import contextlib
from collections.abc import Iterator

from dispatcher.errors import DispatcherError
from gcp.errors import CloudError, Kind

_REMEDIES = {
    Kind.TRANSIENT: "check the connection, and try again",
    Kind.BUSY: "try again in a few minutes",
    Kind.NO_CREDENTIALS: "run `gcloud auth application-default login`",
    Kind.API_DISABLED: "enable the API: `dispatcher doctor FILE` prints the command",
    Kind.DENIED: "grant the permission: `dispatcher doctor FILE` prints the command",
    Kind.QUOTA: "ask for more at https://console.cloud.google.com/iam-admin/quotas, "
    "or free some with `dispatcher gc`",
    Kind.STOCKOUT: "add another zone to cloud_compute_zone, or try again later",
}


def explain(doing: str, error: CloudError) -> str:
    remedy = _REMEDIES.get(error.kind, "`dispatcher doctor FILE` checks the file and the project")
    return f"could not {doing}: {error}\n  -> {remedy}"


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        raise DispatcherError(explain(doing, error)) from error
