"""Reads Secret Manager on a VM. A local worker has inherited its secrets."""

from gcp.errors import CloudError, Kind
from gcp.secrets import read_secret
from measurer.errors import Unfit


def fetch_secret(version: str, title: str) -> str:
    """Raise `Unfit`, which ends the run, only if this account may not read the secret."""
    try:
        return read_secret(version)
    except CloudError as error:
        # A secret that is gone belongs to a run that has ended, or to a worker that is outdated.
        if error.kind not in (Kind.DENIED, Kind.POLICY, Kind.NO_CREDENTIALS, Kind.API_DISABLED):
            raise ConnectionError(str(error)) from error
        raise Unfit(
            f"cannot read {title} from {version}: {error}; "
            "grant roles/secretmanager.secretAccessor to the VMs' service account"
        ) from error
