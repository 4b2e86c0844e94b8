"""The rules for a VM's properties that the discovery document gives only in prose, if at all."""

import re

from gcp.emulator.compute.catalog import MachineType, find_machine_type
from gcp.emulator.compute.resources import NAME, Address, parse_reference
from gcp.emulator.errors import ApiError, Json, invalid, not_emulated, not_found, required
from gcp.emulator.labels import check_labels
from gcp.emulator.rest.request import Request

_TIME_LIMITS_S = range(30, 120 * 86400 + 1)


def is_spot(scheduling: Json) -> bool:
    return scheduling.get("provisioningModel") == "SPOT"


def seconds_of(scheduling: Json, field: str) -> int:
    return int(scheduling.get(field, {}).get("seconds", 0))


def check_properties(where: str, properties: Json, request: Request) -> None:
    """`machineType` and `diskType` are bare names here, as in a template."""
    machine = find_machine_type(properties["machineType"])
    if machine is None:
        raise invalid(f"{where}.machineType", properties["machineType"], "No such machine type.")
    check_labels(f"{where}.labels", properties.get("labels", {}))
    _check_metadata(f"{where}.metadata", properties.get("metadata", {}).get("items", []))
    _check_disks(f"{where}.disks", properties.get("disks", []), machine, request.project)
    _check_scheduling(f"{where}.scheduling", properties.get("scheduling", {}), machine, request)
    _check_processor(where, properties, machine)
    _check_accounts(f"{where}.serviceAccounts", properties.get("serviceAccounts", []))
    cards = properties.get("networkInterfaces")
    if not cards:
        raise invalid(f"{where}.networkInterfaces", "", "At least one interface is required.")
    for card in cards:
        for address in networks_of(card, request.project):
            if address.name in request.settings.missing_networks:
                raise not_found(str(address))
        if card.get("nicType") == "VIRTIO_NET" and machine.family.default_disk != "pd-standard":
            raise invalid(
                f"{where}.networkInterfaces", "VIRTIO_NET", f"{machine.name} needs GVNIC."
            )


def networks_of(card: Json, project: str) -> list[Address]:
    """An interface's network, and its subnetwork if it names one."""
    network = card.get("network", "global/networks/default")
    found = [parse_reference("networkInterfaces.network", network, "networks", project)]
    if subnetwork := card.get("subnetwork"):
        where = "networkInterfaces.subnetwork"
        found.append(parse_reference(where, subnetwork, "subnetworks", project))
    return found


def check_region(properties: Json, project: str, zone: str) -> None:
    for card in properties["networkInterfaces"]:
        for subnetwork in networks_of(card, project)[1:]:
            if subnetwork.scope != f"regions/{zone.rpartition('-')[0]}":
                why = f"The subnetwork is not in the region of {zone}."
                raise invalid("networkInterfaces.subnetwork", subnetwork, why)


def _check_metadata(where: str, items: list[Json]) -> None:
    seen, total = set(), 0
    for item in items:
        key, size = item.get("key", ""), len(item.get("value", "").encode())
        if not re.fullmatch(r"[-\w]{1,127}", key, re.ASCII) or key in seen:
            raise invalid(where, key, "Keys must be unique, and under 128 of [a-zA-Z0-9-_].")
        if size > 262_144:
            raise ApiError(413, f"Value for '{where}.{key}' is too large.", "fieldSizeTooLarge")
        seen.add(key)
        total += len(key) + size
    if total >= 512 * 1024:
        raise ApiError(413, f"Value for '{where}' is too large.", "fieldSizeTooLarge")


