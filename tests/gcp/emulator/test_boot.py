"""VMs as process trees, started from their user data."""

import json
import re

import psutil
import pytest

from gcp.emulator.guest.unit_file import UnitFile
from tests.gcp.emulator.google_clients import (
    HERE,
    IMAGE,
    PROJECT,
    SPOT,
    ZONE,
    cloud_config,
    container_config,
)
from tests.support.waiting import wait_until

VM = {**HERE, "instance": "vm"}
# One child leaves the session, and another leaves its parent too.
SPRAWL = "setsid sleep 600 &\n(setsid sleep 600 &)\necho ready\nexec sleep 600"


def boot(google, user_data, **changes):
    google.do(google.insert_vm(user_data=user_data, **changes))


def printed(emulator, text, times=1):
    wait_until(lambda: emulator.console("vm").count(text) >= times, what=repr(text))


def powered_off(google):
    wait_until(lambda: google.vm()["status"] == "TERMINATED")


def processes(emulator):
    return [psutil.Process(pid) for pid in emulator.vms()[0].pids]


def test_a_container_has_its_own_address_metadata_and_disk(emulator, google, monkeypatch):
    monkeypatch.setenv("OF_THE_HOST", "1")
    script = """
import json, os, socket, requests
from gcp import metadata
address = metadata.internal_address()
socket.create_server((address, 6379)).close()
root = f"http://{os.environ['GCE_METADATA_HOST']}/computeMetadata/v1/"
with open(os.environ["OUT"], "w") as file:
    json.dump({
        "address": address,
        "project": metadata.project_id(),
        "zone": metadata.instance_zone(),
        "no header": requests.get(root).status_code,
        "folder": requests.get(root, headers={"Metadata-Flavor": "Google"}).status_code,
        "env": dict(os.environ),
    }, file)
"""
    flags = "--env OUT=/data/out --env NAME=vm --env GCE_METADATA_HOST=127.0.0.1:1"
    boot(google, container_config(script, "python", "SuccessAction=poweroff", flags=flags))
    printed(emulator, "Main process exited")
    (vm,) = emulator.vms()
    seen = json.loads((vm.disk / "var/data/out").read_text())
    env = seen.pop("env")
    assert seen == {
        "zone": ZONE,
        "address": google.vm()["networkInterfaces"][0]["networkIP"],
        "project": PROJECT,
        "folder": 501,
        "no header": 403,
    }
    assert (env["NAME"], env["DISPATCHER_GCP_ENDPOINT"]) == ("vm", emulator.endpoint)
    assert "OF_THE_HOST" not in env
    for name in ("HOME", "TMPDIR", "XDG_STATE_HOME", "MEASURE_WORKER_LOCK_DIR"):
        assert env[name].startswith(f"{vm.disk}/")
        assert len(env[name]) < 80
    powered_off(google)
    google.do(google.instances.delete(**VM))
    assert not vm.disk.exists()


@pytest.mark.parametrize("end", ["delete", "preempt", "vanish", "ghost"])
def test_no_process_outlives_its_vm(emulator, google, end):
    boot(google, container_config(SPRAWL), scheduling=SPOT)
    printed(emulator, "ready")
    tree = processes(emulator)
    assert len(tree) == 4
    if end == "delete":
        google.do(google.instances.delete(**VM))
    else:
        getattr(emulator, end)("vm")
        printed(emulator, "Power down")
    assert not any(process.is_running() for process in tree)


