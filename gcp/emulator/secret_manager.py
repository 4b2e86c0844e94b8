"""Secret Manager. Secrets are kept in memory only."""

import base64
import re
import secrets
from dataclasses import dataclass, field

from gcp.emulator.access import project_number
from gcp.emulator.errors import ApiError, Json, invalid, required
from gcp.emulator.labels import check_labels
from gcp.emulator.rest.filters import parse_filter
from gcp.emulator.rest.paging import take_page
from gcp.emulator.rest.request import Handlers, Request, without_empty
from gcp.emulator.rest.validation import decode_base64, parse_duration
from gcp.emulator.timeline import Timeline, parse_rfc3339, rfc3339

_PAYLOAD_LIMIT = 64 * 1024
_MEMBER = re.compile(
    r"allUsers|allAuthenticatedUsers|(user|group|serviceAccount):\S+@\S+|domain:\S+"
)


@dataclass
class _Secret:
    body: Json
    versions: list[tuple[Json, bytes]] = field(default_factory=list)
    policy: Json = field(default_factory=lambda: {"etag": "ACAB"})


class SecretManager:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._secrets: dict[str, _Secret] = {}
        timeline.each_tick(self.expire)

    def handlers(self) -> Handlers:
        methods = {
            "create": self._create,
            "get": lambda request: self._find(request).body,
            "list": self._list,
            "delete": self._delete,
            "addVersion": self._add_version,
            "getIamPolicy": lambda request: self._find(request).policy,
            "setIamPolicy": self._set_policy,
            "versions.get": lambda request: self._version(request)[0],
            "versions.list": self._list_versions,
            "versions.access": self._access,
            "versions.destroy": self._destroy,
        }
        return {f"secretmanager.projects.secrets.{name}": it for name, it in methods.items()}

    def inventory(self) -> list[str]:
        return [name.split("/", 2)[2] for name in self._secrets]

    def expire(self) -> None:
        for name, secret in tuple(self._secrets.items()):
            ends = secret.body.get("expireTime")
            if ends and parse_rfc3339(ends) <= self._timeline.now():
                del self._secrets[name]

    def _find(self, request: Request) -> _Secret:
        given = request.get("name") or request.get("parent") or request["resource"]
        name = _prefix(request) + given.split("/")[3]
        if name not in self._secrets:
            raise ApiError(404, f"Secret [{name}] not found.")
        return self._secrets[name]

    def _create(self, request: Request) -> Json:
        secret_id, body, now = request.get("secretId", ""), dict(request.body), self._timeline.now()
        if not re.fullmatch(r"[-\w]{1,255}", secret_id, re.ASCII):
            raise invalid("secretId", secret_id, "Must be 1-255 of [a-zA-Z0-9_-].")
        if len(body.get("replication", {})) != 1:
            raise required("secret.replication")
        check_labels("secret.labels", body.get("labels", {}))
        for key in body.get("annotations", {}):
            if not re.fullmatch(r"[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?", key, re.ASCII):
                raise invalid("secret.annotations", key, "That is no valid key.")
        if "ttl" in body:
            if "expireTime" in body:
                raise invalid("secret.ttl", body["ttl"], "It cannot be combined with expireTime.")
            body["expireTime"] = rfc3339(now + parse_duration(body.pop("ttl")))
        if "expireTime" in body and parse_rfc3339(body["expireTime"]) < now + 59:
            raise invalid("secret.expireTime", body["expireTime"], "Must be at least 60 s ahead.")
        name = _prefix(request) + secret_id
        if name in self._secrets:
            raise ApiError(409, f"Secret [{name}] already exists.")
        body |= {"name": name, "createTime": rfc3339(now), "etag": f'"{secrets.token_hex(7)}"'}
        self._secrets[name] = _Secret(body)
        return body

    def _list(self, request: Request) -> Json:
        fields = request.method.document["schemas"]["Secret"]["properties"]
        wanted = parse_filter(request.get("filter", ""), fields)
        own = {
            name: secret.body
            for name, secret in self._secrets.items()
            if name.startswith(_prefix(request))
        }
        page, token = take_page(request, own, most=25_000, keep=wanted)
        return without_empty({"secrets": page, "nextPageToken": token})

    def _delete(self, request: Request) -> Json:
        body = self._find(request).body
        if request.get("etag", body["etag"]) != body["etag"]:
            raise ApiError(400, "The etag does not match.", rpc_status="FAILED_PRECONDITION")
        del self._secrets[body["name"]]
        return {}

    def _add_version(self, request: Request) -> Json:
        secret, payload = self._find(request), request.body.get("payload", {})
        data = decode_base64(payload.get("data", ""))
        if not 0 < len(data) <= _PAYLOAD_LIMIT:
            raise invalid("payload.data", f"{len(data)} bytes", "Must be 1 byte to 64 KiB.")
        if payload.get("dataCrc32c", _crc32c(data)) != _crc32c(data):
            raise invalid("payload.dataCrc32c", payload["dataCrc32c"], "It does not match.")
        version = {
            "name": f"{secret.body['name']}/versions/{len(secret.versions) + 1}",
            "createTime": rfc3339(self._timeline.now()),
            "state": "ENABLED",
        }
        secret.versions.append((version, data))
        return version

    def _version(self, request: Request) -> tuple[Json, bytes]:
        versions, wanted = self._find(request).versions, request["name"].rpartition("/")[2]
        for number, version in enumerate(versions, start=1):
            if wanted == str(number) or (wanted == "latest" and number == len(versions)):
                return version
        raise ApiError(404, f"Secret Version [{request['name']}] not found.")

    def _list_versions(self, request: Request) -> Json:
        newest_first = {
            str(10**12 - number): version
            for number, (version, _) in enumerate(self._find(request).versions, start=1)
        }
        fields = request.method.document["schemas"]["SecretVersion"]["properties"]
        wanted = parse_filter(request.get("filter", ""), fields)
        page, token = take_page(request, newest_first, most=25_000, keep=wanted)
        return without_empty({"versions": page, "nextPageToken": token})

    def _undestroyed(self, request: Request) -> tuple[Json, bytes]:
        version, data = self._version(request)
        if version["state"] == "DESTROYED":
            problem = f"Secret Version [{version['name']}] is in DESTROYED state."
            raise ApiError(400, problem, rpc_status="FAILED_PRECONDITION")
        return version, data

    def _destroy(self, request: Request) -> Json:
        version, _ = self._undestroyed(request)
        version |= {"state": "DESTROYED", "destroyTime": rfc3339(self._timeline.now())}
        return version

    def _access(self, request: Request) -> Json:
        version, data = self._undestroyed(request)
        payload = {"data": base64.b64encode(data).decode(), "dataCrc32c": _crc32c(data)}
        return {"name": version["name"], "payload": payload}

    def _set_policy(self, request: Request) -> Json:
        secret = self._find(request)
        if "policy" not in request.body:
            raise required("policy")
        policy = request.body["policy"]
        if policy.get("etag", secret.policy["etag"]) != secret.policy["etag"]:
            raise ApiError(409, "There were concurrent policy changes.", rpc_status="ABORTED")
        for binding in policy.get("bindings", ()):
            if "roles/" not in binding.get("role", ""):
                raise invalid("policy.bindings.role", binding.get("role"), "That is no role.")
            for member in binding.get("members", ()):
                if not _MEMBER.fullmatch(member):
                    raise invalid("policy.bindings.members", member, "It is of an unknown type.")
        etag = base64.b64encode(secrets.token_bytes(9)).decode()
        secret.policy = {"version": 1, **policy, "etag": etag}
        return secret.policy


def _prefix(request: Request) -> str:
    """Google answers with the project's number, whichever form it was asked with."""
    return f"projects/{project_number(request.project)}/secrets/"


def _crc32c(data: bytes) -> str:
    import google_crc32c

    return str(google_crc32c.value(data))
