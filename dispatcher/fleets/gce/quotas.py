"""How many workers a region's quotas leave room for. A hint: a run works with what it gets."""

from dataclasses import dataclass

from dispatcher.config import Experiment
from dispatcher.fleets.gce.machine_types import family_of
from gcp.discovery import Json

# Of the dispatcher's own VM.
_TAKEN = {"CPUS": 2, "INSTANCES": 1, "IN_USE_ADDRESSES": 1}


@dataclass(frozen=True)
class Shortage:
    metric: str
    vms: int
    needed: float  # the limit that would let max_instances run


def shortages(experiment: Experiment, vcpus: int, region: Json) -> list[Shortage] | None:
    """None if the region reports no quotas."""
    quotas = {quota["metric"]: quota for quota in region.get("quotas", ())}
    if not quotas:
        return None
    family = family_of(experiment.first_machine_type)
    cpu_metric = "CPUS" if family in ("e2", "n1") else f"{family.upper()}_CPUS"
    # Spot VMs count against the ordinary quota until a project is given one of their own.
    if experiment.preemptible_runners and quotas.get("PREEMPTIBLE_CPUS", {}).get("limit"):
        cpu_metric = "PREEMPTIBLE_CPUS"
    per_vm = {cpu_metric: vcpus, "INSTANCES": 1, "IN_USE_ADDRESSES": int(experiment.external_ip)}
    found = []
    for metric, each in per_vm.items():
        if each and metric in quotas:
            used = quotas[metric].get("usage", 0) + _TAKEN.get(metric, 0)
            vms = max(0, int(quotas[metric].get("limit", 0) - used) // each)
            if vms < experiment.max_instances:
                found.append(Shortage(metric, vms, used + each * experiment.max_instances))
    return found