def test_a_preemption_raises_the_flag_then_signals_then_kills(emulator, google):
    script = """
import os, signal, time, urllib.request
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
def ask(query):
    url = f"http://{os.environ['GCE_METADATA_HOST']}/computeMetadata/v1/instance/preempted{query}"
    request = urllib.request.Request(url, headers={"Metadata-Flavor": "Google"})
    return urllib.request.urlopen(request)
first = ask("")
print("flag", first.read().decode(), flush=True)
print("flag", ask(f"?wait_for_change=true&last_etag={first.headers['ETag']}").read().decode())
print(signal.sigwait([signal.SIGTERM]).name, flush=True)
time.sleep(600)
"""
    emulator.settings.preempt_grace_s = 60
    stop = "ExecStop=/usr/bin/docker stop -t 60 app"
    boot(google, container_config(script, "python", service=stop), scheduling=SPOT)
    printed(emulator, "flag FALSE")
    emulator.preempt("vm")
    printed(emulator, "flag TRUE\nSIGTERM")
    assert google.vm()["status"] == "STOPPING"


def test_a_preempted_vm_with_a_notice_period_runs_on_with_its_flag_up(emulator, google):
    emulator.settings.preempt_grace_s = 600
    scheduling = SPOT | {"preemptionNoticeDuration": {"seconds": "120"}}
    boot(google, container_config('echo "at $GCE_METADATA_HOST"; sleep 600'), scheduling=scheduling)
    found = wait_until(lambda: re.search(r"^at (\S+)$", emulator.console("vm"), re.MULTILINE))
    emulator.preempt("vm")
    url = f"http://{found[1]}/computeMetadata/v1/instance/preempted"
    assert google.http.request(url, headers={"Metadata-Flavor": "Google"})[1] == b"TRUE"
    assert google.vm()["status"] == "RUNNING"


@pytest.mark.parametrize("notice", [True, False])
def test_a_vm_that_ignores_its_preemption_loses_power(emulator, google, notice):
    emulator.settings.preempt_grace_s = 0.1
    boot(google, container_config("trap '' TERM; echo ready; exec sleep 600"), scheduling=SPOT)
    printed(emulator, "ready")
    emulator.preempt("vm", notice=notice)
    powered_off(google)
    assert ("Shutting down" in emulator.console("vm")) == notice


def test_a_reset_keeps_the_disk_and_boots_again(emulator, google):
    script = 'echo boot >> boots; echo "ready $(wc -l < boots)"; exec sleep 600'
    boot(google, container_config(script))
    printed(emulator, "ready 1")
    before = processes(emulator)
    emulator.reset("vm")
    assert google.vm()["status"] == "RUNNING"
    printed(emulator, "ready 2")
    assert not any(process.is_running() for process in before)
    tail = google.instances.getSerialPortOutput(**VM, start=-200).execute()
    assert "ready 2" in tail["contents"]
    assert int(tail["next"]) - int(tail["start"]) == 200


def test_a_frozen_vm_goes_on_when_it_is_thawed(emulator, google):
    boot(google, container_config(SPRAWL))
    printed(emulator, "ready")
    tree = processes(emulator)[1:]
    emulator.freeze("vm")
    wait_until(lambda: {process.status() for process in tree} == {"stopped"})
    emulator.thaw("vm")
    wait_until(lambda: {process.status() for process in tree} == {"sleeping"})


@pytest.mark.parametrize(
    ("status", "unit", "service", "runs"),
    [
        (1, "StartLimitBurst=3\nStartLimitAction=poweroff", "", 3),
        (0, "SuccessAction=poweroff", "", 1),
        (1, "FailureAction=poweroff", "", 1),
        (1, "StartLimitBurst=2\nFailureAction=poweroff", "RestartMode=direct", 2),
        (2, "FailureAction=poweroff", "RestartMode=direct\nRestartPreventExitStatus=2", 1),
        (1, "", "ExecStopPost=-/bin/false\nExecStopPost=/usr/bin/systemctl poweroff", 1),
        (1, "OnFailure=off.service", "Restart=no", 1),
        (0, "FailureAction=poweroff", "TimeoutStartSec=50ms\nExecStartPre=/bin/sleep 600", 0),
    ],
)
def test_restarts_and_powering_off(emulator, google, status, unit, service, runs):
    off = "[Unit]\nSuccessAction=poweroff\n[Service]\nType=oneshot\nExecStart=/bin/true"
    config = container_config(
        f"echo attempt; exit {status}",
        unit=f"StartLimitIntervalSec=10min\n{unit}",
        service=f"Restart=on-failure\nRestartSec=0\n{service}",
        files={"/etc/systemd/system/off.service": off},
    )
    boot(google, config)
    powered_off(google)
    assert emulator.console("vm").count("attempt") == runs


