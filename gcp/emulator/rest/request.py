"""What a method's handler is given, and what it returns."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gcp.emulator.errors import ApiError, Json
from gcp.emulator.rest.discovery import Method
from gcp.emulator.rest.listener import HttpRequest, HttpResponse
from gcp.emulator.settings import EmulatorSettings


@dataclass(frozen=True)
class Request:
    """A request that has passed the checks of its discovery document."""

    method: Method
    parameters: Json
    body: Json
    http: HttpRequest
    project: str  # its id, even where the URL gave its number; empty for Storage
    settings: EmulatorSettings
    received_at: float  # on the emulator's clock

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.parameters.get(name, default)

    def require(self, permission: str) -> None:
        if permission in self.settings.denied_permissions:
            raise ApiError(403, f"Required '{permission}' permission for this resource.")


Handler = Callable[[Request], Json | HttpResponse]
Handlers = Mapping[str, Handler]


def json_response(status: int, body: Json) -> HttpResponse:
    headers = {"Content-Type": "application/json; charset=UTF-8"}
    return HttpResponse(status, json.dumps(body).encode(), headers)


def parse_json(payload: bytes, content_type: str) -> object:
    if not payload:
        return {}
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise ApiError(400, f"Unsupported content with type: {content_type}", "badContent")
    try:
        return json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"Invalid JSON payload received. {error}", "parseError") from None


def without_empty(body: Json) -> Json:
    """Google leaves out a field with nothing in it, an empty list of items included."""
    return {name: value for name, value in body.items() if value not in (None, "", [], {})}
