"""The command under an unusual home, umask or limit, and with a closed stream."""

import os
import pwd
import resource
import stat
import subprocess

import pytest

from dispatcher.errors import DispatcherError
from dispatcher.fleets.local.processes import check_process_limit
from dispatcher.store import registry
from tests.support.cli import COMMAND


@pytest.fixture
def default_home(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPATCHER_HOME")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".local/state/dispatcher"


@pytest.mark.parametrize("exists", [False, True])
def test_the_default_state_folder_is_private(default_home, exists):
    if exists:
        default_home.mkdir(parents=True)
        default_home.chmod(0o755)
    subprocess.run([*COMMAND, "list"], umask=0o022, check=True)
    assert stat.S_IMODE(default_home.stat().st_mode) == 0o700


def test_a_state_folder_that_the_user_chose_keeps_its_mode():
    os.chmod(os.environ["DISPATCHER_HOME"], 0o750)
    assert stat.S_IMODE(registry.home().stat().st_mode) == 0o750


def test_a_user_with_no_home_is_told_what_to_set(default_home, monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(DispatcherError, match=r"(?s)no home folder.*set DISPATCHER_HOME"):
        registry.home()


def test_a_home_that_cannot_be_written_stops_a_run_with_a_remedy(lab):
    file = lab.write(command="true")
    refused = lab.run(env=os.environ | {"DISPATCHER_HOME": f"{file}/state"}, exit_status=3)
    assert f"cannot write in {file}/state" in refused.stderr and "DISPATCHER_HOME" in refused.stderr


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_closed_stream_is_named(closing):
    command = ["sh", "-c", f'"$@" {closing}', "sh", *COMMAND, "list"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "/dev/null" in done.stdout + done.stderr


def test_a_low_limit_on_processes_is_refused(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 54321)  # root has no limit, and this user no process
    monkeypatch.setattr(resource, "getrlimit", lambda _: (60, 60))
    check_process_limit(slots=1)
    with pytest.raises(DispatcherError, match=r"`ulimit -u` allows 60 .* needs 70"):
        check_process_limit(slots=2)
