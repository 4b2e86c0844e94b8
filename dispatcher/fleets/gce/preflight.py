"""What has to be asked of Google before a run may create anything."""

import contextlib
from dataclasses import dataclass

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError, NewerFormat, UsageError
from dispatcher.fleets.gce.accounts import accounts_of
from dispatcher.fleets.gce.cleanup.inventory import GROUP, SECRET, TEMPLATE, VM, Item, find_all
from dispatcher.fleets.gce.machines.blueprint import Blueprint, network_path, subnetwork_path
from dispatcher.fleets.gce.machines.images import (
    fixed_images,
    is_in_use,
    stored_images,
    with_digest,
    worker_images,
)
from dispatcher.fleets.gce.machines.machine_types import specs_for
from dispatcher.fleets.gce.machines.offers import checked_offers
from dispatcher.fleets.gce.ownership import MARK_VERSION, Owner, VmSpec, mark_for
from dispatcher.fleets.gce.remedies import explained
from dispatcher.store.manifest import Manifest
from gcp.compute import Compute, Ref
from gcp.errors import CloudError
from measurer.shared.stored.filestore import Filestore

_TOO_OLD = (
    "This run began with the workers' image of an earlier release, so it takes the image that is "
    "in the registry now. If you have not built the images since the upgrade, run "
    "`dispatcher image FILE`."
)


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


def preflight(manifest: Manifest, store: Filestore, own_vm: Ref | None = None) -> Preflight:
    experiment = manifest.experiment
    compute = Compute(project_of(experiment))
    existing = check_name_is_free(experiment, store.url)
    with explained(f"prepare a run in {compute.project}"):
        offers = checked_offers(compute, experiment)
        images = fixed_images(compute, experiment, manifest.launch, store, _has_workers(existing))
        workers, dispatcher = accounts_of(compute, experiment, own_vm)
    blueprint = Blueprint(
        experiment=experiment,
        mark=mark_for(
            Owner(experiment.experiment), store.url, manifest.deadline_at, manifest.launch
        ),
        os_image=images.os_image,
        worker_image=images.worker_image,
        arm=images.arm,
        lacking=offers.lacking,
        worker_account=workers,
        dispatcher_account=dispatcher,
    )
    return Preflight(blueprint, specs_for(experiment, offers.vcpus), existing)


def moved_tag_notes(experiment: Experiment, store: Filestore) -> list[str]:
    """Any fault is left to `preflight`, which comes next."""
    notes = []
    with contextlib.suppress(DispatcherError, CloudError, OSError):
        if (stored := stored_images(store)) is None:
            return []
        if stored.is_too_old:
            return [_TOO_OLD]
        for architecture, tag in worker_images(experiment).items():
            fixed = stored.of_workers(architecture)
            if "@" in fixed and with_digest(tag) not in (fixed, tag):
                notes.append(_moved_tag_note(experiment, store, tag, fixed, stored.after_segment))
    return notes


def _moved_tag_note(
    experiment: Experiment, store: Filestore, tag: str, fixed: str, after_segment: int
) -> str:
    has_workers = _has_workers(check_name_is_free(experiment, store.url))
    if not is_in_use(store, has_workers, after_segment):
        return f"{tag} has been pushed again. The run takes it, since the old one has no results."
    return (
        f"warning: {tag} has been pushed again, and this run keeps the image that it began "
        f"with, {fixed.partition('@')[2]}\n"
        "  -> to use the new one, pass --restart, or choose another --name"
    )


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


def network_of(experiment: Experiment) -> str:
    """The path of the VMs' network, which a file may give by its subnetwork alone."""
    subnetwork = subnetwork_path(experiment, experiment.cloud_compute_zone[0])
    if experiment.network or not subnetwork:
        return network_path(experiment)
    _, project, _, region, _, name = subnetwork.split("/")
    return str(Compute(project).subnetwork(region, name)["network"]).rpartition("/v1/")[2]
