"""Fixes the images of a run at its start, so that its VMs are alike however late they boot."""

import contextlib
from functools import partial

import msgspec

from dispatcher.config import Experiment
from dispatcher.config.names import image_tag
from dispatcher.errors import DispatcherError, NewerFormat
from gcp import project
from gcp.compute import Compute
from gcp.errors import CloudError, Kind
from measurer.shared.filestore import Filestore
from measurer.shared.versions import check_version

OS_PROJECT, OS_FAMILY = "cos-cloud", "cos-stable"

_PATH = "pins.json"
_VERSION = 1


class FixedImages(msgspec.Struct, frozen=True, kw_only=True):
    version: int = _VERSION
    launch: str
    os_image: str
    worker_image: str


def worker_image(experiment: Experiment) -> str:
    assert experiment.image is not None, "a cloud experiment always has an image"
    return experiment.image


def dispatcher_image(experiment: Experiment) -> str:
    """In `docker_registry` if there is one, and otherwise beside the workers' image."""
    if experiment.docker_registry:
        return f"{experiment.docker_registry}/measure-dispatcher:{image_tag(experiment.experiment)}"
    folder, slash, last = worker_image(experiment).partition("@")[0].rpartition("/")
    repository, _, tag = last.partition(":")
    return f"{folder}{slash}{repository}-dispatcher:{tag or 'latest'}"


def with_digest(image: str) -> str:
    """The image with its digest, where its registry can be asked. Fails if it is known missing."""
    try:
        digest = project.image_digest(image)
    except CloudError as error:
        if error.kind is Kind.NOT_FOUND:
            raise DispatcherError(
                f"the image {image} does not exist\n"
                "  -> build and push it with `dispatcher image FILE`, with the same --name if any"
            ) from error
        if error.kind not in (Kind.DENIED, Kind.API_DISABLED):
            raise
        digest = None  # the VMs may be allowed to pull what we are not allowed to see
    return f"{image}@{digest}" if digest else image


def fixed_images(
    compute: Compute, experiment: Experiment, launch: str, store: Filestore
) -> FixedImages:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        data, where = store.read(_PATH), f"{store.url}/{_PATH}"
        check_version(data, "version", _VERSION, partial(NewerFormat, where, known=_VERSION))
        stored = msgspec.json.decode(data, type=FixedImages)
        if stored.launch == launch:
            return stored
    images = FixedImages(
        launch=launch,
        os_image=compute.newest_image(OS_PROJECT, OS_FAMILY),
        worker_image=with_digest(worker_image(experiment)),
    )
    store.write(_PATH, msgspec.json.encode(images))
    return images