def _check_disks(where: str, disks: list[Json], machine: MachineType, project: str) -> None:
    if not disks or not disks[0].get("boot"):
        raise invalid(where, "", "The first disk must be a boot disk.")
    if len(disks) > 1 or "source" in disks[0] or not disks[0].get("autoDelete"):
        raise not_emulated("any disk but a new boot disk with autoDelete")
    where += "[0].initializeParams"
    parameters = disks[0].get("initializeParams", {})
    if "sourceImage" not in parameters:
        raise required(f"{where}.sourceImage")
    image = parse_reference(f"{where}.sourceImage", parameters["sourceImage"], "images", project)
    if image.project == "cos-cloud" and ("arm64" in image.name) != machine.is_arm:
        raise invalid(f"{where}.sourceImage", image, f"{machine.name} has another architecture.")
    if int(parameters.get("diskSizeGb", 10)) < 10:
        raise invalid(f"{where}.diskSizeGb", parameters["diskSizeGb"], "Must be at least 10.")
    disk_type = parameters.get("diskType", machine.family.default_disk)
    if not machine.boots_from(disk_type):
        raise invalid(f"{where}.diskType", disk_type, f"{machine.name} cannot boot from it.")
    check_labels(f"{where}.labels", parameters.get("labels", {}))


def _check_scheduling(where: str, scheduling: Json, machine: MachineType, request: Request) -> None:
    def refuse(field: str, why: str) -> ApiError:
        return invalid(f"{where}.{field}", scheduling.get(field, ""), why)

    model, spot = scheduling.get("provisioningModel"), is_spot(scheduling)
    if model not in (None, "SPOT", "STANDARD"):
        raise not_emulated(f"the provisioning model {model}")
    if "terminationTime" in scheduling or (scheduling.get("preemptible") and not spot):
        raise not_emulated("terminationTime and legacy preemptible VMs")
    if spot and scheduling.get("automaticRestart"):
        raise refuse("automaticRestart", "A preemptible VM cannot restart automatically.")
    if spot and scheduling.get("onHostMaintenance") == "MIGRATE":
        raise refuse("onHostMaintenance", "A preemptible VM must TERMINATE.")
    migrates = not spot and machine.series in request.settings.migrating_families
    if migrates and scheduling.get("onHostMaintenance") == "TERMINATE":
        why = f"OnHostMaintenance must be set to MIGRATE for machine type - {machine.name}."
        raise ApiError(400, why, "badRequest")
    if "preemptionNoticeDuration" in scheduling:
        notice_s = seconds_of(scheduling, "preemptionNoticeDuration")
        if not spot or notice_s not in (0, 120):
            raise refuse("preemptionNoticeDuration", "Only 0 or 120 s, and only for Spot VMs.")
    has_limit = "maxRunDuration" in scheduling
    if not spot and has_limit != ("instanceTerminationAction" in scheduling):
        raise refuse("instanceTerminationAction", "A standard VM has it just with a time limit.")
    if has_limit and seconds_of(scheduling, "maxRunDuration") not in _TIME_LIMITS_S:
        raise refuse("maxRunDuration", "Must be between 30 seconds and 120 days.")


def _check_processor(where: str, properties: Json, machine: MachineType) -> None:
    threads = properties.get("advancedMachineFeatures", {}).get("threadsPerCore")
    settable = machine.family.has_threads and not machine.shared_core and machine.cpus >= 2
    if threads is not None and (threads not in (1, 2) or not settable):
        field = f"{where}.advancedMachineFeatures.threadsPerCore"
        raise invalid(field, threads, f"{machine.name} does not support that.")
    platform = properties.get("minCpuPlatform")
    if platform and (machine.series == "e2" or machine.shared_core or machine.is_arm):
        why = f"Setting minimum CPU platform is not supported for {machine.name}."
        raise ApiError(400, why, "badRequest")


def _check_accounts(where: str, accounts: list[Json]) -> None:
    if len(accounts) > 1:
        raise invalid(where, "", "Only one service account is supported.")
    for account in accounts:
        email = account.get("email", "")
        if email != "default" and not re.fullmatch(r"[^@\s]+@\S+\.gserviceaccount\.com", email):
            raise invalid(f"{where}[0].email", email, "Must be a service account's address.")
        for scope in account.get("scopes", ()):
            if not scope.startswith("https://"):
                raise invalid(f"{where}[0].scopes", scope, "A scope must be a URL.")


def check_name(where: str, name: str) -> None:
    if not NAME.fullmatch(name):
        raise invalid(where, name, f"Must be a match of regex '{NAME.pattern}'")
