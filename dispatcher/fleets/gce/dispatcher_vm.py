"""Starts the dispatcher's own VM, and tells from outside how it fares: a `RemoteLoop`."""

import math
import time

from dispatcher.config.secret_values import in_shell
from dispatcher.errors import Stopped
from dispatcher.fleets.backend import tell_of_wait
from dispatcher.fleets.gce import password, user_secrets
from dispatcher.fleets.gce.cleanup.inventory import VM, Item, find
from dispatcher.fleets.gce.cleanup.removal import PATIENCE_S, remove_experiment
from dispatcher.fleets.gce.machines import boot
from dispatcher.fleets.gce.machines.blueprint import Blueprint, dispatcher_start_s
from dispatcher.fleets.gce.machines.images import dispatcher_image, with_digest
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.preflight import preflight, project_of
from dispatcher.fleets.gce.remedies import explained
from dispatcher.fleets.gce.site import undone_on_failure
from dispatcher.fleets.gce.workers.inspector import CONSOLE_BYTES
from dispatcher.store.control import is_stop_requested
from dispatcher.store.manifest import Manifest, read_manifest
from dispatcher.store.status import STOPPED_ON_REQUEST
from gcp.compute import Collection, Compute, Ref
from gcp.errors import CloudError, Kind
from gcp.retries import tolerating
from measurer.shared.stored.filestore import Filestore

_COMMAND = "host-run"

ALIVE = {"PENDING", "PROVISIONING", "STAGING", "RUNNING", "REPAIRING"}
# systemd starts the dispatcher again when it dies. So many deaths on one screen are no accident.
_DEATHS = 3
_CHECK_SET_UP = (
    "after an upgrade, build the images again with `dispatcher image FILE`\n"
    "  -> `dispatcher doctor FILE` checks the image, the roles and the network"
)
_QUIET_S = 20.0


def start(manifest: Manifest, store: Filestore, *, redis_password: str | None) -> None:
    """Return once a VM for the stored manifest exists.

    One that serves an earlier launch is replaced, since neither its image nor its time limit can
    be changed. Its workers and their trials go on, and the new dispatcher adopts them.
    """
    found = preflight(manifest, store)
    blueprint, experiment = found.blueprint, manifest.experiment
    compute = Compute(project_of(experiment))
    with undone_on_failure(found), explained("start the dispatcher's VM"):
        image = with_digest(dispatcher_image(experiment))
        earlier = [item for item in found.existing if item.is_dispatcher_vm]
        for _ in range(3):
            current = read_manifest(store).launch
            if current != manifest.launch:
                return  # a later `run` has taken over, and brings its own VM
            if any(_serves(vm, manifest) for vm in earlier):
                return
            for vm in earlier:
                assert vm.ref is not None
                compute.delete(vm.ref)
            if experiment.redis_host is not None:
                password.given_password(blueprint, redis_password)
            if experiment.secrets:
                user_secrets.keep(experiment, blueprint.mark, in_shell(experiment))
            with tolerating(Kind.EXISTS):
                _end_if_stopped(manifest, store)
                _create(compute, blueprint, image)
                _end_if_stopped(manifest, store)
                return
            earlier = _dispatcher_vms(compute, blueprint.mark.owner)
        raise CloudError(Kind.EXISTS, f"{blueprint.mark.owner.dispatcher_vm} keeps coming back")


def _end_if_stopped(manifest: Manifest, store: Filestore) -> None:
    """`stop` waits only so long for a launch, and may have found nothing to remove."""
    if is_stop_requested(store, manifest.launch) and read_manifest(store).launch == manifest.launch:
        experiment = manifest.experiment
        zones = experiment.cloud_compute_zone
        left = remove_experiment(project_of(experiment), experiment.experiment, zones=zones).left
        raise Stopped("\n  could not remove ".join([STOPPED_ON_REQUEST, *left]))


def trouble(manifest: Manifest) -> str | None:
    """Why the run has no dispatcher; None while one boots or runs, or if Google cannot be asked."""
    compute = Compute(project_of(manifest.experiment))
    try:
        vm = _locate(compute, manifest)
    except CloudError:
        return None
    if vm is None:
        return "the dispatcher's VM is gone\n  -> run again to continue"
    found = trouble_of(compute, *vm)
    return found and f"{found}\n  -> {_CHECK_SET_UP}; run again to continue"


