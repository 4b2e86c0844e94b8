"""Compute Engine as a backend. Google's clients are imported only by the first call to them."""

import os
from collections.abc import Iterator

from dispatcher.config import (
    Experiment,
    LoadedExperiment,
    machine_types_in,
    sizes_in,
    written_secrets,
)
from dispatcher.config.secret_values import Secrets
from dispatcher.errors import UsageError
from dispatcher.fleets.backend import Backend, Capacity, Finding, Removal
from dispatcher.fleets.gce import dispatcher_vm, user_secrets
from dispatcher.fleets.gce.checks import doctor, readiness
from dispatcher.fleets.gce.cleanup import removal
from dispatcher.fleets.gce.machines.hardware import hardware_warnings
from dispatcher.fleets.gce.machines.machine_types import (
    overhead_per_hour,
    pools_for,
    price_warnings,
)
from dispatcher.fleets.gce.ownership import Owner
from dispatcher.fleets.gce.preflight import check_name_is_free, moved_tag_notes
from dispatcher.fleets.gce.site import cloud_site
from dispatcher.fleets.pace import CLOUD_PACE
from dispatcher.fleets.site import Site
from dispatcher.store.manifest import Manifest
from dispatcher.store.place import ComputeEngine
from dispatcher.store.registry import RunEntry
from dispatcher.store.status import Status
from dispatcher.wording import counted, listed
from gcp.clients import ENDPOINT_VARIABLE
from gcp.compute import Ref
from measurer.shared.secrets.placeholders import written_among
from measurer.shared.stored.filestore import Filestore


class GceBackend(Backend):
    pace = CLOUD_PACE
    runs_trials_here = False
    pause_warning = (
        "Its VMs still bill, and its deadline still holds. `dispatcher stop` removes them."
    )

    def __init__(
        self, entry: RunEntry, own_vm: Ref | None = None, schedule: str | None = None
    ) -> None:
        """`own_vm` is the dispatcher's VM, if this process is on it. Removal spares it.

        A run that a `schedule` started takes a copy of its secrets.
        """
        super().__init__(entry)
        self._schedule = schedule
        self._secrets: Secrets = {}
        assert isinstance(entry.place, ComputeEngine)
        self._project, self._own_vm = entry.place.project, own_vm
        self.remote = None if self.needs_this_machine else dispatcher_vm
        self.is_emulated = bool(os.environ.get(ENDPOINT_VARIABLE))

    def check(self, experiment: Experiment, cpus: frozenset[int] | None) -> list[str]:
        pools_for(experiment)
        cores = max(size.cores for size in sizes_in(experiment))
        if cpus is not None and len(cpus) < cores:
            remedy = f"give --cpus 0-{cores - 1} or more"
            raise UsageError(f"each trial needs {cores} cores\n  -> {remedy}")
        return price_warnings(experiment) + hardware_warnings(experiment)

    def check_name(self, experiment: Experiment) -> None:
        check_name_is_free(experiment, self.entry.filestore)

    def check_ready(self, loaded: LoadedExperiment) -> list[str]:
        return readiness.check_ready(loaded, here=self.remote is None)

    def examine(self, experiment: Experiment, file: str) -> Iterator[tuple[str, Finding]]:
        return doctor.examine(experiment)

    def capacity(self, experiment: Experiment) -> Capacity:
        pools = pools_for(experiment)
        return Capacity(pools, experiment.max_instances, overhead_per_hour(experiment))

    def describe(self, experiment: Experiment, *, emulated: bool = False) -> str:
        kind = "emulated " * emulated + ("Spot" if experiment.preemptible_runners else "standard")
        vms, zones = counted(experiment.max_instances, f"{kind} VM"), experiment.cloud_compute_zone
        types = ", ".join(machine_types_in(experiment))
        return f"on at most {vms} ({types}) in {listed(zones)}"

    def describe_size(self, instances: int) -> str:
        return counted(instances, "VM") if instances else ""

    def notes_on_resuming(self, manifest: Manifest) -> list[str]:
        return moved_tag_notes(manifest.experiment, self.entry.open())

    def open(self, manifest: Manifest, store: Filestore, redis_password: str | None) -> Site:
        secrets, vm = self.secrets(manifest.experiment), self._own_vm
        return cloud_site(manifest, store, redis_password=redis_password, secrets=secrets, vm=vm)

    def secrets(self, experiment: Experiment) -> Secrets:
        """They are remembered, since `notify` needs them after the run's secret has gone."""
        if self._own_vm is None:
            return super().secrets(experiment)
        self._secrets = self._secrets or user_secrets.fetch(experiment, Owner(self.entry.name))
        if self._schedule and not self._secrets:
            self._secrets = user_secrets.fetch(experiment, Owner(self._schedule, is_schedule=True))
        written_secrets.remember(self._secrets)
        # A file that an earlier release stored has its written secrets in it.
        return {**written_among(super().secrets(experiment)), **self._secrets}

    def find_filestore(self) -> str:
        return removal.find_filestore(self._project, self.entry.name) or self.entry.filestore

    def is_dispatcher_gone(self, status: Status | None) -> bool:
        return status is None or status.has_ended

    def leftovers(self) -> tuple[str, ...]:
        return removal.find_leftovers(self._project, self.entry.name, self.entry.filestore)

    def remove(self) -> Removal:
        return removal.remove_experiment(self._project, self.entry.name, spare=self._own_vm)
