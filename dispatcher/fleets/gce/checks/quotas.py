"""How many workers a region's quotas leave room for. A hint: a run works with what it gets."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dispatcher.config import Experiment, sizes_in
from dispatcher.config.families import family_of
from dispatcher.fleets.gce.machines.blueprint import DISPATCHER_DISK_GB, worker_disk_gb
from dispatcher.fleets.gce.machines.hardware import default_disk_type
from gcp.discovery import Json

# Of the dispatcher's own VM.
_TAKEN = {
    "CPUS": 2,
    "INSTANCES": 1,
    "IN_USE_ADDRESSES": 1,
    "CPUS_ALL_REGIONS": 2,
    "SSD_TOTAL_GB": DISPATCHER_DISK_GB,
}
_DISK_METRICS = {
    "pd-standard": "DISKS_TOTAL_GB",
    "pd-balanced": "SSD_TOTAL_GB",
    "pd-ssd": "SSD_TOTAL_GB",
    "hyperdisk-balanced": "HDB_TOTAL_GB",
}


@dataclass(frozen=True)
class Shortage:
    metric: str
    vms: int
    needed: float  # the limit that would let max_instances run
    has_others: bool = False  # a type that it does not limit may be used instead


def shortages(
    experiment: Experiment, vcpus: Mapping[str, int], region: Json, of_project: Sequence[Json] = ()
) -> list[Shortage] | None:
    """`vcpus` is by machine type. None if the region reports no quotas."""
    if not (quotas := _by_metric(region)):
        return None
    quotas |= {each["metric"]: each for each in of_project if each["metric"] == "CPUS_ALL_REGIONS"}
    by_type = {
        machine: list(_shortages_of(experiment, machine, count, quotas))
        for machine, count in vcpus.items()
    }
    barred = {machine for machine, found in by_type.items() if any(not s.vms for s in found)}
    has_others = bool(barred) and not any(
        barred.issuperset(size.machine_types) for size in sizes_in(experiment)
    )
    tightest: dict[str, Shortage] = {}
    for shortage in sorted(itertools.chain(*by_type.values()), key=lambda each: -each.needed):
        tightest.setdefault(shortage.metric, replace(shortage, has_others=has_others))
    return list(tightest.values())


def reports_vcpu_quota(experiment: Experiment, machine: str, region: Json) -> bool:
    """The newer families count against CPUS_PER_VM_FAMILY, which no region reports."""
    quotas = _by_metric(region)
    return _cpu_metric(experiment, machine, quotas) in quotas


def _by_metric(region: Json) -> dict[str, Json]:
    return {quota["metric"]: quota for quota in region.get("quotas", ())}


def _cpu_metric(experiment: Experiment, machine: str, quotas: Mapping[str, Json]) -> str:
    # Spot VMs count against the ordinary quota until a project is given one of their own.
    if experiment.preemptible_runners and quotas.get("PREEMPTIBLE_CPUS", {}).get("limit"):
        return "PREEMPTIBLE_CPUS"
    family = family_of(machine)
    return "CPUS" if family in ("e2", "n1", "f1", "g1") else f"{family.upper()}_CPUS"


def _shortages_of(
    experiment: Experiment, machine: str, vcpus: int, quotas: Mapping[str, Json]
) -> Iterator[Shortage]:
    cpu_metric = _cpu_metric(experiment, machine, quotas)
    per_vm = {cpu_metric: vcpus, "INSTANCES": 1, "IN_USE_ADDRESSES": int(experiment.external_ip)}
    per_vm["CPUS_ALL_REGIONS"] = vcpus
    disk = experiment.runner_disk_type or default_disk_type(machine) or "hyperdisk-balanced"
    if disk in _DISK_METRICS:
        per_vm[_DISK_METRICS[disk]] = worker_disk_gb(experiment)
    for metric, each in per_vm.items():
        if each and metric in quotas:
            used = quotas[metric].get("usage", 0) + _TAKEN.get(metric, 0)
            vms = max(0, int(quotas[metric].get("limit", 0) - used) // each)
            if vms < experiment.max_instances:
                yield Shortage(metric, vms, used + each * experiment.max_instances)