def overdue(manifest: Manifest, waited_s: float) -> str | None:
    if waited_s <= (limit_s := dispatcher_start_s(manifest.experiment)):
        return None
    compute, console = Compute(project_of(manifest.experiment)), "it is gone"
    try:
        if vm := _locate(compute, manifest):
            text = compute.console(vm[0], last_bytes=CONSOLE_BYTES, timeout_s=10)
            console = f"its console ends with:\n{boot.last_lines(text) or '(nothing)'}"
    except CloudError as error:
        console = f"its console cannot be read: {error}"
    return (
        f"the dispatcher did not start on its VM within {limit_s:.0f} s; {console}\n"
        f"  -> {_CHECK_SET_UP}; or raise boot_timeout"
    )


def trouble_of(compute: Compute, vm: Ref, status: str, *, with_console: bool = True) -> str | None:
    if status not in ALIVE:
        return f"the dispatcher's VM {vm.name} is {status.lower()}"
    try:
        console = compute.console(vm, last_bytes=CONSOLE_BYTES, timeout_s=10)
    except CloudError:
        return None
    if console.count(boot.DISPATCHER_ENDED) < _DEATHS:
        return None
    lines = boot.last_lines(console, until=boot.DISPATCHER_ENDED)
    problem = f"the dispatcher cannot start on its VM {vm.name}"
    return f"{problem}, whose console ends with:\n{lines}" if with_console else problem


def await_departure(manifest: Manifest) -> tuple[str, ...]:
    """After a final status: wait until the VM has removed itself, and name whatever is left."""
    compute = Compute(project_of(manifest.experiment))
    owner = Owner(manifest.experiment.experiment)
    deadline, pause_s = time.monotonic() + PATIENCE_S, 0.1
    tell_at = time.monotonic() + _QUIET_S
    with explained("wait for the dispatcher's VM to go"):
        while vms := _dispatcher_vms(compute, owner):
            if any(vm.mark and vm.mark.launch not in (None, manifest.launch) for vm in vms):
                return ()  # all that exists is now a later run's
            stuck = (vm.ref and trouble_of(compute, vm.ref, vm.resource["status"]) for vm in vms)
            if time.monotonic() > deadline or any(stuck):
                break
            if time.monotonic() > tell_at:
                tell_of_wait(f"{vms[0]} has not gone yet; waiting up to {PATIENCE_S:.0f} s")
                tell_at = math.inf
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.5, 5.0)
    zones = manifest.experiment.cloud_compute_zone
    return remove_experiment(compute.project, owner.name, zones=zones).left


def _serves(vm: Item, manifest: Manifest) -> bool:
    return bool(vm.mark and vm.mark.launch == manifest.launch) and vm.resource["status"] in ALIVE


def _dispatcher_vms(compute: Compute, owner: Owner) -> list[Item]:
    return [vm for vm in find(compute, owner, VM).items if vm.is_dispatcher_vm]


def _locate(compute: Compute, manifest: Manifest) -> tuple[Ref, str] | None:
    """By name where that works, since a listing grows with the fleet."""
    owner = Owner(manifest.experiment.experiment)
    for zone in manifest.experiment.cloud_compute_zone:
        ref = Ref(Collection.INSTANCES, owner.dispatcher_vm, zone)
        if vm := compute.get(ref):
            return ref, vm["status"]
    # A scheduled run's VM is named after its schedule.
    found = _dispatcher_vms(compute, owner)
    return next(((vm.ref, vm.resource["status"]) for vm in found if vm.ref), None)


def _create(compute: Compute, blueprint: Blueprint, image: str) -> None:
    """In the first zone that has room."""
    mark, zones = blueprint.mark, blueprint.experiment.cloud_compute_zone
    assert mark.deadline_at is not None and mark.filestore is not None
    for zone in zones:
        body = blueprint.dispatcher_vm(
            zone,
            image,
            [_COMMAND, mark.filestore],
            lifetime_s=mark.deadline_at - time.time(),
        )
        try:
            compute.insert(Ref(Collection.INSTANCES, body["name"], zone), body)
            return
        except CloudError as error:
            if error.kind not in (Kind.STOCKOUT, Kind.QUOTA) or zone == zones[-1]:
                raise
