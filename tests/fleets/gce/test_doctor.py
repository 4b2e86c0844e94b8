import pytest

from tests.fleets.gce.world import BUCKET, PROJECT, experiment_file

READS = ("get", "list", "getIamPolicy", "testIamPermissions")


def test_a_ready_project_passes_and_is_not_changed(records, command, tmp_path):
    result = command("doctor", experiment_file(tmp_path))
    assert result.exit_code == 0, result.stdout
    assert "could not be checked" not in result.stdout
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
    [("quota_cpus", 8, "of 10 VMs"), ("report_quotas", False, "did not report")],
)
def test_a_small_or_unknown_quota_is_only_a_warning(
    records, command, tmp_path, setting, value, words
):
    setattr(records.settings, setting, value)
    result = command("doctor", experiment_file(tmp_path))
    assert result.exit_code == 0
    assert words in result.stdout
