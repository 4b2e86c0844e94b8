"""Keeps a run's Redis password in Secret Manager, the only place that holds it."""

from secrets import token_urlsafe

from dispatcher.fleets.gce.cleanup.inventory import secret_name
from dispatcher.fleets.gce.machines.blueprint import Blueprint
from dispatcher.fleets.gce.ownership import MARK_KEY
from dispatcher.fleets.gce.preflight import project_of
from dispatcher.planning.pools import region_of
from gcp import secrets
from gcp.errors import Kind
from gcp.retries import tolerating


def private_password(blueprint: Blueprint) -> secrets.Version:
    """For the embedded server. An earlier one is kept, since adopted workers know it."""
    return stored_password(blueprint) or _store(blueprint, token_urlsafe(32))


def given_password(blueprint: Blueprint, password: str | None) -> secrets.Version | None:
    """For the server that `redis_host` names, which may have none."""
    stored = stored_password(blueprint)
    if password is None:
        if stored:
            secrets.delete_secret(_secret(blueprint))
        return None
    return stored if stored and stored.value == password else _store(blueprint, password)


def stored_password(blueprint: Blueprint) -> secrets.Version | None:
    with tolerating(Kind.API_DISABLED):
        return secrets.latest_version(_secret(blueprint))
    return None


def _store(blueprint: Blueprint, password: str) -> secrets.Version:
    secret, region = _secret(blueprint), region_of(blueprint.experiment.cloud_compute_zone[0])
    secrets.create_secret(secret, region=region, annotations={MARK_KEY: blueprint.mark.text()})
    return secrets.add_version(secret, password)


def _secret(blueprint: Blueprint) -> str:
    return secret_name(project_of(blueprint.experiment), blueprint.mark.owner)
