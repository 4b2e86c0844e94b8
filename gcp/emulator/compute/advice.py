"""Advice on Spot VMs: their prices, how often they are preempted, and whether they can be had."""

import time
from datetime import UTC, datetime

from gcp.emulator.compute import catalog
from gcp.emulator.compute.resources import LINKS
from gcp.emulator.errors import ApiError, Json, invalid, not_emulated, not_found
from gcp.emulator.rest.request import Handlers, Request, without_empty

# Invented, in dollars for an hour of one vCPU. Every region has the same.
_VCPU_USD = {"n2d": 0.012, "c3": 0.013, "t2d": 0.016, "t2a": 0.016, "e2": 0.02, "n2": 0.023}
_OTHER_VCPU_USD = 0.025
_PREEMPTED_SHARE = 0.05
_OBTAINABILITY = 0.9


class Advice:
    def __init__(self) -> None:
        self._opened_at = time.time()

    def handlers(self) -> Handlers:
        return {
            "compute.advice.capacity": self._capacity,
            "compute.advice.capacityHistory": self._history,
        }

    def _history(self, request: Request) -> Json:
        _admit(request)
        body, settings = request.body, request.settings
        machine = _machine(body["instanceProperties"].get("machineType", ""))
        where = body.get("locationPolicy", {}).get("location", f"regions/{request['region']}")
        scope = "/".join(where.split("/")[-2:])
        if scope != f"regions/{request['region']}":
            _zone(request, where)
        reply: Json = {
            "machineType": machine.name,
            "location": f"{LINKS}projects/{request.project}/{scope}",
        }
        if "PRICE" in body.get("types", ()):
            reply["priceHistory"] = self._prices(request, machine)
        if "PREEMPTION" in body.get("types", ()):
            share = settings.preempted_shares.get(machine.name, _PREEMPTED_SHARE)
            interval = _interval(self._opened_at, None)
            reply["preemptionHistory"] = [{"interval": interval, "preemptionRate": share}]
        return without_empty(reply)

    def _prices(self, request: Request, machine: catalog.MachineType) -> list[Json]:
        if "custom" in machine.name:
            return []
        usual = machine.cpus * _VCPU_USD.get(machine.series, _OTHER_VCPU_USD)
        steps = [(self._opened_at, request.settings.spot_prices.get(machine.name, usual))]
        steps += request.settings.price_changes.get(machine.name, ())
        ends = [*(at for at, _ in steps[1:]), None]
        return [
            {"interval": _interval(at, end), "listPrice": _money(usd)}
            for (at, usd), end in zip(steps, ends, strict=True)
        ]

    def _capacity(self, request: Request) -> Json:
        _admit(request)
        body, settings = request.body, request.settings
        selections = body.get("instanceFlexibilityPolicy", {}).get("instanceSelections", {})
        types = [name for each in selections.values() for name in each.get("machineTypes", ())]
        zones = body.get("distributionPolicy", {}).get("zones", ())
        if len(types) != 1 or len(zones) != 1:
            raise not_emulated("advice on anything but one machine type in one zone")
        if body.get("size", 0) < 1:
            raise invalid("size", body.get("size", 0), "It must be at least 1.")
        machine, zone = _machine(types[0]), _zone(request, zones[0].get("zone", ""))
        shard = {
            "zone": zone,
            "machineType": machine.name,
            "instanceCount": body["size"],
            "provisioningModel": "SPOT",
        }
        scores = {"obtainability": settings.obtainability.get(zone, _OBTAINABILITY)}
        return {"recommendations": [{"scores": scores, "shards": [shard]}]}


def _admit(request: Request) -> None:
    if not request.settings.gives_advice:
        raise ApiError(403, f"Required '{request.method.id}' permission for this resource.")
    if request["region"] not in catalog.REGIONS:
        raise not_found(f"projects/{request.project}/regions/{request['region']}")
    scheduling = request.body.get("instanceProperties", {}).get("scheduling", {})
    if (model := scheduling.get("provisioningModel")) != "SPOT":
        raise invalid("instanceProperties.scheduling.provisioningModel", model, "It must be SPOT.")


def _machine(name: str) -> catalog.MachineType:
    if (machine := catalog.find_machine_type(name)) is None:
        raise invalid("machineType", name, "There is no such machine type.")
    return machine


def _zone(request: Request, url: str) -> str:
    *_, kind, zone = f"/{url}".split("/")
    if kind != "zones" or zone not in catalog.REGIONS[request["region"]]:
        raise invalid("zone", url, "It must be the URL of a zone in this region.")
    return zone


def _interval(start: float, end: float | None) -> Json:
    def text(at: float) -> str:
        return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    return without_empty({"startTime": text(start), "endTime": end and text(end)})


def _money(usd: float) -> Json:
    units = int(usd)
    return {"currencyCode": "USD", "units": str(units), "nanos": round((usd - units) * 1e9)}
