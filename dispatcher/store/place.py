"""Where a run's workers are. Each kind of place has one backend, which `fleets/choose.py` picks."""

from msgspec import Struct

from dispatcher.config import Experiment


class _Place(Struct, frozen=True, tag_field="kind"):
    """The registry stores it, so that a command can find a run's machines without its file."""


class ThisMachine(_Place, frozen=True, tag="local"):
    pass


class ComputeEngine(_Place, frozen=True, tag="gce"):
    project: str

    @property
    def machines(self) -> str:
        """What a run may leave behind in this place, in the words of an error message."""
        return f"VMs in {self.project}"


class SshHosts(_Place, frozen=True, tag="ssh"):
    @property
    def machines(self) -> str:
        return "workers on its hosts"


class SlurmCluster(_Place, frozen=True, tag="slurm"):
    @property
    def machines(self) -> str:
        return "Slurm jobs"


Place = ThisMachine | ComputeEngine | SshHosts | SlurmCluster


def place_of(experiment: Experiment) -> Place:
    if experiment.hosts:
        return SshHosts()
    if experiment.slurm:
        return SlurmCluster()
    if experiment.local_experiment or experiment.cloud_project is None:
        return ThisMachine()
    return ComputeEngine(experiment.cloud_project)
