"""Whether a run's service accounts have their roles, by the policies that we can read."""

import contextlib
import functools
import shlex
from collections.abc import Iterable, Iterator

from dispatcher.config import Experiment
from dispatcher.fleets.backend import Finding
from dispatcher.fleets.gce.accounts import named_accounts
from dispatcher.fleets.gce.checks import roles
from dispatcher.fleets.gce.checks.needs import SET_UP, Need
from dispatcher.fleets.gce.preflight import project_of
from gcp import project
from gcp.discovery import Json
from gcp.errors import CloudError


def check_roles(
    experiment: Experiment, needs: Iterable[Need], *, only_vital: bool = False
) -> Iterator[Finding]:
    """A lack is a problem if a VM is sure to fail for it, and otherwise a warning.

    With `only_vital`, it warns only where a VM will fail unless the role is inherited.
    """
    name = project_of(experiment)
    on_project = project.policy(name)
    from_above = functools.cache(lambda: _inherited(name))
    for need in needs:
        account, role, on, least = need.account, need.role, need.on, need.least_role
        bindings = [] if on.is_elsewhere else on_project
        if roles.gives(bindings, account, role) or (only_vital and not least):
            continue
        try:
            bindings = [*bindings, *on.policy()]
        except CloudError as error:
            yield Finding("unknown", f"not checked: {role} on {on.name}: {error}")
            continue
        if roles.gives(bindings, account, role):
            continue
        remedy = _granting(need) if named_accounts(experiment) else SET_UP
        doubt = f"no policy that was read gives {account} {role} on {on.name}"
        if not least or on.is_elsewhere or roles.may_give(bindings, account, least):
            if not only_vital:
                yield Finding("warning", doubt, remedy)
        elif (above := from_above()) is not None and not roles.may_give(above, account, least):
            yield Finding("problem", f"{account} lacks {role} on {on.name}", remedy)
        elif not roles.gives(above or [], account, role):
            yield Finding("warning", doubt, remedy)


def _inherited(name: str) -> list[Json] | None:
    with contextlib.suppress(CloudError):
        return project.inherited_policy(name)
    return None


def _granting(need: Need) -> str:
    target = shlex.join([need.on.name, *need.on.flags])
    command = f"{need.on.group} add-iam-policy-binding {target}"
    return roles.grant(command, f"--member=serviceAccount:{need.account}", need.role)
