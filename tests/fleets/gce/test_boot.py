import os
import re
import shutil
import subprocess

import pytest
import yaml

from dispatcher.fleets.gce.machines import boot

IMAGE = "us-central1-docker.pkg.dev/p/tools/measure-worker:x"
AWKWARD = 'gs://b/it\'s "é" $HOME ${X} %H \\n ; `id`\nExecStart=/bin/false'
USER_DATA = {
    "worker": boot.worker_user_data(IMAGE, ["run", "--filestore", AWKWARD], start_s=600),
    "dispatcher": boot.dispatcher_user_data(
        IMAGE, ["host-run", AWKWARD], redis_port=6379, start_s=600
    ),
}


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("role", USER_DATA)
def test_cloud_init_accepts_the_user_data(role, tmp_path):
    (tmp_path / "user-data").write_text(USER_DATA[role])
    command = [tool("cloud-init"), "schema", "--config-file", tmp_path / "user-data"]
    check = subprocess.run(command, capture_output=True, text=True, check=False)
    assert check.returncode == 0, check.stdout + check.stderr
    assert "Valid" in check.stdout


@pytest.mark.parametrize("role", USER_DATA)
def test_systemd_accepts_the_units_and_reads_text_as_text(role, tmp_path):
    units = []
    for file in yaml.safe_load(USER_DATA[role])["write_files"]:
        units.append(tmp_path / os.path.basename(file["path"]))
        # It insists that programs exist, and this machine is not Container-Optimized OS.
        units[-1].write_text(re.sub("/usr/bin/docker[-a-z]*", "/bin/true", file["content"]))
    command = [tool("systemd-analyze"), "verify", "--man=no", *units]
    check = subprocess.run(command, capture_output=True, text=True, check=False)
    assert check.returncode == 0, check.stderr
    assert "measure-" not in check.stderr

    debug = os.environ | {"SYSTEMD_LOG_LEVEL": "debug"}
    dump = subprocess.run(command, env=debug, capture_output=True, text=True, check=True).stdout
    (line,) = [line for line in dump.splitlines() if "Command Line: /bin/true run" in line]
    # The dump quotes as a shell would. `$$` becomes `$` only when the command is started.
    assert line.endswith(
        '''"gs://b/it's \\"é\\" \\$\\$HOME \\$\\${X} %H \\\\n ; \\`id\\`\\nExecStart=/bin/false"'''
    )


def test_only_googles_registries_get_the_vms_credentials():
    assert "docker-credential-gcr" in USER_DATA["worker"]
    assert "docker-credential-gcr" not in boot.worker_user_data("ghcr.io/a/b:c", ["run"], start_s=1)


def test_console_lines_cannot_steer_a_terminal():
    console = f"boot\r\n\x1b[31mno such image\x1b[0m\x07\x1b]0;x\n\n{boot.WORKER_FAILED}\nlater"
    lines = boot.last_lines(console, until=boot.WORKER_FAILED, count=2)
    assert lines == f"no such image]0;x\n{boot.WORKER_FAILED}"
