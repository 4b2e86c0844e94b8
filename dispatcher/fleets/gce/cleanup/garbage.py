"""Finds what dead runs have left in a project. When in doubt, a run counts as live."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Removal
from dispatcher.fleets.gce.cleanup.inventory import JOB, SECRET, VM, Item, take_inventory
from dispatcher.fleets.gce.cleanup.removal import remove_experiment
from dispatcher.fleets.gce.dispatcher_vm import trouble_of
from dispatcher.fleets.gce.ownership import Mark
from dispatcher.fleets.gce.remedies import explained
from dispatcher.store.liveness import is_renewed
from dispatcher.store.manifest import read_manifest
from dispatcher.store.removals import note_removal
from dispatcher.store.status import PATH as STATUS_PATH
from dispatcher.store.status import read_status
from gcp import secrets
from gcp.compute import Compute
from measurer.shared.stored.filestore import open_filestore

# A VM this young may have a group that was made after the groups were listed.
_START_UP_S = 300.0


@dataclass(frozen=True)
class Remains:
    """What one run has in the project."""

    name: str
    is_dead: bool
    reason: str
    items: tuple[Item, ...]
    mark: Mark | None = None  # None for a lone VM, or a schedule's secret
    zones: frozenset[str] | None = None  # that must confirm its removal; None for all


def find_remains(
    project: str, now: float | None = None, on_silent_zone: Callable[[str], None] = lambda _: None
) -> list[Remains]:
    compute, now = Compute(project), time.time() if now is None else now
    inventory = take_inventory(compute, None)
    if inventory.has_failed:  # a dispatcher's VM may be among what we cannot see
        raise DispatcherError("\n".join(inventory.gaps))
    for zone in sorted(silent := inventory.silent_zones):
        on_silent_zone(zone)
    by_owner: dict[str, list[Item]] = {}
    for item in inventory.items:
        by_owner.setdefault(item.owner_id, []).append(item)
    with ThreadPoolExecutor(16) as pool:  # each may wait for a status
        found = pool.map(lambda items: [*_judge(compute, items, now, silent)], by_owner.values())
    return sorted(itertools.chain(*found), key=lambda remains: remains.name)


def remove_remains(project: str, remains: Remains) -> Removal:
    compute = Compute(project)
    if remains.mark is not None:
        removal = remove_experiment(project, remains.mark.name, zones=remains.zones)
        urls = {item.mark.filestore for item in remains.items if item.mark}
        for url in () if removal.left else filter(None, urls):
            with contextlib.suppress(OSError, DispatcherError):
                note_removal(open_filestore(url), time.time())
        return removal
    with explained(f"delete {remains.name}"):
        for item in remains.items:
            if item.ref is None:
                secrets.delete_secret(item.resource["name"])
            else:
                compute.delete(item.ref)
    return Removal(tuple(map(str, remains.items)), ())


def _judge(
    compute: Compute, items: Sequence[Item], now: float, silent: set[str]
) -> Iterator[Remains]:
    marks = [item.mark for item in items if item.mark and not item.mark.is_schedule]
    vms = [item for item in items if item.sort == VM]
    troubles = {vm.name: _trouble(compute, vm) for vm in vms if vm.is_dispatcher_vm}
    if marks:
        if None in troubles.values():
            is_dead, reason = False, "its dispatcher's VM is running"
        else:
            is_dead, reason = _by_its_files(marks, now)
        zones = _zones_of(items, marks) if is_dead and silent else None
        if is_dead and (unseen := silent if zones is None else silent & zones):
            is_dead, reason = False, f"its dispatcher may be in {min(unseen)}, which did not answer"
        yield Remains(marks[0].name, is_dead, reason, tuple(items), marks[0], zones)
        return
    # A schedule's secret is made before its jobs, and goes after them.
    if not any(item.sort == JOB for item in items):
        for secret in (item for item in items if item.sort == SECRET):
            if _is_old(secret.resource["createTime"], now):
                yield Remains(secret.name, True, "its schedule is gone", (secret,))
    # A schedule's jobs are never garbage, but a VM of its that is stuck blocks every later run.
    for vm in vms:
        if vm.is_dispatcher_vm:
            trouble = troubles[vm.name]
            yield Remains(vm.name, trouble is not None, trouble or "it is running", (vm,))
        elif _is_old(vm.resource["creationTimestamp"], now) and not (
            vm.ref and vm.ref.zone in silent
        ):
            yield Remains(vm.name, True, "the rest of its run is gone", (vm,))


def _zones_of(items: Sequence[Item], marks: Sequence[Mark]) -> frozenset[str] | None:
    """None if the run's file cannot be read."""
    zones = {item.ref.zone for item in items if item.ref and item.ref.zone}
    urls = {mark.filestore for mark in marks if mark.filestore}
    try:
        for url in urls:
            zones.update(read_manifest(open_filestore(url)).experiment.cloud_compute_zone)
    except (OSError, DispatcherError):
        return None
    return frozenset(zones) if urls else None


def _is_old(created_at: str, now: float) -> bool:
    return now - datetime.fromisoformat(created_at).timestamp() > _START_UP_S


def _trouble(compute: Compute, vm: Item) -> str | None:
    assert vm.ref is not None
    return trouble_of(compute, vm.ref, vm.resource["status"], with_console=False)


def _by_its_files(marks: Sequence[Mark], now: float) -> tuple[bool, str]:
    if any(mark.is_newer for mark in marks):
        return False, "a newer release made it"
    url = next((mark.filestore for mark in marks if mark.filestore), None)
    if url is None:
        return True, "only its scheduler jobs are left"
    try:
        status = read_status(store := open_filestore(url))
        if status is None and store.exists(STATUS_PATH):
            raise DispatcherError("its status is damaged")
        if status and (status.is_live(now) or is_renewed(store, status)):
            return False, f"it is {status.state}"
    except (OSError, DispatcherError):
        if all(mark.deadline_at is not None and mark.deadline_at < now for mark in marks):
            return True, "its deadline has passed"
        return False, f"{url} cannot be read, and its deadline has not passed"
    return True, "it has ended" if status and status.has_ended else "its dispatcher is dead"