@pytest.mark.parametrize(
    ("settings", "changes", "said"),
    [
        ({"missing_images": {"worker:1"}}, {}, "manifest unknown"),
        ({"private_google_access": False}, {}, "Private Google Access"),
        ({}, {"serviceAccounts": []}, "no service account"),
    ],
)
def test_an_image_that_cannot_be_pulled(emulator, google, settings, changes, said):
    for name, value in settings.items():
        setattr(emulator.settings, name, value)
    boot(google, container_config("echo ran"), **changes)
    printed(emulator, "status=125")
    assert said in google.instances.getSerialPortOutput(**VM).execute()["contents"]


def test_workers_can_be_made_to_fail_at_boot(emulator, google):
    emulator.settings.fail_boot = True
    google.make_template(user_data=container_config("true"))
    google.do(google.insert_group())
    google.do(google.create_members("vm"))
    printed(emulator, "status=1")


@pytest.mark.parametrize(
    ("user_data", "said"),
    [
        ("#!/bin/sh\ntrue", "#cloud-config"),
        ("#cloud-config\npackages: [redis]", "packages"),
        ("#cloud-config\nruncmd: [[sleep, 1]]", "list of text"),
        (cloud_config({"/opt/file": ""}), "Read-only"),
        (cloud_config({"/etc/../../../file": ""}), "Read-only"),
        (cloud_config(runcmd=["echo a > b"]), "no shell"),
        (cloud_config(runcmd=[["sh", "-c", "true"]]), "does not know the command"),
        (cloud_config(runcmd=["systemctl start nothing"]), "not found"),
        (cloud_config(runcmd=[f"docker run --detach {IMAGE} true"]), "--detach"),
        (container_config("", service="Nice=5"), "Nice=5"),
        (container_config("", service="SuccessAction=poweroff"), "in [Service]"),
        (container_config("", flags="--env A=%z"), "specifier"),
        (container_config("", flags="--env A=${HOME}"), "variable"),
    ],
    ids=lambda value: value[-16:],
)
def test_anything_unknown_fails_the_boot_on_the_console(emulator, google, user_data, said):
    boot(google, user_data)
    printed(emulator, "BOOT FAILED")
    assert said in google.instances.getSerialPortOutput(**VM).execute()["contents"]


def test_a_private_image_needs_a_credential_helper_in_a_writable_home(emulator, google):
    commands = ["docker-credential-gcr configure-docker", f"docker pull {IMAGE}"]
    boot(google, cloud_config(runcmd=commands))
    printed(emulator, "cloud-init: finished")
    assert "Read-only file system" in emulator.console("vm")
    assert "no credential helper" in emulator.console("vm")


def test_a_units_output_stays_off_the_serial_port_by_default(emulator, google):
    boot(google, container_config("echo quietly", service="StandardOutput=journal"))
    printed(emulator, "quietly")
    assert "quietly" not in google.instances.getSerialPortOutput(**VM).execute()["contents"]


def test_command_lines_are_read_as_systemd_reads_them():
    text = r"""[Service]
Environment="TWO=a b" ONE=1
ExecStart=/bin/echo "x \"y\"" 'p q' 100%% $$HOME "\x3b" ""
"""
    unit = UnitFile("app.service", text)
    (command,) = unit.commands["ExecStart"]
    assert unit.environment == {"TWO": "a b", "ONE": "1"}
    assert command.words == ["/bin/echo", 'x "y"', "p q", "100%", "$HOME", ";", ""]
