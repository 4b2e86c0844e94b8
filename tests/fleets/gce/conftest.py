import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from dispatcher.cli.app import app
from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.gce.workers import fleet, group
from dispatcher.run.serving.serve import serve
from tests.fleets.gce import world
from tests.support.cli import COMMAND
from tests.support.emulator import emulator  # noqa: F401


@pytest.fixture
def records(emulator, monkeypatch):  # noqa: F811
    """An emulator whose VMs run nothing, with fleets that list it often."""
    emulator.settings.run_processes = False
    emulator.settings.operation_s = 0
    for module in (fleet, group):
        monkeypatch.setattr(module, "LISTING_PERIOD_S", 0.1)
    return emulator


@pytest.fixture
def open_fleet(emulator, tmp_path):  # noqa: F811
    fleets = []

    def opened(name="exp", **keys):
        fleets.append(world.open_site(tmp_path, name, **keys).fleet)
        return fleets[-1]

    yield opened
    for each in fleets:
        each.close()


@pytest.fixture
def start(emulator, tmp_path):  # noqa: F811
    """Starts the real command line. Each process's output is in its `log`."""
    started = []

    def starter(*arguments, **options):
        log = tmp_path / f"client-{len(started)}.log"
        with log.open("w") as file:
            command = [*COMMAND, *map(str, arguments)]
            started.append(subprocess.Popen(command, stdout=file, stderr=file, **options))
        started[-1].log = log
        return started[-1]

    yield starter
    for process in started:
        process.kill()
        process.wait()
        print(f"--- {process.args[3:]} ---\n{process.log.read_text()}")


@pytest.fixture
def command():
    """Runs a cloud command in this process, which has already paid for Google's clients."""
    return lambda *words: CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)


@pytest.fixture
def gate(tmp_path):
    return world.Gate(tmp_path)


@pytest.fixture
def run_here(emulator, tmp_path):  # noqa: F811
    """Runs the loop in a thread of this process, and gives the future of its last status."""
    stop = threading.Event()

    def run(**keys):
        manifest, _ = world.prepared(tmp_path, **keys)
        return pool.submit(serve, manifest, backend_for(manifest.experiment, here=True), stop=stop)

    with ThreadPoolExecutor(1) as pool:
        yield run
        stop.set()
