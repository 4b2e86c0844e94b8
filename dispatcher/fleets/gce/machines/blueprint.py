"""The bodies of the Compute Engine resources that a run is made of. Nothing here makes a call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from dispatcher.config import Experiment
from dispatcher.config.families import ARM, architecture_of
from dispatcher.fleets.gce.machines import boot
from dispatcher.fleets.gce.machines.hardware import (
    default_disk_type,
    takes_min_cpu_platform,
    worker_scheduling,
)
from dispatcher.fleets.gce.machines.images import ArmImages
from dispatcher.fleets.gce.machines.machine_types import dispatcher_machine_type
from dispatcher.fleets.gce.ownership import Mark, VmSpec
from dispatcher.planning.pools import region_of
from gcp.compute import Collection, Ref
from gcp.discovery import Json
from measurer.shared.tasks import digest_of

REDIS_PORT = 6379
# Past the deadline, the dispatcher has this long to remove everything and write the report.
WIND_DOWN_S = 900
DISPATCHER_DISK_GB = 20
# A short `boot_timeout` is meant for workers, and the dispatcher's image is three times as large.
LEAST_DISPATCHER_START_S = 30.0


def network_path(experiment: Experiment) -> str:
    return _in_full(experiment, experiment.network or "default", "global/networks")


def subnetwork_path(experiment: Experiment, zone: str) -> str | None:
    name = experiment.subnetwork
    return name and _in_full(experiment, name, f"regions/{region_of(zone)}/subnetworks")


def _in_full(experiment: Experiment, given: str, collection: str) -> str:
    path = given.rpartition("/compute/v1/")[2] if "/" in given else f"{collection}/{given}"
    return path if path.startswith("projects/") else f"projects/{experiment.cloud_project}/{path}"


def worker_disk_gb(experiment: Experiment) -> int:
    return max(10, math.ceil(experiment.runner_disk_size / 2**30))


def dispatcher_start_s(experiment: Experiment) -> float:
    return max(experiment.boot_timeout, LEAST_DISPATCHER_START_S)


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    experiment: Experiment
    mark: Mark
    os_image: str
    worker_image: str
    worker_account: str
    dispatcher_account: str
    arm: ArmImages | None = None
    lacking: frozenset[tuple[str, str]] = frozenset()  # a zone, and a type that it does not have

    @property
    def _worker_tag(self) -> str:
        return f"{self.mark.owner.stem}-worker"

    def template(self, zone: str, spec: VmSpec, *, without: Sequence[str] = ()) -> tuple[Ref, Json]:
        """A template cannot be changed, so its name holds a digest of what it makes.

        `without` names fields of `scheduling` that Google has refused.
        """
        experiment = self.experiment
        arguments = [
            *("run", "--filestore", str(self.mark.filestore), "--instance-from-metadata"),
            *("--lane", spec.lane, "--slots", str(spec.slots)),
            *("--zone", zone, "--machine-type", spec.machine_type),
            *(["--watch-preemption"] if spec.spot else []),
        ]
        images = self.arm if self.arm and architecture_of(spec.machine_type) == ARM else self
        properties = self._machine(
            zone,
            os_image=images.os_image,
            account=self.worker_account,
            tag=self._worker_tag,
            disk_gb=worker_disk_gb(experiment),
            disk_type=experiment.runner_disk_type or default_disk_type(spec.machine_type),
            user_data=boot.worker_user_data(
                images.worker_image,
                arguments,
                start_s=experiment.boot_timeout,
                seccomp=experiment.container_seccomp,
            ),
        )
        properties["machineType"] = spec.machine_type
        scheduling = worker_scheduling(
            spec.machine_type, spot=spec.spot, wants_notice=bool(experiment.checkpoint)
        )
        properties["scheduling"] = {k: v for k, v in scheduling.items() if k not in without}
        if experiment.min_cpu_platform and takes_min_cpu_platform(spec.machine_type):
            properties["minCpuPlatform"] = experiment.min_cpu_platform
        name = f"{self.mark.owner.stem}-{digest_of(properties)}"
        body = {"description": self.mark.text(), "properties": properties}
        return Ref(Collection.TEMPLATES, name), body

    def group_ref(self, zone: str, spec: VmSpec, number: int) -> Ref:
        digest = digest_of([spec.machine_type, spec.spot, spec.slots])[:6]
        name = f"{self.mark.owner.stem}-{spec.lane}-{digest}-{number}"
        return Ref(Collection.GROUPS, name, zone)

    def group(self, spec: VmSpec, template_path: str) -> Json:
        """A group that does nothing by itself: the loop names each VM that comes or goes."""
        return {
            "description": msgspec.structs.replace(self.mark, spec=spec).text(),
            "baseInstanceName": self.mark.owner.stem,
            "instanceTemplate": template_path,
            "targetSize": 0,
            "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
            "updatePolicy": {"type": "OPPORTUNISTIC"},
        }

    def dispatcher_vm(
        self, zone: str, image: str, arguments: Sequence[str], *, lifetime_s: float
    ) -> Json:
        name = self.mark.owner.dispatcher_vm
        machine = self._machine(
            zone,
            os_image=self.os_image,
            account=self.dispatcher_account,
            tag=name,
            disk_gb=DISPATCHER_DISK_GB,
            disk_type=f"zones/{zone}/diskTypes/pd-balanced",  # only a template takes a bare name
            user_data=boot.dispatcher_user_data(
                image, arguments, redis_port=REDIS_PORT, start_s=dispatcher_start_s(self.experiment)
            ),
        )
        return machine | {
            "name": name,
            "machineType": f"zones/{zone}/machineTypes/{dispatcher_machine_type(self.experiment)}",
            "scheduling": {
                "provisioningModel": "STANDARD",
                "maxRunDuration": {"seconds": str(math.ceil(max(lifetime_s, 0)) + WIND_DOWN_S)},
                "instanceTerminationAction": "DELETE",
            },
            "description": self.mark.text(),
        }

    def firewall(self, network: str, dispatcher_vm: str) -> tuple[Ref, Json]:
        """Lets this run's workers, and no other VMs, through to Redis."""
        body = {
            "network": network,
            "direction": "INGRESS",
            "allowed": [{"IPProtocol": "tcp", "ports": [str(REDIS_PORT)]}],
            "sourceTags": [self._worker_tag],
            "targetTags": [dispatcher_vm],
        }
        name = f"{self.mark.owner.stem}-redis-{digest_of(body)[:8]}"
        return Ref(Collection.FIREWALLS, name), body | {"description": self.mark.text()}

    def _machine(
        self,
        zone: str,
        *,
        os_image: str,
        account: str,
        tag: str,
        disk_gb: int,
        disk_type: str | None,
        user_data: str,
    ) -> Json:
        labels = self.experiment.labels | self.mark.owner.labels
        disk = {"sourceImage": os_image, "diskSizeGb": str(disk_gb), "labels": labels}
        if disk_type:
            disk["diskType"] = disk_type
        metadata = {"user-data": user_data, "cos-update-strategy": "update_disabled"}
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        return {
            "labels": labels,
            "tags": {"items": [tag]},
            # Many organisations refuse a VM without it.
            "shieldedInstanceConfig": {"enableSecureBoot": True},
            "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
            "networkInterfaces": [self._interface(zone)],
            "serviceAccounts": [{"email": account, "scopes": scopes}],
            "metadata": {"items": [{"key": k, "value": v} for k, v in metadata.items()]},
        }

    def _interface(self, zone: str) -> Json:
        interface: Json = {}
        if subnetwork := subnetwork_path(self.experiment, zone):
            interface["subnetwork"] = subnetwork
        if self.experiment.network or not subnetwork:
            interface["network"] = network_path(self.experiment)
        if self.experiment.external_ip:
            interface["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT", "name": "External NAT"}]
        return interface
