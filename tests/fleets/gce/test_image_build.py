"""Builds the real Dockerfile, pushes it, and runs a trial in it. `make test-image` turns this on.

It needs root, buildah and docker-registry, and downloads from Debian and PyPI. The base is
DISPATCHER_TEST_IMAGE_BASE, an image or a folder with a root file system, or else is made with
debootstrap, so that no container registry is needed.
"""

import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from dispatcher.fleets.choose import backend_for
from dispatcher.fleets.gce.machines.boot import WORKER_CAPABILITIES
from dispatcher.run.serving.serve import serve
from tests.fleets.gce.world import experiment_file, files_of, prepared, workers
from tests.support.cli import dispatcher, results
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.skipif(not os.environ.get("DISPATCHER_TEST_IMAGE"), reason="run `make test-image`"),
    pytest.mark.timeout(3600),
]

NO_GOOGLE = ("DISPATCHER_GCP_ENDPOINT", "NO_GCE_CHECK", "GCE_METADATA_HOST", "GCE_METADATA_IP")
TRIAL = {
    "command": """
        seq 1000 | xz > out
        (setsid sleep 1000 &)
        printf '{"uid": %d, "first": "%s", "sees_worker": %d}' "$(id -u)" \
            "$(tr '\\0' ' ' < /proc/1/cmdline | cut -c -50)" \
            "$(cat /proc/1/environ 2> /dev/null | wc -c)" > facts
    """,
    "measure": "cat facts",
}


def buildah(*arguments):
    return subprocess.check_output(["buildah", *map(str, arguments)], text=True).strip()


@pytest.fixture
def storage(tmp_path, monkeypatch):
    """Image storage of this test's own, which needs no kernel support."""
    folder = tmp_path / "storage"
    settings = f'[storage]\ndriver="vfs"\ngraphroot="{folder}/graph"\nrunroot="{folder}/run"\n'
    (tmp_path / "storage.conf").write_text(settings)
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(tmp_path / "storage.conf"))
    monkeypatch.setenv("BUILDAH_ISOLATION", "chroot")
    yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def base(storage, tmp_path):
    given = os.environ.get("DISPATCHER_TEST_IMAGE_BASE")
    if given and not Path(given).is_dir():
        return given
    root = given or tmp_path / "root"
    if not given:
        subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True)
    container = buildah("from", "scratch")
    buildah("copy", container, root, "/")
    # As in Debian's own image, downloaded packages are not kept.
    mounted = Path(buildah("mount", container))
    for cache in ("var/cache/apt", "var/lib/apt/lists"):
        shutil.rmtree(mounted / cache)
        (mounted / cache).mkdir()
    cleaning = 'DPkg::Post-Invoke {"rm -f /var/cache/apt/archives/*.deb /var/cache/apt/*.bin";};'
    (mounted / "etc/apt/apt.conf.d/clean").write_text(cleaning)
    # pip trusts whom this machine trusts, which matters behind a proxy.
    shutil.copyfile(ssl.get_default_verify_paths().cafile, mounted / "etc/host-certificates.pem")
    path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    buildah("config", "--env", "PIP_CERT=/etc/host-certificates.pem", "--env", path, container)
    buildah("commit", "--rm", container, "localhost/base")
    return "localhost/base"


@pytest.fixture
def registry(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": "{}:{}".format(*address)},
        "log": {"level": "error", "accesslog": {"disabled": True}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listening)
            yield settings["http"]["addr"]
        finally:
            server.terminate()


def pulled(image):
    """A container of what the registry holds, as a VM would get it."""
    buildah("rmi", image)
    container = buildah("from", "--tls-verify=false", "--pull-always", image)
    layers = json.loads(json.loads(buildah("inspect", container))["Manifest"])["layers"]
    print(f"{image}: {sum(layer['size'] for layer in layers) / 1e6:.0f} MB to pull")
    return container


def test_a_trial_runs_in_the_pushed_image_as_an_ordinary_user(records, base, registry, tmp_path):
    keys = TRIAL | {"docker_registry": f"{registry}/tools", "packages": ["xz-utils"]}
    file = experiment_file(tmp_path, **keys)
    built = dispatcher("image", file, "--engine", "buildah", "--base", base, timeout=3000).stdout
    print(built)
    worker, host = (pulled(line.split()[0]) for line in built.splitlines())
    environment = [f"--env={name}={os.environ[name]}" for name in NO_GOOGLE]

    def inside(container, *command):
        return buildah("run", *environment, container, "--", *command)

    heavy = "scipy", "matplotlib", "google.cloud.compute_v1", "googleapiclient"
    finding = (
        f"from importlib.util import find_spec; print(sum(map(bool, map(find_spec, {heavy}))))"
    )
    found = [inside(each, "/opt/measure/bin/python", "-c", finding) for each in (worker, host)]
    assert found == ["0", str(len(heavy))]

    # The dispatcher's image has its Redis, and all that a report needs.
    local = (
        """cd; echo '{command: "true", report_filestore: out}' > a.yaml; dispatcher run a.yaml"""
    )
    assert ".html" in inside(host, "sh", "-ec", f"{local}; id -un; find out")

    manifest, store = prepared(tmp_path, **keys)
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(serve, manifest, backend_for(manifest.experiment, here=True), stop=stop)
        try:
            (vm,) = wait_until(lambda: workers(records))
            as_first_process = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
            command = ["measure-worker", "run", "--filestore", store.url, "--instance", vm.name]
            capabilities = ",".join(
                ["CAP_SYS_ADMIN", *WORKER_CAPABILITIES]
            )  # the first for unshare
            engine = ["buildah", "run", f"--cap-add={capabilities}", *environment, worker, "--"]
            with subprocess.Popen([*engine, *as_first_process, *command]) as container:
                try:
                    assert run.result(120).exit_status == 0
                finally:
                    for process in psutil.Process(container.pid).children(recursive=True):
                        if process.parent().name() == "unshare":
                            process.terminate()
                            break
            assert container.returncode == 0, "as the first process it must still heed SIGTERM"
        finally:
            stop.set()

    (row,) = results(files_of(records).url)
    assert (row["metrics"]["uid"], row["metrics"]["sees_worker"]) == (10001, 0)
    assert "-m measurer run" in row["metrics"]["first"]
