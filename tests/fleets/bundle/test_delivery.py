import contextlib
import os
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from dispatcher.fleets.bundle import on_host
from dispatcher.fleets.bundle.delivery import HostUnfit, LinkClosed, deliver, remote_command
from dispatcher.fleets.bundle.facts import Platform
from dispatcher.fleets.bundle.packages import library_files
from dispatcher.package import __version__
from dispatcher.store import registry

CACHE = "/home/tester/.cache/measure-worker"
ARM = Platform((3, 12, 1), "cp312", "aarch64", (2, 28))
# Imports all that a worker on a host may import, and does so in a new process too.
CHECK = """
import os, pkgutil, subprocess, sys, measurer
elsewhere = "bucket_store cloud_secrets channels job_queue redis_link pytest_plugin".split()
for module in pkgutil.walk_packages(measurer.__path__, "measurer."):
    if module.name.split(".")[-1] not in elsewhere:
        __import__(module.name)
subprocess.run([sys.executable, "-P", "-m", "measurer", "--version"])
print(input())
"""


@contextlib.contextmanager
def started(command, arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, **options) as process:
        deliver(process.stdout, process.stdin, arguments)
        yield process


def here(tmp_path, python=sys.executable):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    return started(["sh", "-c", remote_command(python)], ["base64"], env=environment)


def test_two_runs_bring_the_worker_to_a_plain_host_at_once(ssh_hosts):
    host = ssh_hosts.add("lab")
    host.run("echo 'printf Welcome' > .bashrc; echo 'raise SystemExit' > json.py")
    # A module among the user's own packages, as a `worker` class would import.
    own = host.run("python3 -m site --user-site").strip()
    host.run(f"mkdir -p {own}")
    host.path(f"{own}/check.py").write_text(CHECK)

    def run(_):
        with started(["ssh", *ssh_hosts.options, "lab", remote_command()], ["check"]) as ssh:
            return ssh.communicate(b"still attached\n")

    with ThreadPoolExecutor() as threads:
        outputs = set(threads.map(run, range(2)))

    assert outputs == {(f"measure-worker {__version__}\nstill attached\n".encode(), b"")}
    (bundle,) = host.path(CACHE).iterdir()
    assert bundle.stat().st_mode & 0o777 == 0o700


def test_a_cached_bundle_is_used_again_unless_it_is_damaged(tmp_path):
    with here(tmp_path):
        (bundle,) = (tmp_path / "measure-worker").iterdir()
    (bundle / "mark").touch()
    with here(tmp_path):
        assert (bundle / "mark").exists()

    file = next(bundle.rglob("jobs.py"))
    file.write_text("")
    with here(tmp_path):
        assert file.read_text()
    assert list(bundle.parent.iterdir()) == [bundle]


def test_old_bundles_are_removed_unless_a_worker_uses_them(tmp_path):
    cache = tmp_path / "measure-worker"
    with here(tmp_path) as worker:
        (used,) = cache.iterdir()
        os.utime(used, (0, 0))
        for age in range(1, 6):
            (cache / str(age)).mkdir()
            os.utime(cache / str(age), (age, age))
        on_host._prune(cache)
        assert {path.name for path in cache.iterdir()} == {used.name, "3", "4", "5"}
        assert worker.poll() is None
    on_host._prune(cache)
    assert not used.exists()


def test_hosts_that_share_a_home_leave_each_others_installations_alone(tmp_path):
    names = {f"new-{number}" for number in range(6)}
    for name in (*names, "new-abandoned"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / "new-abandoned", (0, 0))
    on_host._prune(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == names


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "measure-worker").touch()
    with pytest.raises(HostUnfit, match=f"cannot keep the worker in {tmp_path}"), here(tmp_path):
        pass


def test_an_old_python_is_named(tmp_path):
    python = tmp_path / "old python"
    older = "import sys; sys.version_info = (3, 9); sys.version = '3.9.2 (main)'"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{older}; $2"\n')
    python.chmod(0o755)
    with (
        pytest.raises(HostUnfit, match=r"3\.9\.2, and the worker needs"),
        here(tmp_path, str(python)),
    ):
        pass


def test_a_host_stops_waiting_for_a_dispatcher_that_has_gone_silent(monkeypatch):
    monkeypatch.setattr(on_host, "PATIENCE_S", 1)
    with subprocess.Popen(["sh", "-c", remote_command()], stdin=subprocess.PIPE) as process:
        assert process.wait() == -signal.SIGALRM


def test_a_missing_python_closes_the_link(tmp_path):
    with pytest.raises(LinkClosed), here(tmp_path, "no-such-python"):
        pass


def test_another_platform_gets_its_own_wheels_or_is_told_which_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))

    def make_wheel(folder, name, tag):
        stem = f"{name}-{version(name)}"
        with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as wheel:
            wheel.writestr(f"{name}/compiled.so", tag)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version(name)}\n"
            wheel.writestr(f"{stem}.dist-info/METADATA", about)

    stored = registry.home() / "wheels"
    stored.mkdir()
    make_wheel(stored, "psutil", "cp36-abi3-manylinux2014_aarch64")
    make_wheel(stored, "msgspec", "cp312-cp312-manylinux_2_34_aarch64")  # needs a later glibc
    with pytest.raises(HostUnfit, match=r"msgspec==\S+ for Python 3.12.1 on aarch64 with glibc"):
        library_files(ARM)

    make_wheel(tmp_path, "msgspec", "cp312-cp312-manylinux_2_17_aarch64")
    files = library_files(ARM)

    assert {name: text for name, text in files.items() if name.endswith(".so")} == {
        "msgspec/compiled.so": b"cp312-cp312-manylinux_2_17_aarch64",
        "psutil/compiled.so": b"cp36-abi3-manylinux2014_aarch64",
    }
    assert "inotify_simple.py" in files
