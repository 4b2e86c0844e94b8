"""What Google says of an experiment's machine types: their sizes, and the zones that have them."""

from collections.abc import Mapping
from dataclasses import dataclass

from dispatcher.config import Experiment, machine_types_in
from dispatcher.config.families import ARM, architecture_of
from dispatcher.fleets.gce.machines.machine_types import pools_for, refusal, vcpus_by_name
from gcp.compute import Compute
from gcp.discovery import Json
from gcp.errors import CloudError, Kind


@dataclass(frozen=True)
class Offers:
    shapes: Mapping[str, Json]  # by machine type
    lacking: frozenset[tuple[str, str]]  # a zone, and a type that it does not have

    @property
    def vcpus(self) -> dict[str, int]:
        """A shared core counts as one, whatever the guest sees."""
        return {
            machine: 1
            if shape.get("isSharedCpu") or vcpus_by_name(machine) == 1
            else int(shape["guestCpus"])
            for machine, shape in self.shapes.items()
        }


def checked_offers(compute: Compute, experiment: Experiment) -> Offers:
    """An only type must be in every zone. Each of several must be in one at least."""
    types, zones = machine_types_in(experiment), experiment.cloud_compute_zone
    shapes: dict[str, Json] = {}
    lacking = set()
    for machine in types:
        for zone in zones:
            try:
                shapes[machine] = compute.machine_type(zone, machine)
            except CloudError as error:
                if error.kind not in (Kind.NOT_FOUND, Kind.INVALID):
                    raise
                lacking.add((zone, machine))
                if len(types) == 1 or lacking >= {(each, machine) for each in zones}:
                    command = f"gcloud compute machine-types list --filter=name={machine}"
                    problem = f"{zone} has no {machine}: {error}"
                    raise refusal(
                        "runner_machine_type", problem, f"see `{command}` for its zones"
                    ) from error
        _check_shape(machine, shapes[machine])
    offers = Offers(shapes, frozenset(lacking))
    pools_for(experiment, offers.vcpus)
    return offers


def _check_shape(machine: str, shape: Json) -> None:
    """For a family that is newer than this release, whose name therefore tells us nothing."""
    if shape.get("accelerators"):
        problem = f"{machine} has GPUs or TPUs, for which no driver is installed"
        raise refusal("runner_machine_type", problem, "choose a type without them")
    if shape.get("architecture") == "ARM64" and architecture_of(machine) != ARM:
        problem = f"{machine} is of an Arm family that this release does not know"
        raise refusal("runner_machine_type", problem, "choose a t2a, c4a or n4a type")
