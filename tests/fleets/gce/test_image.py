"""`dispatcher image`, with stand-ins for the engines. test_image_build.py has a real one."""

import re
import tomllib

import pytest
from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.gce.machines.image_build import build_images
from dispatcher.fleets.gce.machines.images import dispatcher_image
from dispatcher.package import shipped

REGISTRY = "us-central1-docker.pkg.dev/p/tools"
EXPERIMENT = Experiment(
    experiment="exp", docker_registry=REGISTRY, packages=("xz-utils", "g++"), instrument="callgrind"
)


@pytest.fixture
def engines(tmp_path, monkeypatch):
    """Installs engines that only note their arguments, and hides the real ones."""
    monkeypatch.setenv("PATH", str(tmp_path))
    log = tmp_path / "log"

    def install(name, fails_at="never"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\necho {name} "$@" >> "{log}"\n[ $1 != {fails_at} ]\n'
        )
        (tmp_path / name).chmod(0o755)
        return log

    return install


def test_both_images_are_built_and_pushed_by_the_first_engine_that_works(engines):
    engines("docker", fails_at="info")
    log = engines("podman")
    images = [built.image for built in build_images(EXPERIMENT, base="ubuntu:24.04")]
    assert images == [f"{REGISTRY}/measure-worker:exp", f"{REGISTRY}/measure-dispatcher:exp"]
    lines = log.read_text().splitlines()
    assert [line for line in lines if " push " in line] == [f"podman push {i}" for i in images]
    assert "--target worker --build-arg=PACKAGES=xz-utils g++ valgrind" in lines[1]
    assert "--build-arg=BASE=ubuntu:24.04" in lines[1]


def test_a_failed_push_says_how_to_log_in(engines):
    engines("buildah", fails_at="push")
    with pytest.raises(DispatcherError, match="configure-docker us-central1-docker"):
        list(build_images(EXPERIMENT))
    assert len(list(build_images(EXPERIMENT, push=False))) == 2


def test_arm_types_get_an_image_of_their_own_or_a_remedy(engines, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    arm = replace(EXPERIMENT, local_experiment=False, runner_machine_type="c4a-standard-4")
    log = engines("buildah")
    worker, _ = build_images(arm)
    assert worker.image == f"{REGISTRY}/measure-worker:exp-arm64"
    built = re.findall(r"--platform (\S+) --target (\S+)", log.read_text())
    assert built == [("linux/arm64", "worker"), ("linux/amd64", "dispatcher")]

    engines("buildah", fails_at="build")
    with pytest.raises(DispatcherError, match=r"linux/arm64.*qemu-user-static"):
        list(build_images(arm))


def test_what_cannot_be_built_is_refused(engines):
    with pytest.raises(DispatcherError, match="docker, podman or buildah"):
        list(build_images(EXPERIMENT))
    with pytest.raises(UsageError, match="docker_registry"):
        list(build_images(Experiment(experiment="exp")))
    with pytest.raises(UsageError, match="--dispatcher-only"):
        list(build_images(Experiment(experiment="exp", image=f"a/b@sha256:{'0' * 64}")))


@pytest.mark.parametrize(
    ("image", "beside"),
    [
        ("ghcr.io/lab/tools:v1", "ghcr.io/lab/tools-dispatcher:v1"),
        ("localhost:5000/tools", "localhost:5000/tools-dispatcher:latest"),
        (f"ghcr.io/lab/tools@sha256:{'0' * 64}", "ghcr.io/lab/tools-dispatcher:latest"),
    ],
)
def test_with_no_registry_the_dispatchers_image_is_beside_the_workers(image, beside):
    assert dispatcher_image(Experiment(experiment="exp", image=image)) == beside


def test_the_two_lists_of_requirements_add_up_to_the_projects():
    def listed(role):
        text = (shipped("docker") / f"{role}-requirements.txt").read_text()
        return {line for line in text.splitlines() if not line.startswith("#")}

    project = tomllib.loads((shipped("docker").parent / "pyproject.toml").read_text())["project"]
    names = {re.match(r"[][\w-]+", line)[0] for line in project["dependencies"]}
    assert listed("worker") | listed("dispatcher") == names
    assert not listed("worker") & {"scipy", "matplotlib", "google-cloud-compute"}


@pytest.mark.parametrize(
    "added",
    [
        "",
        "-20260102-0300",
        "-bisect-0123abcd",
        "-explain-0123abcd",
        "-20260102-0300-explain-0123abcd",
    ],
)
def test_a_run_with_a_longer_name_uses_the_image_that_was_built_for_the_file(added):
    experiment = Experiment(experiment=f"exp{added}", docker_registry="example.com/tools")

    assert dispatcher_image(experiment) == "example.com/tools/measure-dispatcher:exp"
