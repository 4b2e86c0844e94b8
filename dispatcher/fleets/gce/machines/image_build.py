"""Builds and pushes the two container images of a cloud run."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.config.families import ARM, X86, architecture_here
from dispatcher.config.names import image_tag
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.gce.machines.images import dispatcher_image, worker_images
from dispatcher.package import __version__, shipped
from measurer.shared.scratch import scratch_folder

ENGINES = ("docker", "podman", "buildah")

_PLATFORMS = {X86: "linux/amd64", ARM: "linux/arm64"}
_SOURCES = ("dispatcher", "gcp", "measurer")
_LOOPBACK_REGISTRY = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?")


@dataclass(frozen=True)
class BuiltImage:
    image: str
    size: str  # unpacked, in the engine's own words


def build_images(
    experiment: Experiment,
    *,
    base: str | None = None,
    push: bool = True,
    engine: str | None = None,
    dispatcher_only: bool = False,
) -> Iterator[BuiltImage]:
    """The engine's own output goes to standard error."""
    experiment = _with_image(experiment, push=push)
    workers = {} if dispatcher_only else worker_images(experiment)
    targets = [("worker", architecture, image) for architecture, image in workers.items()]
    targets.append(("dispatcher", X86, dispatcher_image(experiment)))
    if workers and "@" in str(experiment.image):
        raise UsageError(
            f"image: {experiment.image} names a digest, which only a finished image has\n"
            "  -> name a tag, or pass --dispatcher-only to keep that image for the workers"
        )
    engine = _choose_engine(engine)
    packages = [*experiment.packages, *(["valgrind"] if experiment.instrument else [])]
    arguments = {"PACKAGES": " ".join(packages), "VERSION": __version__}
    if base is not None:
        arguments["BASE"] = base
    with scratch_folder("image") as context:
        _stage(context)
        for target, architecture, image in targets:
            _run(
                [
                    *(engine, "build", "--platform", _PLATFORMS[architecture], "--target", target),
                    *(f"--build-arg={name}={value}" for name, value in arguments.items()),
                    *("--tag", image, "--file", f"{context}/docker/Dockerfile", str(context)),
                ],
                remedy=_build_remedy(engine, architecture),
            )
            if push:
                _push(engine, image)
            yield BuiltImage(image, _size(engine, image))


def _build_remedy(engine: str, architecture: str) -> str:
    remedy = "check `packages` and --base against the output above"
    if architecture == architecture_here():
        return remedy
    return (
        f"this image is for {_PLATFORMS[architecture]}, which {engine} can build here only with "
        "QEMU. If the output says `exec format error`, install that, as with `sudo apt-get install "
        f"qemu-user-static binfmt-support`. Otherwise {remedy}"
    )


def _with_image(experiment: Experiment, *, push: bool) -> Experiment:
    """A file that runs locally has no image of its own yet."""
    if experiment.image is not None:
        return experiment
    if push and experiment.docker_registry is None:
        raise UsageError(
            "the file does not say where the image goes\n"
            "  -> add `docker_registry: REGION-docker.pkg.dev/PROJECT/REPO`, or pass --no-push"
        )
    registry = experiment.docker_registry or "localhost"
    image = f"{registry}/measure-worker:{image_tag(experiment.experiment)}"
    return replace(experiment, docker_registry=registry, image=image)


def _choose_engine(wanted: str | None) -> str:
    if wanted is not None and wanted not in ENGINES:
        raise UsageError(f"--engine is {wanted!r}\n  -> use one of {', '.join(ENGINES)}")
    installed = [engine for engine in ENGINES if wanted in (None, engine) and shutil.which(engine)]
    if not installed:
        raise DispatcherError(
            f"building an image needs {wanted or 'docker, podman or buildah'}\n"
            f"  -> install it, as with `sudo apt-get install {wanted or 'podman'}`"
        )
    # Docker's client is often installed where its daemon is not running.
    working = (engine for engine in installed[:-1] if _output(engine, "info") is not None)
    return next(working, installed[-1])


def _stage(context: Path) -> None:
    """Lay out the code that is running now, so that images and command line are one version."""
    leave_out = shutil.ignore_patterns("__pycache__", "_shipped", "emulator")
    for package in _SOURCES:
        shutil.copytree(Path(__file__).parents[4] / package, context / package, ignore=leave_out)
    shutil.copytree(shipped("docker"), context / "docker")
    shutil.copyfile(shipped("constraints.txt"), context / "constraints.txt")


def _push(engine: str, image: str) -> None:
    registry = image.partition("/")[0]
    # Docker makes this exception by itself.
    plain = engine != "docker" and _LOOPBACK_REGISTRY.fullmatch(registry)
    _run(
        [engine, "push", *(["--tls-verify=false"] if plain else []), image],
        remedy=f"check that the repository exists, and log in: for Artifact Registry, with "
        f"`gcloud auth configure-docker {registry}`",
    )


def _size(engine: str, image: str) -> str:
    return (
        _output(engine, "images", "--format", "{{.Size}}", image) or ""
    ).strip() or "size unknown"


def _output(*command: str) -> str | None:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except subprocess.SubprocessError:
        return None


def _run(command: Sequence[str], *, remedy: str) -> None:
    if status := subprocess.run(command, stdout=sys.__stderr__, check=False).returncode:
        raise DispatcherError(f"`{command[0]} {command[1]}` exited with {status}\n  -> {remedy}")
