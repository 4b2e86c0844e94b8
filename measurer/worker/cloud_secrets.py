"""Fetches `secrets` on a VM. A local worker has inherited them."""

import json

from gcp.errors import CloudError, Kind
from gcp.secrets import read_secret
from measurer.errors import Unfit


def fetch_secrets(version: str) -> dict[str, str]:
    try:
        return dict(json.loads(read_secret(version)))
    except CloudError as error:
        # A version that is gone belongs to an outdated setup, and a refusal would end the run.
        if error.kind is not Kind.DENIED:
            raise
        raise Unfit(
            f"cannot read `secrets` from {version}: {error}; "
            "grant roles/secretmanager.secretAccessor to the VMs' service account"
        ) from error
