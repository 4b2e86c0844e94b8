"""What `run` and `schedule add` check before they make anything."""

import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import DispatcherError
from dispatcher.fleets.gce.accounts import accounts_of, own_accounts
from dispatcher.fleets.gce.checks import roles
from dispatcher.fleets.gce.checks.readiness import check_ready
from gcp.compute import Compute
from gcp.emulator.access import default_service_account
from tests.fleets.gce.world import BUCKET, PROJECT, experiment_file
from tests.support.cli import dispatcher

DEFAULT = default_service_account(PROJECT)
EDITOR = {"roles/editor": {DEFAULT}}


@pytest.mark.parametrize("words", ["run", "schedule add"])
def test_a_default_account_with_no_roles_is_refused_before_anything_exists(
    records, tmp_path, words
):
    records.settings.project_roles = {}
    file = experiment_file(tmp_path, schedule="30 2 * * *")
    said = dispatcher(*words.split(), file, exit_status=3, timeout=60).stderr
    assert f"{DEFAULT} lacks roles/secretmanager.admin" in said
    assert f"`dispatcher doctor {file} --script | sh`" in said
    assert records.inventory() == []
    assert not [*records.bucket_folder(BUCKET).rglob("*")]
    reads = {"get", "list", "aggregatedList", "getIamPolicy", "testIamPermissions"}
    assert {call.method.rpartition(".")[2] for call in records.calls} <= reads


def outcome(records, tmp_path, settings, *, here=False, **keys):
    for name, value in settings.items():
        setattr(records.settings, name, value)
    try:
        warnings = check_ready(load_experiment(experiment_file(tmp_path, **keys)), here=here)
    except DispatcherError as error:
        return f"refused: {error}"
    return f"warned: {warnings}" if warnings else "ready"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"project_roles": EDITOR}, "lacks roles/secretmanager.admin"),
        ({"project_roles": {roles.SECRETS_ADMIN_ROLE: {DEFAULT}}}, f"lacks {roles.VM_ROLE}"),
        ({"project_roles": {role: {DEFAULT} for role in roles.CALLER}}, "reader on tools"),
        (
            {
                "project_roles": {"roles/owner": {"user:me@example.com"}},
                "parent": "organization",
                "organisation_roles": {"roles/billing.creator": {"domain:example.com"}},
            },
            "lacks",
        ),
        ({"missing_buckets": {BUCKET}}, f"gs://{BUCKET} does not exist"),
        ({"disabled_apis": {"cloudscheduler.googleapis.com"}}, "googleapis.com is not enabled"),
    ],
)
def test_a_sure_failure_is_refused(records, tmp_path, settings, words):
    said = outcome(records, tmp_path, settings)
    assert said.startswith("refused") and words in said


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"project_roles": EDITOR | {roles.SECRET_ROLE: {DEFAULT}}}, "ready"),
        ({"project_roles": {f"projects/{PROJECT}/roles/mine": {DEFAULT}}}, "ready"),
        ({"project_roles": {"roles/owner": {"group:robots@example.com"}}}, "ready"),
        ({"parent": "organization", "organisation_roles": {"roles/owner": {DEFAULT}}}, "ready"),
        ({"denied_permissions": {"resourcemanager.projects.getIamPolicy"}}, "ready"),
        ({"disabled_apis": {"cloudresourcemanager.googleapis.com"}}, "ready"),
        ({"parent": "folder"}, "warned"),
        (
            {
                "parent": "organization",
                "denied_permissions": {"resourcemanager.organizations.getIamPolicy"},
            },
            "warned",
        ),
    ],
)
def test_a_run_that_may_work_goes_on(records, tmp_path, settings, expected):
    assert outcome(records, tmp_path, {"project_roles": {}} | settings).startswith(expected)


def test_only_what_this_run_uses_is_required(records, tmp_path):
    of_a_worker = {"project_roles": {role: {DEFAULT} for role in roles.WORKERS_LEAST}}
    assert outcome(records, tmp_path, of_a_worker, here=True) == "ready"
    assert outcome(records, tmp_path, {"project_roles": {}}, here=True).startswith("refused")
    no_secrets = {"project_roles": EDITOR, "disabled_apis": {"secretmanager.googleapis.com"}}
    assert outcome(records, tmp_path, no_secrets, redis_host="10.0.0.2") == "ready"


def test_the_scripts_accounts_are_used_only_once_set_up_and_if_the_file_names_none(
    records, tmp_path
):
    def chosen(**keys):
        experiment = load_experiment(experiment_file(tmp_path, **keys)).experiment
        return accounts_of(Compute(PROJECT), experiment)

    own = own_accounts(PROJECT)
    assert chosen() == (DEFAULT, DEFAULT)
    records.settings.resource_roles = {roles.BUCKET_ROLE: {own.workers}}
    assert chosen() == (DEFAULT, DEFAULT)
    records.settings.resource_roles = {roles.BUCKET_ROLE: {*own}}
    assert chosen() == own
    assert chosen(service_account="default") == (DEFAULT, DEFAULT)
    assert chosen(dispatcher_service_account=own.dispatcher) == (DEFAULT, own.dispatcher)
