"""A VM's own metadata server."""

import json
import re
import secrets
import threading
import zlib
from typing import Any
from urllib.parse import parse_qsl, unquote

from gcp.emulator.access import project_number
from gcp.emulator.errors import Json
from gcp.emulator.guest.hardware import Hardware
from gcp.emulator.rest.listener import HttpRequest, HttpResponse, Listener

_ROOT = "/computeMetadata/v1/"


class MetadataServer:
    def __init__(self, hardware: Hardware) -> None:
        self._tree = _describe(hardware)
        self._changed = threading.Condition()
        self._closed = False
        self._listener = Listener(hardware.address, 0, self._respond)
        self.address = self._listener.address

    def announce_preemption(self) -> None:
        with self._changed:
            self._tree["instance"]["preempted"] = "TRUE"
            self._changed.notify_all()

    def close(self) -> None:
        self._listener.close()
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _respond(self, request: HttpRequest) -> HttpResponse:
        path, _, query_text = request.target.partition("?")
        query = dict(parse_qsl(query_text))
        if path == "/":
            return _reply(200, "computeMetadata/\n")
        if request.headers.get("metadata-flavor") != "Google":
            return _reply(403, "Missing Metadata-Flavor:Google header.\n")
        if request.verb != "GET":
            return _reply(405, "Method not allowed.\n")
        if not re.fullmatch(r"[1-9]\d{0,5}", query.get("timeout_sec", "1")):
            return _reply(400, "timeout_sec must be a positive integer.\n")
        with self._changed:
            first = self._read(path, query)
            if first.status == 200 and query.get("wait_for_change", "").lower() == "true":
                seen = query.get("last_etag", first.headers["ETag"])
                self._changed.wait_for(
                    lambda: self._closed or self._read(path, query).headers["ETag"] != seen,
                    int(query["timeout_sec"]) if "timeout_sec" in query else None,
                )
            return self._read(path, query)

    def _read(self, path: str, query: dict[str, str]) -> HttpResponse:
        node: Any = self._tree if path.startswith(_ROOT) else None
        names = [unquote(name) for name in path.removeprefix(_ROOT).split("/") if name]
        for name in names:
            node = _entries(node).get(name)
        if node is None:
            return _reply(404, "Not found.\n")
        if isinstance(node, _Token):
            return _reply(200, json.dumps(node.grant), "application/json")
        is_folder = bool(_entries(node)) or node == {}
        if query.get("alt") == "json" or (
            is_folder and query.get("recursive", "").lower() == "true"
        ):
            verbatim = names[-1:] in (["attributes"], ["service-accounts"])
            return _reply(200, json.dumps(_as_json(node, verbatim)), "application/json")
        if is_folder:
            lines = (name + "/" * bool(_entries(item)) for name, item in _entries(node).items())
            return _reply(200, "".join(f"{line}\n" for line in sorted(lines)))
        if isinstance(node, tuple):
            return _reply(200, "".join(f"{line}\n" for line in node))
        return _reply(200, str(node))


class _Token:
    """Served by its own path only, and never in a recursive reply."""

    def __init__(self) -> None:
        token = f"emulated-{secrets.token_hex(8)}"
        self.grant = {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}


def _describe(hardware: Hardware) -> Json:
    instance, number = hardware.instance, project_number(hardware.project)
    zone = instance["zone"].rpartition("/")[2]
    machine_type = instance["machineType"].rpartition("/")[2]
    accounts = {}
    if account := hardware.service_account:
        entry = {
            "aliases": ("default",),
            "email": account["email"],
            "scopes": tuple(account.get("scopes", ())),
            "token": _Token(),
        }
        accounts = {"default": entry, account["email"]: entry}
    return {
        "instance": {
            "attributes": hardware.attributes,
            "cpu-platform": instance["cpuPlatform"],
            "hostname": f"{hardware.name}.{zone}.c.{hardware.project}.internal",
            "id": int(instance["id"]),
            "machine-type": f"projects/{number}/machineTypes/{machine_type}",
            "maintenance-event": "NONE",
            "name": hardware.name,
            "network-interfaces": [{"ip": hardware.address}],
            "preempted": "FALSE",
            "scheduling": {"preemptible": str(instance["scheduling"]["preemptible"]).upper()},
            "service-accounts": accounts,
            "zone": f"projects/{number}/zones/{zone}",
        },
        "project": {"project-id": hardware.project, "numeric-project-id": number},
        "universe": {"universe-domain": "googleapis.com"},
    }


def _entries(node: object) -> Json:
    if isinstance(node, list):
        return {str(index): item for index, item in enumerate(node)}
    return node if isinstance(node, dict) else {}


def _as_json(node: object, verbatim: bool = False) -> object:
    """JSON replies spell Google's own keys in camel case, and leave the user's alone."""
    if isinstance(node, list):
        return [_as_json(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        name if verbatim else re.sub("-(.)", lambda found: found[1].upper(), name): _as_json(
            item, name in ("attributes", "service-accounts")
        )
        for name, item in node.items()
        if not isinstance(item, _Token)
    }


def _reply(status: int, text: str, content_type: str = "application/text") -> HttpResponse:
    data = text.encode()
    etag = f"{zlib.crc32(data):016x}"
    headers = {"Metadata-Flavor": "Google", "Content-Type": content_type, "ETag": etag}
    return HttpResponse(status, data, headers)
