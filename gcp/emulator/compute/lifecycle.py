"""How VMs start, stop, are preempted and go away. Callers hold the timeline's lock."""

from collections.abc import Callable
from pathlib import Path

from gcp.emulator.compute.instance import Instance
from gcp.emulator.compute.operations import Done, Operations
from gcp.emulator.compute.properties import seconds_of
from gcp.emulator.compute.resources import Address, Collection
from gcp.emulator.errors import Json, OperationError
from gcp.emulator.guest.boot import Boot
from gcp.emulator.guest.console import Console
from gcp.emulator.guest.disk import Disk
from gcp.emulator.guest.hardware import Hardware
from gcp.emulator.settings import EmulatorSettings
from gcp.emulator.timeline import Timeline


def _nothing() -> None:
    pass


class Lifecycle:
    def __init__(
        self, timeline: Timeline, settings: EmulatorSettings, operations: Operations, consoles: Path
    ) -> None:
        self.instances = Collection[Instance]("instances", "Instance")
        self.endpoint = ""
        self._timeline = timeline
        self._settings = settings
        self._operations = operations
        self._consoles = consoles
        timeline.each_tick(self.enforce_time_limits)

    def define(self, address: Address, properties: Json, group: Address | None = None) -> Instance:
        return Instance(
            address=address,
            body=properties,
            created=self._timeline.now(),
            settings=self._settings,
            console=Console(self._consoles / f"{address.name}.log"),
            group=group,
        )

    def cpus_in_use(self, project: str, region: str) -> int:
        return sum(
            instance.machine.cpus
            for instance in self.instances
            if instance.holds_cpus
            and (instance.address.project, instance.region) == (project, region)
        )

    def start(self, instance: Instance, then: Done = _nothing) -> None:
        """Raises `OperationError` if there is no room. `then` runs even if the start is cut off."""
        self._check_start(instance)
        instance.holds_cpus = True
        boot_s = self._settings.boot_s

        def stage() -> None:
            instance.status = "STAGING"

        self._later(instance, boot_s / 2, stage)
        self._later(instance, boot_s, lambda: self._run(instance))
        self._timeline.after(boot_s, then)

    def stop(self, instance: Instance, then: Done = _nothing, *, gently: bool = True) -> None:
        instance.epoch += 1
        instance.status = "STOPPING"
        instance.when_off.append(then)
        if instance.boot is None:
            self._powered_off(instance)
        elif gently:
            instance.boot.power_off()
        else:
            instance.boot.cut_power()

    def delete(self, instance: Instance, then: Done = _nothing, *, gently: bool = True) -> None:
        def remove() -> None:
            self.instances.remove(instance)
            if instance.disk:
                instance.disk.destroy()
            then()

        instance.ready = False
        self.stop(instance, remove, gently=gently)

    def reset(self, instance: Instance) -> None:
        """The API shows a VM as RUNNING throughout its reset."""
        if instance.boot:
            instance.resetting = True
            instance.boot.cut_power()

    def haunt(self, instance: Instance) -> None:
        """End the VM, but leave it in the listings."""
        instance.epoch += 1
        instance.ghost, instance.holds_cpus, instance.expires = True, False, None
        if instance.boot:
            instance.boot.cut_power()

    def preempt(self, instance: Instance, *, notice: bool = True) -> None:
        if instance.preempted or not instance.holds_cpus or instance.status == "STOPPING":
            return
        instance.preempted = True
        if self._settings.record_preemptions:
            event = "compute.instances.preempted"
            self._operations.record_event(instance, event, "Instance was preempted.")
        if notice and instance.boot:
            instance.boot.metadata.announce_preemption()
        if notice and seconds_of(instance.scheduling, "preemptionNoticeDuration"):
            # Shortened like the grace period, which stands for 30 s.
            self._later(instance, self._settings.preempt_grace_s, lambda: self._end(instance))
        else:
            self._end(instance, gently=notice)

    def enforce_time_limits(self) -> None:
        now = self._timeline.now()
        for instance in self.instances:
            if instance.expires and instance.expires <= now:
                instance.expires, instance.dropped = None, True
                self._end(instance)

    def close(self) -> None:
        """End every VM. Called without the lock, once nothing can start another."""
        with self._timeline.lock:
            instances = list(self.instances)
            boots = [boot for instance in instances if (boot := instance.boot)]
            for boot in boots:
                boot.cut_power()
        for boot in boots:
            boot.off.wait()
        for instance in instances:
            if instance.disk:
                instance.disk.destroy()

    def _end(self, instance: Instance, *, gently: bool = True) -> None:
        if instance.scheduling.get("instanceTerminationAction") == "DELETE":
            self.delete(instance, gently=gently)
        else:
            self.stop(instance, gently=gently)

    def _later(self, instance: Instance, delay_s: float, step: Callable[[], None]) -> None:
        epoch = instance.epoch

        def step_unless_overtaken() -> None:
            if instance.epoch == epoch and instance in self.instances:
                step()

        self._timeline.after(delay_s, step_unless_overtaken)

    def _run(self, instance: Instance) -> None:
        instance.status, instance.ready = "RUNNING", True
        if limit_s := seconds_of(instance.scheduling, "maxRunDuration"):
            instance.expires = self._timeline.now() + limit_s
        if instance.spot and self._settings.preempt_after_s is not None:
            self._later(instance, self._settings.preempt_after_s, lambda: self.preempt(instance))
        self._boot(instance)

    def _boot(self, instance: Instance) -> None:
        instance.boots += 1
        if not self._settings.run_processes:
            return
        instance.disk = instance.disk or Disk()
        hardware = Hardware(
            name=instance.address.name,
            address=instance.ip,
            project=instance.address.project,
            instance=instance.render(),
            in_group=instance.group is not None,
            disk=instance.disk,
            console=instance.console,
            endpoint=self.endpoint,
            settings=self._settings,
        )
        instance.boot = Boot(hardware, lambda: self._boot_ended(instance))

    def _boot_ended(self, instance: Instance) -> None:
        with self._timeline.lock:
            instance.boot = None
            if instance.status == "STOPPING" or not (instance.ghost or instance.resetting):
                self._powered_off(instance)
            elif instance.resetting:
                self._later(instance, self._settings.boot_s, lambda: self._boot(instance))
            instance.resetting = False

    def _powered_off(self, instance: Instance) -> None:
        instance.epoch += 1
        instance.status = "TERMINATED"
        # A time limit does not run on for a stopped VM, so nothing will delete it.
        instance.holds_cpus, instance.expires = False, None
        instance.ready = instance.ready or instance.boots == 0
        waiting, instance.when_off = instance.when_off, []
        for callback in waiting:
            callback()

    def _check_start(self, instance: Instance) -> None:
        settings, address, machine = self._settings, instance.address, instance.machine
        image = instance.body["disks"][0]["initializeParams"]["sourceImage"]
        if settings.lacks_image(image):
            raise OperationError("RESOURCE_NOT_FOUND", 404, f"The resource '{image}' was not found")
        if settings.member_error and instance.group:
            raise OperationError(settings.member_error, 400, "A failure injected by the emulator.")
        for constraint in sorted(settings.constraints):
            if _violates(instance.body, constraint):
                message = f"Constraint constraints/{constraint} violated for {address.project}."
                raise OperationError("CONDITION_NOT_MET", 412, message)
        limit = settings.quota_cpus
        if limit is not None and (
            self.cpus_in_use(address.project, instance.region) + machine.cpus > limit
        ):
            raise _quota_exceeded(machine.family.quota, limit, instance.region)
        if address.zone in settings.stockout_zones or machine.name in settings.stockout_types:
            raise OperationError(
                "ZONE_RESOURCE_POOL_EXHAUSTED",
                503,
                f"The zone 'projects/{address.project}/{address.scope}' does not have enough "
                "resources available to fulfill the request.",
            )


def _violates(properties: Json, constraint: str) -> bool:
    """Any constraint but these two refuses every VM."""
    if constraint == "compute.requireShieldedVm":
        return not properties.get("shieldedInstanceConfig", {}).get("enableSecureBoot")
    if constraint == "compute.vmExternalIpAccess":
        return any("accessConfigs" in card for card in properties["networkInterfaces"])
    return True


def _quota_exceeded(metric: str, limit: int, region: str) -> OperationError:
    info = {
        "metricName": f"compute.googleapis.com/{metric.lower()}",
        "limitName": f"{metric.replace('_', '-')}-per-project-region",
        "limit": limit,
        "dimensions": {"region": region},
    }
    message = f"Quota '{metric}' exceeded.  Limit: {limit}.0 in region {region}."
    return OperationError("QUOTA_EXCEEDED", 403, message, {"quotaInfo": info})


def already_exists(address: Address) -> OperationError:
    return OperationError(
        "RESOURCE_ALREADY_EXISTS", 409, f"The resource '{address}' already exists"
    )
