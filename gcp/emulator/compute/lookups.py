"""What a project has from the start: zones, quotas, machine types, networks and images."""

from gcp.emulator.access import default_service_account, project_number
from gcp.emulator.compute import catalog
from gcp.emulator.compute.lifecycle import Lifecycle
from gcp.emulator.compute.resources import LINKS, Address, scope_of
from gcp.emulator.errors import Json, not_found
from gcp.emulator.rest.request import Handlers, Request

_AMPLE = 100_000


class Lookups:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle

    def handlers(self) -> Handlers:
        return {
            "compute.projects.get": self._project,
            "compute.regions.get": self._region,
            "compute.zones.get": lambda request: _zone(request.project, request["zone"]),
            "compute.machineTypes.get": self._machine_type,
            "compute.networks.get": self._network,
            "compute.subnetworks.get": self._subnetwork,
            "compute.images.get": lambda request: self._image(request, request["image"]),
            "compute.images.getFromFamily": self._image_of_family,
        }

    def _project(self, request: Request) -> Json:
        project = request.project
        return {
            "kind": "compute#project",
            "name": project,
            # As at Google, this is not the project's number.
            "id": str(project_number(project) * 7_654_321),
            "selfLink": f"{LINKS}projects/{project}",
            "defaultServiceAccount": default_service_account(project),
            "quotas": [_reported_quota(request, "CPUS_ALL_REGIONS")],
        }

    def _region(self, request: Request) -> Json:
        name, project = request["region"], f"projects/{request.project}"
        if name not in catalog.REGIONS:
            raise not_found(f"{project}/regions/{name}")
        region = {
            "kind": "compute#region",
            "name": name,
            "status": "UP",
            "selfLink": f"{LINKS}{project}/regions/{name}",
            "zones": [f"{LINKS}{project}/zones/{zone}" for zone in catalog.REGIONS[name]],
        }
        if not request.settings.report_quotas:
            warning = {"code": "QUOTA_INFO_UNAVAILABLE", "message": "Quotas are not available."}
            return {**region, "quotaStatusWarning": warning}
        limit = _AMPLE if request.settings.quota_cpus is None else request.settings.quota_cpus
        usage = self._lifecycle.cpus_in_use(request.project, name)
        quotas = [{"metric": name, "limit": limit, "usage": usage} for name in catalog.CPU_QUOTAS]
        # A project that never asked for it has none, and its Spot VMs use the ordinary quota.
        quotas.append({"metric": "PREEMPTIBLE_CPUS", "limit": 0, "usage": 0})
        quotas += (_reported_quota(request, disks) for disks in ("SSD_TOTAL_GB", "HDB_TOTAL_GB"))
        return {**region, "quotas": quotas}

    def _machine_type(self, request: Request) -> Json:
        address = _address(request, "machineTypes", request["machineType"])
        machine = catalog.find_machine_type(address.name)
        if machine is None:
            raise not_found(str(address))
        return {
            **_identity("machineType", address),
            "zone": address.zone,
            "guestCpus": machine.cpus,
            "memoryMb": machine.memory_mb,
            "isSharedCpu": machine.shared_core,
            "architecture": "ARM64" if machine.is_arm else "X86_64",
        }

    def _network(self, request: Request) -> Json:
        address = _address(request, "networks", request["network"])
        if address.name in request.settings.missing_networks:
            raise not_found(str(address))
        subnetworks = [
            Address(address.project, f"regions/{region}", "subnetworks", address.name).link
            for region in catalog.REGIONS
        ]
        identity = _identity("network", address)
        return {**identity, "autoCreateSubnetworks": True, "subnetworks": subnetworks}

    def _subnetwork(self, request: Request) -> Json:
        address = _address(request, "subnetworks", request["subnetwork"])
        if address.name in request.settings.missing_networks:
            raise not_found(str(address))
        return {
            **_identity("subnetwork", address),
            "region": address.scope_link,
            "network": Address(address.project, "global", "networks", address.name).link,
            "ipCidrRange": "127.0.0.0/8",
            "privateIpGoogleAccess": request.settings.private_google_access,
        }

    def _image_of_family(self, request: Request) -> Json:
        family = request["family"]
        if request.settings.lacks_image(
            f"projects/{request.project}/global/images/family/{family}"
        ):
            raise not_found(f"projects/{request.project}/global/images/family/{family}")
        return {**self._image(request, f"{family[:54]}-emulated"), "family": family}

    def _image(self, request: Request, name: str) -> Json:
        address = _address(request, "images", name)
        if request.settings.lacks_image(str(address)):
            raise not_found(str(address))
        return {
            **_identity("image", address),
            "status": "READY",
            "diskSizeGb": "10",
            "architecture": "ARM64" if "arm64" in name else "X86_64",
        }


def _reported_quota(request: Request, metric: str) -> Json:
    limit = request.settings.reported_quotas.get(metric, _AMPLE)
    return {"metric": metric, "limit": limit, "usage": 0}


def _address(request: Request, collection: str, name: str) -> Address:
    return Address(request.project, scope_of(request), collection, name)


def _identity(kind: str, address: Address) -> Json:
    return {"kind": f"compute#{kind}", "name": address.name, "selfLink": address.link}


def _zone(project: str, name: str) -> Json:
    if name not in catalog.ZONES:
        raise not_found(f"projects/{project}/zones/{name}")
    return {
        "kind": "compute#zone",
        "name": name,
        "status": "UP",
        "selfLink": f"{LINKS}projects/{project}/zones/{name}",
        "region": f"{LINKS}projects/{project}/regions/{catalog.ZONES[name]}",
    }
