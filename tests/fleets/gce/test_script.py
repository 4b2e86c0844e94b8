"""`doctor --script`, run on a PATH that holds a stand-in for gcloud and nothing of Google's."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from dispatcher.config import load_experiment
from dispatcher.fleets.gce.accounts import own_accounts
from dispatcher.fleets.gce.checks.script import set_up_script
from tests.fleets.gce.world import BUCKET, PROJECT, calls, experiment_file
from tests.support.cli import dispatcher, results

AWKWARD = "a b'\"$(touch ran)`touch ran`;\\*"
DEFAULT = "123456-compute@developer.gserviceaccount.com"
NAMED = f"runner@{PROJECT}.iam.gserviceaccount.com"
CHANGES = {"enable", "create", "add-iam-policy-binding", "configure-docker"}


class Shell:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        stand_in = shlex.join(
            [sys.executable, "-IS", str(Path(__file__).with_name("gcloud_stand_in.py"))]
        )
        for name, text in {"gcloud": f'exec {stand_in} "$@"', "sleep": ":"}.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)
        (folder / "grep").symlink_to(shutil.which("grep"))
        self.state = {"apis": [], "made": [DEFAULT], "taken": [], "bindings": [], "lag": 0}

    def run(self, script, exit_status=0):
        """Pipes the script to sh, as the guide does, and gives the calls that change something."""
        file = self.folder / "state.json"
        file.write_text(json.dumps(self.state | {"calls": []}))
        env = {"PATH": self.folder, "DOCKER_CONFIG": self.folder, "STAND_IN_STATE": file}
        done = subprocess.run(
            ["/bin/sh"],
            input=script,
            env=env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == exit_status, done.stderr
        assert not (self.folder / "ran").exists()
        self.state = json.loads(file.read_text())
        return [call for call in self.state["calls"] if CHANGES.intersection(call)]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path / "shell")


def script_for(tmp_path, **keys):
    return set_up_script(load_experiment(experiment_file(tmp_path, **keys)).experiment)


def test_the_readmes_file_runs_in_an_empty_project_after_the_script(
    emulator, command, shell, tmp_path
):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    cloud_lines = re.search(r"^cloud_project:.*?(?=^```)", readme, re.M | re.S)[0]
    (file := tmp_path / "first.yaml").write_text(f"command: 'true'\ntrials: 1\n{cloud_lines}")
    script = command("doctor", file, "--script").stdout
    assert emulator.calls == [], "an empty project answers few questions, so none is asked"
    assert ["storage", "buckets", "create", "gs://my-bucket"] in [c[:4] for c in shell.run(script)]
    assert shell.run(script) == []

    own, settings = own_accounts("my-project"), emulator.settings
    settings.project_roles, of_workers = {}, {}
    for resource, role, member, condition in shell.state["bindings"]:
        held = settings.project_roles if resource == "my-project" else settings.resource_roles
        held.setdefault(role, set()).add(member)
        if member.endswith(own.workers):
            of_workers[role] = condition.partition("startsWith")[2]
    assert of_workers == {
        "roles/secretmanager.secretAccessor": "('projects/123456/secrets/md-')",
        "roles/artifactregistry.reader": "",
        "roles/storage.objectUser": "",
    }
    said = command("doctor", file).stdout
    assert f"ok       accounts: {own.workers} and {own.dispatcher} have" in said

    assert "warning" not in dispatcher("run", file).stderr
    assert [row["state"] for row in results("first")] == ["done"]
    (vm,), (template, *_) = (calls(emulator, f"{x}.insert") for x in ("instances", "Templates"))
    assert vm.body["serviceAccounts"][0]["email"] == own.dispatcher
    assert template.body["properties"]["serviceAccounts"][0]["email"] == own.workers
    later = emulator.calls[emulator.calls.index(vm) :]
    assert not [c for c in later if c.method.endswith("getIamPolicy")], "its VM may not read one"
    assert emulator.inventory() == []


def test_only_what_is_missing_is_made(shell, tmp_path):
    script = script_for(tmp_path, service_account=NAMED)
    shell.state["made"] += [f"gs://{BUCKET}", NAMED]
    shell.state["lag"] = 2  # Google has not noticed the account yet
    assert [call[:4] for call in shell.run(script) if "create" in call] == [
        ["artifacts", "repositories", "create", "tools"]
    ]
    shell.state["apis"].remove("cloudscheduler.googleapis.com")
    _, role, *_ = shell.state["bindings"].pop(2)
    enabling, granting = shell.run(script)
    assert enabling == ["services", "enable", "cloudscheduler.googleapis.com"]
    assert f"--role={role}" in granting


def test_the_default_account_gets_roles_only_if_the_file_names_it(shell, tmp_path):
    changes = shell.run(script_for(tmp_path, service_account="default"))
    assert {binding[2] for binding in shell.state["bindings"]} == {f"serviceAccount:{DEFAULT}"}
    (bucket,) = [call for call in changes if call[:3] == ["storage", "buckets", "create"]]
    assert "--soft-delete-duration=0" in bucket


def test_a_bucket_name_that_someone_else_has_ends_the_script(shell, tmp_path):
    shell.state["taken"].append(f"gs://{BUCKET}")
    shell.run(script_for(tmp_path), exit_status=1)
    assert shell.state["bindings"] == []


def test_text_stays_text(shell, tmp_path):
    keys = {"experiment_filestore": f"gs://{BUCKET}/{AWKWARD[:-1]}", "command": f"echo {AWKWARD}"}
    file = experiment_file(tmp_path, **keys).rename(tmp_path / f"{AWKWARD}\ntouch ran\n.yaml")
    printed = dispatcher("doctor", file, "--script").stdout
    assert printed == script_for(tmp_path) + "\n"

    # A file cannot have such names, but the script does not rely on that.
    experiment = replace(
        load_experiment(file).experiment,
        cloud_project=AWKWARD,
        experiment_filestore=f"gs://bucket {AWKWARD}/runs",
    )
    shell.state["made"].append("tools")  # it is in another project
    assert shell.run(set_up_script(experiment))
    assert {f"gs://bucket {AWKWARD}", *own_accounts(AWKWARD)} <= {*shell.state["made"]}
    assert shell.run(set_up_script(experiment)) == []


def test_a_local_file_gets_no_script(tmp_path):
    (file := tmp_path / "local.yaml").write_text("command: 'true'\n")
    done = dispatcher("doctor", file, "--script", exit_status=2)
    assert done.stdout == "" and "runs on this machine" in done.stderr


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"service_account": "default", "report_filestore": "gs://reports/a"},
        {"service_account": NAMED, "docker_registry": "registry.example.com/tools"},
    ],
)
def test_shellcheck_finds_nothing(tmp_path, keys):
    script = script_for(tmp_path, **keys)
    found = subprocess.run(
        ["shellcheck", "-"], input=script, capture_output=True, text=True, check=False
    )
    assert found.returncode == 0, found.stdout
