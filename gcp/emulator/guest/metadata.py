"""A VM's own metadata server."""

import re
import threading
import zlib
from urllib.parse import parse_qsl, unquote

from gcp.emulator.access import project_number
from gcp.emulator.guest.hardware import Hardware
from gcp.emulator.rest.listener import HttpRequest, HttpResponse, Listener

_ROOT = "/computeMetadata/v1/"


class MetadataServer:
    def __init__(self, hardware: Hardware) -> None:
        self._values = _describe(hardware)
        self._changed = threading.Condition()
        self._closed = False
        self._listener = Listener(hardware.address, 0, self._respond)
        self.address = self._listener.address

    def announce_preemption(self) -> None:
        with self._changed:
            self._values["instance/preempted"] = "TRUE"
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
        if path.endswith("/") or query.keys() & {"alt", "recursive"}:
            return _reply(501, "The emulator serves only single values, as text.\n")
        with self._changed:
            first = self._read(path)
            if first.status == 200 and query.get("wait_for_change", "").lower() == "true":
                seen = query.get("last_etag", first.headers["ETag"])
                self._changed.wait_for(
                    lambda: self._closed or self._read(path).headers["ETag"] != seen,
                    int(query["timeout_sec"]) if "timeout_sec" in query else None,
                )
            return self._read(path)

    def _read(self, path: str) -> HttpResponse:
        value = self._values.get(unquote(path).removeprefix(_ROOT))
        return _reply(404, "Not found.\n") if value is None else _reply(200, value)


def _describe(hardware: Hardware) -> dict[str, str]:
    instance, number = hardware.instance, project_number(hardware.project)
    zone = instance["zone"].rpartition("/")[2]
    machine_type = instance["machineType"].rpartition("/")[2]
    return {
        **{f"instance/attributes/{key}": value for key, value in hardware.attributes.items()},
        "instance/cpu-platform": instance["cpuPlatform"],
        "instance/id": instance["id"],
        "instance/machine-type": f"projects/{number}/machineTypes/{machine_type}",
        "instance/name": hardware.name,
        "instance/network-interfaces/0/ip": hardware.address,
        "instance/preempted": "FALSE",
        "instance/zone": f"projects/{number}/zones/{zone}",
        "project/project-id": hardware.project,
    }


def _reply(status: int, text: str) -> HttpResponse:
    data = text.encode()
    etag = f"{zlib.crc32(data):016x}"
    headers = {"Metadata-Flavor": "Google", "Content-Type": "application/text", "ETag": etag}
    return HttpResponse(status, data, headers)
