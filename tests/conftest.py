import gc
import os
import runpy
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.hosts import Hosts, why_no_hosts

GUARD_FOLDER = Path(__file__).parent / "support" / "guard"


def pytest_configure(config):
    """Runs before any test module is imported, since google-auth reads these at import."""
    # Bound but never listening: whatever looks for a metadata server is refused on loopback.
    nobody = socket.socket()
    nobody.bind(("127.0.0.1", 0))
    scratch = tempfile.TemporaryDirectory(prefix="guard-")
    # Trials that run as another user inherit PYTHONPATH, and may be unable to read this checkout.
    guard = tempfile.TemporaryDirectory(prefix="guard-")
    os.chmod(guard.name, 0o755)
    os.chmod(shutil.copy(GUARD_FOLDER / "sitecustomize.py", guard.name), 0o644)
    config.add_cleanup(guard.cleanup)
    config.add_cleanup(nobody.close)
    config.add_cleanup(scratch.cleanup)
    # This comes first on PATH, so that no test can run the real gcloud.
    gcloud = Path(guard.name, "gcloud")
    gcloud.write_text('#!/bin/sh\necho "gcloud $*" >> "$LOOPBACK_GUARD_LOG"\nexit 1\n')
    gcloud.chmod(0o755)
    address = "{}:{}".format(*nobody.getsockname())
    os.environ.pop("GOOGLE_APPLICATION_CREDENTIALS", None)
    # `git bisect run` and hooks set these, which would lead the tests' git to this repository.
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"):
        os.environ.pop(name, None)
    os.environ.update(
        NO_GCE_CHECK="true",
        GCE_METADATA_HOST=address,
        GCE_METADATA_IP=address,
        DISPATCHER_GCP_ENDPOINT=f"http://{address}",
        CLOUDSDK_CONFIG=scratch.name,
        LOOPBACK_GUARD_LOG=os.path.join(scratch.name, "refused"),
        PYTHONPATH=guard.name,
        PATH=os.pathsep.join([guard.name, os.path.dirname(sys.executable), os.environ["PATH"]]),
    )
    # A shell's background job ignores Ctrl-C, and so would every process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runpy.run_path(str(GUARD_FOLDER / "sitecustomize.py"))


def pytest_collection_finish():
    """Or each full collection would go through all that the tests have imported."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def only_loopback():
    yield
    log = Path(os.environ["LOOPBACK_GUARD_LOG"])
    if log.exists():
        refused = log.read_text()
        log.unlink()
        pytest.fail(f"a socket or a command was aimed beyond loopback:\n{refused}")


@pytest.fixture(autouse=True)
def own_machine(tmp_path_factory, monkeypatch):
    """Each test has its own experiments and core locks, so tests can run side by side."""
    monkeypatch.setenv("DISPATCHER_HOME", str(tmp_path_factory.mktemp("home")))
    with tempfile.TemporaryDirectory(prefix="mw-") as locks:
        monkeypatch.setenv("MEASURE_WORKER_LOCK_DIR", locks)
        yield


@pytest.fixture
def ssh_hosts(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(reason)
    with Hosts(tmp_path_factory.mktemp("ssh")) as hosts:
        yield hosts
