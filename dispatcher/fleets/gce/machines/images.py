"""Fixes the images of a run at its start, so that its VMs are alike in every launch."""

import contextlib
import re
from functools import partial

import msgspec
from msgspec.structs import replace

from dispatcher.config import Experiment, machine_types_in
from dispatcher.config.families import ARM, X86, architecture_of
from dispatcher.config.names import image_tag
from dispatcher.errors import DispatcherError, NewerFormat
from dispatcher.store.ledger.records import CheckpointStored, Ran, Record, Result
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.worker_files import final_heartbeats
from gcp import project
from gcp.compute import Compute
from gcp.errors import CloudError, Kind
from measurer.shared.messages import Ended
from measurer.shared.recipe import PROTOCOL
from measurer.shared.stored.filestore import Filestore
from measurer.shared.stored.versions import check_version

OS_PROJECT, OS_FAMILY = "cos-cloud", "cos-stable"
ARM_OS_FAMILY = "cos-arm64-stable"

_PATH = "pins.json"
_VERSION = 1
# What `--dated`, `bisect` and `explain` add to a name. The images were built without it.
_OF_A_DERIVED_RUN = re.compile(r"(-\d{8}-\d{4}(-\d+)?)?(-(bisect|explain)-[0-9a-f]{8})*$")


class ArmImages(msgspec.Struct, frozen=True):
    os_image: str
    worker_image: str


class FixedImages(msgspec.Struct, frozen=True, kw_only=True):
    version: int = _VERSION
    launch: str
    os_image: str
    worker_image: str  # empty if no worker is x86-64
    arm: ArmImages | None = None
    # The dispatcher's protocol and the ledger's length when the workers' images were fixed.
    protocol: int = 1
    after_segment: int = 0

    @property
    def is_too_old(self) -> bool:
        return self.protocol < PROTOCOL

    def of_workers(self, architecture: str) -> str:
        if architecture == ARM:
            return self.arm.worker_image if self.arm else ""
        return self.worker_image


def worker_image(experiment: Experiment) -> str:
    assert experiment.image is not None, "a cloud experiment always has an image"
    return experiment.image


def worker_images(experiment: Experiment) -> dict[str, str]:
    """For each architecture in use. An image that is named by its digest has to hold them all."""
    image = worker_image(experiment)
    tagged = image if ":" in image.rpartition("/")[2] else f"{image}:latest"
    names = {X86: image, ARM: image if "@" in image else f"{tagged}-{ARM}"}
    used = {architecture_of(machine) for machine in machine_types_in(experiment)} or {X86}
    return {architecture: name for architecture, name in names.items() if architecture in used}


def dispatcher_image(experiment: Experiment) -> str:
    """In `docker_registry` if there is one, and otherwise beside the workers' image."""
    if experiment.docker_registry:
        tag = image_tag(_OF_A_DERIVED_RUN.sub("", experiment.experiment))
        return f"{experiment.docker_registry}/measure-dispatcher:{tag}"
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
    compute: Compute, experiment: Experiment, launch: str, store: Filestore, has_workers: bool
) -> FixedImages:
    stored = stored_images(store)
    if stored and stored.launch == launch:
        return stored
    in_use = stored if stored and is_in_use(store, has_workers) else None
    if in_use and not in_use.is_too_old and is_in_use(store, has_workers, in_use.after_segment):
        images = replace(in_use, launch=launch)
    else:
        # The OS images stay even if the workers' change, since earlier numbers rest on them.
        images = FixedImages(
            launch=launch,
            os_image=in_use.os_image if in_use else compute.newest_image(OS_PROJECT, OS_FAMILY),
            worker_image="",
            protocol=PROTOCOL,
            after_segment=Listing.of(store).last,
        )
    # An experiment that grows may come to need another architecture.
    tags = worker_images(experiment)
    if X86 in tags and not images.worker_image:
        images = replace(images, worker_image=with_digest(tags[X86]))
    if ARM in tags and not images.arm:
        arm = in_use.arm if in_use else None
        os_image = arm.os_image if arm else compute.newest_image(OS_PROJECT, ARM_OS_FAMILY)
        images = replace(images, arm=ArmImages(os_image, with_digest(tags[ARM])))
    store.write(_PATH, msgspec.json.encode(images))
    return images


def stored_images(store: Filestore) -> FixedImages | None:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        data, where = store.read(_PATH), f"{store.url}/{_PATH}"
        check_version(data, "version", _VERSION, partial(NewerFormat, where, known=_VERSION))
        return msgspec.json.decode(data, type=FixedImages)
    return None


def is_in_use(store: Filestore, has_workers: bool, after_segment: int = 0) -> bool:
    """Whether a trial has succeeded on the stored images, or may turn out to have."""
    if has_workers or any(map(_is_success, Listing.of(store).records(after_segment + 1))):
        return True
    left = (event for _, heartbeat in final_heartbeats(store) for event in heartbeat.events)
    return any(isinstance(event, Ended) and not event.outcome.failure for event in left)


def _is_success(record: Record) -> bool:
    # These two are of trials that go on from there, or that only wait to be measured.
    if isinstance(record, CheckpointStored | Ran):
        return True
    return isinstance(record, Result) and record.row.state == "done"
