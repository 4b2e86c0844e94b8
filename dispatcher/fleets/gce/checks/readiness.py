"""Refuses a run or a schedule whose VMs are sure to fail, before it has made anything."""

import contextlib
import shlex
from collections.abc import Iterator

from dispatcher.config import Experiment, LoadedExperiment
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Finding
from dispatcher.fleets.gce.accounts import accounts_of, buckets_of
from dispatcher.fleets.gce.checks import needs, roles
from dispatcher.fleets.gce.checks.account_checks import check_roles
from dispatcher.fleets.gce.preflight import project_of
from gcp import project
from gcp.compute import Compute
from gcp.errors import CloudError, Kind
from gcp.storage import Bucket


def check_ready(loaded: LoadedExperiment, *, here: bool = False) -> list[str]:
    """Return warnings. Whatever Google does not let us check is left for the run to find."""
    experiment, findings = loaded.experiment, list[Finding]()
    for check in (_apis(experiment), _bucket(experiment), _roles(experiment, here=here)):
        with contextlib.suppress(CloudError):
            findings.extend(check)
    command = needs.SET_UP.replace("FILE", shlex.join(loaded.arguments) or "FILE")
    remedy = f"  -> set up the project with `{command}`"
    if problems := [f"  {each.text}" for each in findings if each.level == "problem"]:
        opening = f"{project_of(experiment)} is not ready, so nothing was started:"
        raise DispatcherError("\n".join([opening, *problems, remedy]))
    if doubts := [each.text for each in findings if each.level == "warning"]:
        return [f"{doubts[0]}, so the VMs will fail unless the role is inherited\n{remedy}"]
    return []


def _apis(experiment: Experiment) -> Iterator[Finding]:
    # The other APIs are not needed by every run, or may be those of another project.
    secrets = experiment.redis_host is None or experiment.secrets
    for name in ("compute", "cloudscheduler", *(["secretmanager"] if secrets else [])):
        if not project.api_is_enabled(project_of(experiment), api := f"{name}.googleapis.com"):
            yield Finding("problem", f"{api} is not enabled")


def _bucket(experiment: Experiment) -> Iterator[Finding]:
    name = buckets_of(experiment)[0]
    try:
        Bucket(name).granted([*roles.BUCKET])
    except CloudError as error:
        if error.kind is Kind.NOT_FOUND:
            yield Finding("problem", f"gs://{name} does not exist")


def _roles(experiment: Experiment, *, here: bool) -> Iterator[Finding]:
    accounts = accounts_of(Compute(project_of(experiment)), experiment)
    # With --here, no VM runs as the dispatcher.
    wanted = (
        need
        for need in needs.role_needs(experiment, accounts)
        if not here or (need.account == accounts.workers and need.least_role in roles.WORKERS_LEAST)
    )
    yield from check_roles(experiment, wanted, only_vital=True)
