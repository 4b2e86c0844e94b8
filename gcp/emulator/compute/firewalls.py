"""Firewall rules. They are checked and kept, but loopback traffic is not filtered."""

import ipaddress
import re
from dataclasses import dataclass

from gcp.emulator.compute.operations import Operations
from gcp.emulator.compute.properties import check_name
from gcp.emulator.compute.resources import Collection, Resource, parse_reference
from gcp.emulator.errors import Json, invalid, not_found
from gcp.emulator.rest.request import Handlers, Request

_PROTOCOLS = ("tcp", "udp", "icmp", "esp", "ah", "ipip", "sctp", "all")
_SOURCES = ("sourceRanges", "sourceTags", "sourceServiceAccounts")


@dataclass(eq=False, kw_only=True)
class Firewall(Resource):
    kind = "firewall"


class Firewalls:
    def __init__(self, operations: Operations) -> None:
        self.all = Collection[Firewall]("firewalls", "Firewall")
        self._operations = operations

    def handlers(self) -> Handlers:
        return {
            "compute.firewalls.insert": self._insert,
            "compute.firewalls.get": self.all.get,
            "compute.firewalls.list": self.all.listing,
            "compute.firewalls.delete": lambda r: self._operations.delete_from(r, self.all),
        }

    def _insert(self, request: Request) -> Json:
        body = {"direction": "INGRESS", "priority": 1000, "disabled": False, **request.body}
        reference = body.get("network", "global/networks/default")
        network = parse_reference("resource.network", reference, "networks", request.project)
        if network.name in request.settings.missing_networks:
            raise not_found(str(network))
        _check_rule(body)
        if body["direction"] == "INGRESS" and not any(map(body.get, _SOURCES)):
            body["sourceRanges"] = ["0.0.0.0/0"]
        firewall = Firewall(
            address=self.all.address(request, body["name"]),
            body={**body, "network": network.link},
            created=request.received_at,
        )
        return self._operations.insert(request, self.all, firewall)


def _check_rule(body: Json) -> None:
    if bool(body.get("allowed")) == bool(body.get("denied")):
        raise invalid("resource.allowed", "", "Exactly one of allowed and denied is needed.")
    if not 0 <= body["priority"] <= 65535:
        raise invalid("resource.priority", body["priority"], "Must be between 0 and 65535.")
    tags = body.get("sourceTags", []) + body.get("targetTags", [])
    accounts = body.get("sourceServiceAccounts", []) + body.get("targetServiceAccounts", [])
    if tags and accounts:
        raise invalid("resource", body["name"], "Tags and service accounts cannot share a rule.")
    for tag in tags:
        check_name("resource.tags", tag)
    for account in accounts:
        if "@" not in account:
            raise invalid("resource.serviceAccounts", account, "Must be an email address.")
    for block in body.get("sourceRanges", []) + body.get("destinationRanges", []):
        try:
            ipaddress.ip_network(block, strict=False)
        except ValueError:
            raise invalid("resource.ranges", block, "Must be a CIDR address range.") from None
    for entry in body.get("allowed") or body["denied"]:
        _check_ports(entry.get("IPProtocol", ""), entry.get("ports", []))


def _check_ports(protocol: str, ports: list[str]) -> None:
    if protocol not in _PROTOCOLS and not protocol.isdecimal():
        raise invalid("IPProtocol", protocol, "Must be a known protocol or its number.")
    for port in ports:
        found = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", port)
        in_range = found and int(found[1]) <= int(found[2] or found[1]) <= 65535
        if not in_range or protocol not in ("tcp", "udp", "sctp", "6", "17", "132"):
            raise invalid("ports", port, "Must be a port or a range, of TCP, UDP or SCTP.")
