import pytest

from dispatcher.fleets.gce.checks import roles
from tests.fleets.gce.world import BUCKET, PROJECT, experiment_file

READS = ("get", "list", "getIamPolicy", "testIamPermissions")


def test_a_ready_project_passes_and_is_not_changed(records, command, tmp_path):
    result = command("doctor", experiment_file(tmp_path))
    assert result.exit_code == 0, result.stdout
    assert "could not be checked" not in result.stdout
    assert "unknown  network: not checked: whether firewall" in result.stdout
    for check in (
        "credentials",
        "APIs",
        "permissions",
        "bucket",
        "image",
        "network",
        "machine type",
        "quota",
    ):
        assert f"ok       {check}:" in result.stdout
    assert {call.method.rpartition(".")[2] for call in records.calls} <= {*READS}


@pytest.mark.parametrize(
    ("setting", "value", "keys", "remedy"),
    [
        ("missing_projects", {PROJECT}, {}, "gcloud projects list"),
        ("disabled_apis", {"compute.googleapis.com"}, {}, "services enable compute.googleapis.com"),
        ("denied_permissions", {"cloudscheduler.jobs.create"}, {}, "=roles/cloudscheduler.admin"),
        ("denied_permissions", {"storage.objects.create"}, {}, "=roles/storage.objectUser"),
        ("missing_buckets", {BUCKET}, {}, f"buckets create gs://{BUCKET}"),
        ("missing_images", {"measure-dispatcher"}, {}, "dispatcher image /"),
        ("missing_networks", {"default"}, {}, "networks create default"),
        ("private_google_access", False, {"external_ip": False}, "--enable-private-ip-google"),
        ("quota_cpus", None, {"runner_machine_type": "n2d-standard-3"}, "machine-types list"),
        ("quota_cpus", 1, {}, "iam-admin/quotas"),
    ],
)
def test_each_problem_comes_with_its_mend(records, command, tmp_path, setting, value, keys, remedy):
    setattr(records.settings, setting, value)
    result = command("doctor", experiment_file(tmp_path, **keys))
    assert result.exit_code == 1, result.stdout
    lines = result.stdout.splitlines()
    (found,) = [number for number, line in enumerate(lines) if line.startswith("problem")]
    assert remedy in lines[found + 1]


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("quota_cpus", 8, "of 10 VMs"),
        ("reported_quotas", {"CPUS_ALL_REGIONS": 12}, "leaves room for 5 of"),
        ("reported_quotas", {"SSD_TOTAL_GB": 250}, "leaves room for 7 of"),
        ("report_quotas", False, "did not report"),
    ],
)
def test_a_small_or_unknown_quota_is_only_a_warning(
    records, command, tmp_path, setting, value, words
):
    setattr(records.settings, setting, value)
    result = command("doctor", experiment_file(tmp_path))
    assert result.exit_code == 0
    assert words in result.stdout


@pytest.mark.parametrize("machine", ["c3d-standard-4", "c4-standard-2", "c4a-standard-2"])
def test_a_quota_that_google_does_not_report_is_never_ok(records, command, tmp_path, machine):
    said = command("doctor", experiment_file(tmp_path, runner_machine_type=machine)).stdout
    assert f"unknown  quota: us-central1 does not report the vCPU quota of {machine}" in said
    assert "ok       quota" not in said


@pytest.mark.parametrize(
    "keys",
    [
        {"runner_machine_type": "c4-standard-2"},
        {"runner_machine_type": "c3-standard-4", "runner_disk_type": "hyperdisk-balanced"},
    ],
)
def test_hyperdisks_count_against_their_own_quota(records, command, tmp_path, keys):
    records.settings.reported_quotas = {"HDB_TOTAL_GB": 100}
    said = command("doctor", experiment_file(tmp_path, **keys)).stdout
    assert "HDB_TOTAL_GB for us-central1 leaves room for 3 of" in said


def test_a_bucket_that_bills_for_deleted_objects_is_a_warning(records, command, tmp_path):
    file = experiment_file(tmp_path)
    assert "deleted objects" not in command("doctor", file).stdout
    records.settings.soft_delete_s = 7 * 86400
    result = command("doctor", file)
    assert result.exit_code == 0
    assert f"warning  bucket: gs://{BUCKET} keeps deleted objects for 7 days" in result.stdout
    assert f"buckets update gs://{BUCKET} --clear-soft-delete" in result.stdout


def test_the_accounts_roles_are_read_on_each_resource_or_called_unchecked(
    records, command, tmp_path
):
    worker, dispatcher = (f"{name}@{PROJECT}.iam.gserviceaccount.com" for name in "wd")
    file = experiment_file(tmp_path, service_account=worker, dispatcher_service_account=dispatcher)
    settings = records.settings
    settings.project_roles = {role: {dispatcher} for role in roles.CALLER}
    settings.project_roles["roles/secretmanager.secretAccessor"] = {worker}
    said = command("doctor", file).stdout
    assert said.count("--condition=None") == 6, said
    assert (said.count("problem  accounts:"), said.count("warning  accounts:")) == (2, 4)
    assert "ok       accounts:" not in said

    on_resources = (roles.BUCKET_ROLE, roles.PULL_ROLE, roles.ACT_AS_ROLE)
    settings.resource_roles = {role: {worker, dispatcher} for role in on_resources}
    assert "ok       accounts:" in command("doctor", file).stdout

    settings.denied_permissions.add("storage.buckets.getIamPolicy")
    said = command("doctor", file).stdout
    assert "unknown  accounts: not checked: roles/storage.objectUser" in said
    assert "ok       accounts:" not in said
