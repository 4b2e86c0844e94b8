"""The wheel, installed as pipx would: outside the checkout, and with its scripts not on PATH."""

import json
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import psutil
import pytest

from dispatcher.run.serving.redis_server import require_server
from tests.support import cli
from tests.support.cloud_lab import CLOUD
from tests.support.lab import HOLD, MARK, ONE_CPU, is_gone
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    venv.create(folder / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "env" / "bin" / "python"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", wheel], check=True)
    # The dependencies are borrowed, to need no network. The checkout is not among them.
    (packages,) = folder.glob("env/lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(str(Path(psutil.__file__).parents[1]))
    return folder


def test_the_wheel_is_typed_and_init_runs_locally_and_emulated(installed, tmp_path):
    (wheel,) = installed.glob("*.whl")
    assert {"dispatcher/py.typed", "dispatcher/_shipped/docker/Dockerfile"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    # Of this environment's programs, only Redis may be found.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "redis-server").symlink_to(require_server())
    environment = {**os.environ, "PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin"}

    def dispatcher(*arguments, folder, exit_status=0):
        (tmp_path / folder).mkdir(exist_ok=True)
        done = subprocess.run(
            [installed / "env" / "bin" / "dispatcher", *arguments],
            cwd=tmp_path / folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == exit_status, done.stderr
        return done.stdout

    dispatcher("init", folder="with spaces é")
    dispatcher("init", folder="with spaces é", exit_status=2)
    for flags in ([], ["--emulate"]):
        dispatcher("run", "experiment.yaml", "--set", "trials=1", *flags, folder="with spaces é")
        rows = map(json.loads, dispatcher("results", "compressors", folder=".").splitlines())
        assert [(row["state"], row["emulated"]) for row in rows] == [("done", bool(flags))] * 6

    listing = dispatcher("init", "--list", folder=".")
    examples = [path.parent.name for path in ROOT.glob("experiment_configs/*/experiment.yaml")]
    assert [name for name in examples if name not in listing] == []
    dispatcher("init", "nested", folder="nested")
    dispatcher("run", "experiment.yaml", "--set", "trials=1", folder="nested")


@pytest.fixture
def without_redis(installed, tmp_path_factory, monkeypatch):
    """The tests' commands become the installed ones, with every system program but Redis."""
    programs = tmp_path_factory.mktemp("bin")
    found = {path.name: path for folder in ("/bin", "/usr/bin") for path in Path(folder).iterdir()}
    for name in found.keys() - {"redis-server", "valkey-server"}:
        (programs / name).symlink_to(found[name])
    monkeypatch.setenv("PATH", str(programs))
    for module in ("cli", "lab"):
        monkeypatch.setattr(f"tests.support.{module}.COMMAND", [installed / "env/bin/dispatcher"])


def test_compare_and_the_demo_run_without_redis(without_redis, lab):
    compared = cli.dispatcher("compare", "true", "sleep 0.05", "--json")
    assert json.loads(compared.stdout)["comparisons"][0]["verdict"] == "worse"
    cli.dispatcher("run", ROOT / "experiment_configs/compressors/experiment.yaml")
    assert cli.status("compressors")["state"] == "finished"


def test_the_stand_in_dies_with_its_dispatcher_and_the_run_resumes(without_redis, lab):
    lab.write(trials=5, command=f"{MARK}; {HOLD}")
    run = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    children = psutil.Process(run.pid).children()
    (server,) = (
        child for child in children if "dispatcher.run.serving.redis_stand_in" in child.cmdline()
    )
    run.kill()
    run.wait()
    wait_until(lambda: is_gone(server.pid))
    lab.open_gate()
    lab.run(*ONE_CPU)
    assert [row["state"] for row in lab.rows()] == ["done"] * 5
    assert sorted(lab.lines()) == sorted(row["trial"] for row in lab.rows())


def test_emulate_asks_for_a_real_redis_before_it_stores_anything(without_redis, lab):
    lab.write(command="true", **CLOUD)
    assert "need a real Redis" in lab.run("--emulate", exit_status=3).stderr
    assert os.listdir(os.environ["DISPATCHER_HOME"]) == []
