"""What has to be asked of Google before a run may create anything."""

import contextlib
from dataclasses import dataclass

from dispatcher.config import Experiment
from dispatcher.errors import ConfigError, DispatcherError, NewerFormat, Problem, UsageError
from dispatcher.fleets.gce.blueprint import Blueprint, network_path, subnetwork_path
from dispatcher.fleets.gce.images import (
    fixed_images,
    is_in_use,
    stored_images,
    with_digest,
    worker_image,
)
from dispatcher.fleets.gce.inventory import GROUP, SECRET, TEMPLATE, VM, Item, find_all
from dispatcher.fleets.gce.machine_types import pools_for, specs_for, vcpus_by_name
from dispatcher.fleets.gce.ownership import MARK_VERSION, Owner, VmSpec, mark_for
from dispatcher.fleets.gce.remedies import explained
from dispatcher.store.manifest import Manifest
from gcp.compute import Compute
from gcp.errors import CloudError, Kind
from measurer.shared.filestore import Filestore


class NameTaken(UsageError):
    """What exists under this name is another experiment's, and must be left alone."""


@dataclass(frozen=True)
class Preflight:
    blueprint: Blueprint
    specs: tuple[VmSpec, ...]
    existing: list[Item]


def project_of(experiment: Experiment) -> str:
    assert experiment.cloud_project is not None, "a cloud experiment always has a project"
    return experiment.cloud_project


def preflight(manifest: Manifest, store: Filestore) -> Preflight:
    experiment = manifest.experiment
    compute = Compute(project_of(experiment))
    existing = check_name_is_free(experiment, store.url)
    with explained(f"prepare a run in {compute.project}"):
        vcpus = checked_vcpus(compute, experiment)
        pools_for(experiment, vcpus)
        images = fixed_images(compute, experiment, manifest.launch, store, _has_workers(existing))
        workers, dispatcher = accounts_of(compute, experiment)
    blueprint = Blueprint(
        experiment=experiment,
        mark=mark_for(
            Owner(experiment.experiment), store.url, manifest.deadline_at, manifest.launch
        ),
        os_image=images.os_image,
        worker_image=images.worker_image,
        worker_account=workers,
        dispatcher_account=dispatcher,
    )
    return Preflight(blueprint, specs_for(experiment, vcpus), existing)


def moved_tag_notes(experiment: Experiment, store: Filestore) -> list[str]:
    """Any fault is left to `preflight`, which comes next."""
    with contextlib.suppress(DispatcherError, CloudError, OSError):
        tag, stored = worker_image(experiment), stored_images(store)
        if stored is None or "@" not in stored.worker_image:
            return []
        if with_digest(tag) in (stored.worker_image, tag):
            return []
        if not is_in_use(store, _has_workers(check_name_is_free(experiment, store.url))):
            return [f"{tag} has been pushed again. No trial has succeeded, so the run takes it."]
        return [
            f"warning: {tag} has been pushed again, and this run keeps the image that it began "
            f"with, {stored.worker_image.partition('@')[2]}\n"
            "  -> to use the new one, pass --restart, or choose another --name"
        ]
    return []


def _has_workers(existing: list[Item]) -> bool:
    return any(item.sort == GROUP for item in existing)


def check_name_is_free(experiment: Experiment, filestore_url: str) -> list[Item]:
    """Refuse a name that lives on with another filestore. Return what this one has to adopt."""
    owner, project = Owner(experiment.experiment), project_of(experiment)
    with explained(f"look for {owner.name} in {project}"):
        existing = find_all(Compute(project), owner, (VM, GROUP, TEMPLATE, SECRET))
    for item in existing:
        if item.mark is None or item.mark.owner != owner:
            continue
        if item.mark.filestore != filestore_url:
            raise NameTaken(
                f"{project} already has an experiment named {owner.name}, with its results in "
                f"{item.mark.filestore}\n  -> choose another name with --name, or end that one "
                f"with `dispatcher stop NAME --project {project}`"
            )
        if item.mark.is_newer:
            raise NewerFormat(str(item), item.mark.version, MARK_VERSION)
    return existing


def checked_vcpus(compute: Compute, experiment: Experiment) -> int:
    """The size of a worker, once every zone has said that it offers the type."""
    machine = experiment.first_machine_type
    for zone in experiment.cloud_compute_zone:
        try:
            shape = compute.machine_type(zone, machine)
        except CloudError as error:
            if error.kind not in (Kind.NOT_FOUND, Kind.INVALID):
                raise
            remedy = (
                f"see `gcloud compute machine-types list --filter=name={machine}` for its zones"
            )
            problem = Problem("runner_machine_type", f"{zone} has no {machine}: {error}", remedy)
            raise ConfigError([problem]) from error
    shared = shape.get("isSharedCpu") or vcpus_by_name(machine) == 1
    return 1 if shared else int(shape["guestCpus"])


def accounts_of(compute: Compute, experiment: Experiment) -> tuple[str, str]:
    """The service accounts of the workers and of the dispatcher."""
    workers = experiment.service_account or "default"
    dispatcher = experiment.dispatcher_service_account or workers
    if "default" not in (workers, dispatcher):
        return workers, dispatcher
    named = {"default": compute.default_service_account()}
    return named.get(workers, workers), named.get(dispatcher, dispatcher)


def network_of(experiment: Experiment) -> str:
    """The path of the VMs' network, which a file may give by its subnetwork alone."""
    subnetwork = subnetwork_path(experiment, experiment.cloud_compute_zone[0])
    if experiment.network or not subnetwork:
        return network_path(experiment)
    _, project, _, region, _, name = subnetwork.split("/")
    return str(Compute(project).subnetwork(region, name)["network"]).rpartition("/v1/")[2]
