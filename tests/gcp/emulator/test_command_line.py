import contextlib
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from gcp.advice import SpotAdvice
from gcp.emulator.cli import main
from gcp.errors import CloudError
from tests.gcp.emulator.google_clients import ZONE, Google, container_config
from tests.support.waiting import wait_until


@contextlib.contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "gcp.emulator", "--exit-with-stdin", "--boot-s=0", *arguments]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        contextlib.closing(Google(server.stdout.readline().decode().strip())) as google,
    ):
        yield server, google


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def scratch(monkeypatch):
    """Short, so that the emulator makes its disks here."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL, None])
def test_however_the_emulator_ends_its_vms_do_too(tmp_path, scratch, ending):
    with serving("--data-dir", tmp_path) as (server, google):
        script = "(setsid sleep 600 &); echo ready; exec sleep 600"
        google.do(google.insert_vm(user_data=container_config(script)))
        console = tmp_path / "consoles/vm.log"
        wait_until(lambda: console.exists() and "ready" in console.read_text())
        tree = psutil.Process(server.pid).children(recursive=True)
        assert len(tree) == 3
        assert list(scratch.iterdir())
        if ending:
            server.send_signal(ending)
        else:
            server.stdin.close()
        assert server.wait() == (-ending if ending == signal.SIGKILL else 0)
        assert server.stdout.read() == b""
    wait_until(lambda: all(map(has_ended, tree)))
    assert ending == signal.SIGKILL or not list(scratch.iterdir())


def test_flags_reach_the_cloud_and_objects_outlive_it(tmp_path):
    with serving("--data-dir", tmp_path, "--stockout", ZONE) as (_, google):
        assert google.failure(google.insert_vm()) == (503, "ZONE_RESOURCE_POOL_EXHAUSTED")
        google.bucket().blob("kept").upload_from_string("text")
    with serving("--data-dir", tmp_path) as (_, google):
        assert google.bucket().blob("kept").download_as_text() == "text"


@pytest.mark.parametrize(
    "flag",
    [
        "--api-error-rate=20",
        "--page-size=0",
        "--stockout=us-central1",
        "--boot-s=nan",
        "--spot-price=n2-standard-4",
        "--spot-price=n2=1",
        "--spot-price=n2-standard-4=-1",
    ],
)
def test_a_bad_value_is_a_usage_error(capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        main([flag])
    assert flag.partition("=")[0] in capsys.readouterr().err


def test_the_flags_of_the_advice(monkeypatch):
    def price(google, machine):
        monkeypatch.setenv("DISPATCHER_GCP_ENDPOINT", google.endpoint)
        return SpotAdvice("lab-project").price("us-central1", machine, time.time())[1]

    with serving("--spot-price=n2-standard-4=1.5", "--spot-price=e2-medium=0.25") as (_, google):
        assert (price(google, "n2-standard-4"), price(google, "e2-medium")) == (1.5, 0.25)
    with serving("--no-advice") as (_, google), pytest.raises(CloudError, match="permission"):
        price(google, "n2-standard-4")


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [sys.executable, "-m", "gcp.emulator", f"--port={taken.getsockname()[1]}"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "--port" in result.stderr
    assert "Traceback" not in result.stderr
