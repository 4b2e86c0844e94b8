"""A schedule guards a private repository, with no client alive."""

import json

import pytest

from dispatcher.errors import UsageError
from dispatcher.run.serving import serve_on_vm
from dispatcher.store import registry
from gcp.compute import Compute
from tests.fleets.gce.test_schedules import VM, hourly_cron, outcomes, to_next_time
from tests.fleets.gce.world import FILESTORE, PROJECT, calls, experiment_file, kinds
from tests.support.git_server import TOKEN, GitServer
from tests.support.hook import Hook
from tests.support.repositories import Repo
from tests.support.traces import traces
from tests.support.waiting import wait_until

KEYS = {
    "matrix": {"revision": ["last-change", "main"]},
    "build": [{"per": ["revision"], "command": 'cp "$SOURCE/cost" "$BUILD"'}],
    "command": ["true"],
    "measure": ["cat", "$BUILD/cost"],
    "metrics": {"cost": "lower"},
    "trials": "auto",
    "gate": True,
    "min_trials": 8,
    "max_instances": 1,
    "secrets": ["GIT_TOKEN", "CHAT_WEBHOOK"],
    "notify": "$CHAT_WEBHOOK",
}


def test_nights_of_a_schedule(emulator, command, tmp_path, monkeypatch):
    repo = Repo(tmp_path / "project")
    tips = [repo.commit("Begin", cost='{"cost": 100}'), repo.commit("Tidy")]

    def night():
        before = len(calls(emulator, "instances.delete"))
        to_next_time(emulator, command)
        if not emulator.settings.run_processes:
            wait_until(lambda: [vm.status for vm in emulator.vms()] == ["RUNNING"])
            serve_on_vm.serve_schedule(f"{FILESTORE}/.schedules/nightly")
        wait_until(lambda: len(calls(emulator, "instances.delete")) > before, 150)
        wait_until(lambda: kinds(emulator) == ["jobs", "secrets"])

    with GitServer(tmp_path) as server, Hook() as hook:
        keys = KEYS | {"repository": server.url("project"), "schedule": hourly_cron()}
        file = experiment_file(tmp_path, "nightly", **keys)
        with monkeypatch.context() as shell:
            shell.setenv("CHAT_WEBHOOK", hook.url)
            shell.setenv("GIT_TOKEN", "not-the-token")
            with pytest.raises(UsageError, match="cannot read"):
                command("schedule", "add", file)
            shell.setenv("GIT_TOKEN", TOKEN)
            command("schedule", "add", file)

        night()
        tips.append(repo.commit("Slow down", cost='{"cost": 120}'))
        hook.answers = [503] * 3
        night()
        assert hook.texts == []
        repo.git("reset", "--hard", "HEAD^")  # a force-push, after which git has lost `last-change`
        tips.append(repo.commit("Slow down more tidily", cost='{"cost": 120.0}'))
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("gc", "--quiet", "--prune=now")
        night()
        [message] = hook.texts
        assert "Slow down" in message
        assert "To find the commit: dispatcher bisect " in message

        groups = len(calls(emulator, "instanceGroupManagers.insert"))
        emulator.settings.run_processes = False  # the rest needs no worker, so spare two starts
        monkeypatch.setattr(serve_on_vm, "_settle_in", lambda: (Compute(PROJECT), VM))
        night()  # nothing has moved
        server.token = "revoked"
        night()
        assert len(calls(emulator, "instanceGroupManagers.insert")) == groups
        assert "cannot read" in hook.texts[1]

    runs = json.loads(command("history", "nightly", "--json", "--project", PROJECT).stdout)["runs"]
    assert [run["state"] for run in runs] == [*["finished"] * 3, "skipped", "stopped"]
    assert [run["gate"] for run in runs[:3]] == ["pass", "fail", "pass"]
    assert [run["comparisons"][0]["ratio"] for run in runs[:3]] == [1, 1.2, 1]
    assert [run["revisions"] for run in runs[:3]] == [
        {"last-change": tips[old], "main": tips[new]} for old, new in ((0, 1), (0, 2), (2, 3))
    ]
    listed = outcomes(command)
    results = [each["result"] for each in listed]
    assert results == ["finished", "failed", "finished", "skipped", "failed"]
    assert listed[1]["verdict"].startswith("gate failed; cost: main is 1.20")
    assert listed[1]["verdict"] in command("schedule", "list").stdout

    command("report", runs[1]["name"], "-o", tmp_path / "report.html")
    command("history", "nightly", "-o", tmp_path / "history.html")
    for secret in (TOKEN, hook.path):
        assert traces(secret, tmp_path, registry.home(), emulator=emulator) == []
    command("rm", runs[1]["name"], "--yes")
    assert outcomes(command)[1] == listed[1] | {"detail": "removed", "filestore": None}
    command("schedule", "remove", "nightly")
    assert emulator.inventory() == []
    assert runs[1]["name"] in command("history", "nightly").stdout
