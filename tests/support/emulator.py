"""A running emulator that every Google call of the test, and of its subprocesses, goes to."""

import pytest

from gcp.emulator.server import Emulator
from gcp.emulator.settings import EmulatorSettings


@pytest.fixture
def emulator(tmp_path_factory, monkeypatch, caplog):
    # Tests rewrite objects faster than a bucket allows. Those of the limit turn it on again.
    settings = EmulatorSettings(boot_s=0, operation_s=0.01, object_write_interval_s=0)
    with Emulator(settings, tmp_path_factory.mktemp("cloud")) as running:
        monkeypatch.setenv("DISPATCHER_GCP_ENDPOINT", running.endpoint)
        yield running
    # pytest shows this only for a test that failed.
    for log in sorted(running.data_dir.glob("consoles/*.log")):
        print(f"--- console of {log.stem} ---\n{running.console(log.stem)[-6000:]}")
    crashes = [r for r in caplog.get_records("call") if r.name.startswith("gcp.emulator")]
    assert not crashes, "the emulator itself failed; see the captured log"
