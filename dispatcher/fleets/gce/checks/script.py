"""Writes the shell script that sets up a project for an experiment.

Writing it asks Google nothing, since an empty project answers few questions. The script itself
looks for each thing before it makes it.
"""

import shlex
from collections.abc import Iterator

from dispatcher.config import Experiment
from dispatcher.fleets.gce import accounts
from dispatcher.fleets.gce.checks import needs, roles
from dispatcher.fleets.gce.ownership import NAME_PREFIX
from dispatcher.fleets.gce.preflight import project_of
from dispatcher.planning.pools import region_of
from gcp.project import is_in_artifact_registry

# With these, the script can make accounts and grant roles, and `run` can check them.
_APIS_FOR_SET_UP = ("iam.googleapis.com", "cloudresourcemanager.googleapis.com")
_FUNCTIONS = {
    "projects": "projects",
    "storage buckets": "buckets",
    "artifacts repositories": "repositories",
    "iam service-accounts": "accounts",
}

_OPENING = r"""#!/bin/sh
# Sets up a Google Cloud project for measure-dispatcher. Run it as an owner of the project.
# It makes only what is missing and removes nothing, so it is safe to run again.
set -eu

projects() { gcloud projects "$@"; }
buckets() { gcloud storage buckets "$@"; }
repositories() { gcloud artifacts repositories "$@"; }
accounts() { gcloud iam service-accounts "$@"; }

# Google may need a minute to notice a new API or account.
patiently() {
    for pause in 5 10 15 30 30; do
        "$@" >/dev/null && return
        echo "Trying again in $pause s." >&2
        sleep "$pause"
    done
    "$@" >/dev/null
}

enable_apis() {
    enabled=$(gcloud services list --enabled --format='value(config.name)')
    for api in "$@"; do
        printf '%s\n' "$enabled" | grep -qxF "$api" || gcloud services enable "$api"
    done
}

make_account() {
    accounts describe "$1" >/dev/null 2>&1 || accounts create "${1%@*}"
}

make_repository() {
    repositories describe "$@" >/dev/null 2>&1 ||
        repositories create "$@" --repository-format=docker
}

# A run replaces its checkpoints often, and soft delete would bill each one for a week.
make_bucket() {
    buckets describe "$1" >/dev/null 2>&1 ||
        buckets create "$@" --uniform-bucket-level-access --soft-delete-duration=0
}

let_docker_push() {
    grep -qsF "\"$1\"" "${DOCKER_CONFIG:-$HOME/.docker}/config.json" ||
        gcloud auth configure-docker "$1"
}

# grant ROLE ACCOUNT CONDITION KIND RESOURCE...
grant() {
    role=$1 member=serviceAccount:$2 condition=$3 kind=$4 title=
    shift 4
    [ "$condition" = None ] || title=dispatcher
    "$kind" get-iam-policy "$@" --flatten='bindings[].members' \
        --format='value(bindings.role,bindings.members,bindings.condition.title)' 2>/dev/null |
        grep -xF "$(printf '%s\t%s\t%s' "$role" "$member" "$title")" >/dev/null && return
    printf 'Granting %s on %s to %s\n' "$role" "$1" "${member#*:}" >&2
    patiently "$kind" add-iam-policy-binding "$@" --member="$member" --role="$role" \
        --condition="$condition"
}

main() {
"""
_CLOSING = """
    echo 'The project is set up. Next, build the images with "dispatcher image".' >&2
}

# Nothing may read standard input, which is this script if it comes through a pipe.
main </dev/null"""


def set_up_script(experiment: Experiment) -> str:
    return _OPENING + "\n".join(f"    {step}" for step in _steps(experiment)) + _CLOSING


def _steps(experiment: Experiment) -> Iterator[str]:
    project, region = project_of(experiment), region_of(experiment.cloud_compute_zone[0])
    chosen = accounts.named_accounts(experiment) or accounts.own_accounts(project)
    wanted = [*needs.role_needs(experiment, chosen)]
    yield f"export CLOUDSDK_CORE_PROJECT={shlex.quote(project)} CLOUDSDK_CORE_DISABLE_PROMPTS=1"
    yield shlex.join(["enable_apis", *needs.apis_of(experiment), *_APIS_FOR_SET_UP])
    if accounts.DEFAULT in chosen or chosen.workers != chosen.dispatcher:
        yield f"number=$(projects describe {shlex.quote(project)} --format='value(projectNumber)')"
    for bucket in accounts.buckets_of(experiment):
        yield shlex.join(["make_bucket", f"gs://{bucket}", f"--location={region}"])
    for repository in needs.repositories_of(experiment):
        if not repository.is_elsewhere:
            yield shlex.join(["patiently", "make_repository", repository.name, *repository.flags])
    images = filter(is_in_artifact_registry, needs.images_of(experiment))
    for registry in dict.fromkeys(image.partition("/")[0] for image in images):
        yield shlex.join(["let_docker_push", registry])
    for account in dict.fromkeys(chosen):
        if account.endswith(f"@{accounts.account_domain(project)}"):
            yield shlex.join(["patiently", "make_account", account])
    # With this role, a run can ask for current prices. It runs without it too.
    yield _grant(
        needs.Need(chosen.dispatcher, roles.ADVICE_ROLE, needs.Resource("projects", project))
    )
    yield from map(_grant, wanted)


def _grant(need: needs.Need) -> str:
    condition = "None"
    if need.role == roles.SECRET_ROLE:
        # Trials can use the workers' account, so it reads only the secrets that runs make.
        expression = f"resource.name.startsWith('projects/$number/secrets/{NAME_PREFIX}')"
        condition = f'"title=dispatcher,expression={expression}"'
    is_account = need.on.group == "iam service-accounts"
    name = _account(need.on.name) if is_account else shlex.quote(need.on.name)
    target = " ".join([_FUNCTIONS[need.on.group], name, *map(shlex.quote, need.on.flags)])
    return f"grant {need.role} {_account(need.account)} {condition} {target}"


def _account(account: str) -> str:
    if account == accounts.DEFAULT:
        return '"$number-compute@developer.gserviceaccount.com"'
    return shlex.quote(account)
