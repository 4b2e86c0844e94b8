"""The wheel, installed as pipx would: outside the checkout, and with its scripts not on PATH."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from dispatcher.run.redis_server import find_server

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
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def test_the_wheel_is_typed_and_init_runs_locally_and_emulated(installed, tmp_path):
    (wheel,) = installed.glob("*.whl")
    assert {"dispatcher/py.typed", "dispatcher/_shipped/docker/Dockerfile"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    # Of this environment's programs, only Redis may be found.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "redis-server").symlink_to(find_server())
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
