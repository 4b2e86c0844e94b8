"""Keeps the values of `secrets` in Secret Manager: one secret for a run, or for a schedule.

Its content is a JSON object of names and values.
"""

import json

from dispatcher.config import Experiment
from dispatcher.config.secret_values import Secrets
from dispatcher.errors import DispatcherError
from dispatcher.fleets.gce.cleanup.inventory import USERS, secret_name
from dispatcher.fleets.gce.ownership import MARK_KEY, Mark, Owner
from dispatcher.fleets.gce.preflight import project_of
from dispatcher.fleets.gce.remedies import explained
from dispatcher.planning.pools import region_of
from gcp import secrets
from gcp.errors import Kind
from gcp.retries import tolerating


def keep(experiment: Experiment, mark: Mark, values: Secrets) -> str:
    """Return the name of the version, which is new only if the values are. Older ones go."""
    if missing := [name for name in experiment.secrets if name not in values]:
        raise DispatcherError(
            f"secrets: Secret Manager no longer has {', '.join(missing)}\n"
            "  -> run the file again, or add its schedule again"
        )
    secret = secret_name(project_of(experiment), mark.owner, USERS)
    text = json.dumps(dict(sorted(values.items())))
    stored = secrets.latest_version(secret)
    if stored is None:
        region = region_of(experiment.cloud_compute_zone[0])
        secrets.create_secret(secret, region=region, annotations={MARK_KEY: mark.text()})
    if stored is None or stored.value != text:
        stored = secrets.add_version(secret, text)
    secrets.destroy_before(stored.name)
    return stored.name


def fetch(experiment: Experiment, owner: Owner) -> dict[str, str]:
    """Empty if the experiment names none, or if they have gone."""
    if not experiment.secrets:
        return {}
    with explained(f"read the secrets of {owner.name}"):
        stored = secrets.latest_version(secret_name(project_of(experiment), owner, USERS))
    return dict(json.loads(stored.value)) if stored else {}


def discard(project: str, owner: Owner, *, is_expected: bool) -> None:
    """Whoever never used `secrets` needs no permission for this."""
    with tolerating(Kind.API_DISABLED, *(() if is_expected else (Kind.DENIED,))):
        secrets.delete_secret(secret_name(project, owner, USERS))
