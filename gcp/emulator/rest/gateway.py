"""The way of every call: route it, check it, apply planted faults, handle it, and log it."""

import logging
import re
from collections import deque
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from urllib.parse import parse_qs

from gcp.emulator.access import admit, project_number
from gcp.emulator.errors import ApiError, Json, not_emulated
from gcp.emulator.faults import Faults
from gcp.emulator.rest.discovery import Method, find_method
from gcp.emulator.rest.listener import HttpRequest, HttpResponse
from gcp.emulator.rest.partial_response import parse_fields, select
from gcp.emulator.rest.request import Handler, Handlers, Request, json_response, parse_json
from gcp.emulator.rest.validation import check_body, check_parameters
from gcp.emulator.settings import EmulatorSettings
from gcp.emulator.timeline import Timeline

_CALLS_KEPT = 100_000
logger = logging.getLogger(__name__)


@dataclass
class Call:
    method: str  # the discovery id, or "" if the URL means nothing
    http_method: str
    path: str
    query: dict[str, str]
    body: Json | None = None
    status: int = 0  # stays 0 for a connection that was dropped


class Gateway:
    def __init__(self, timeline: Timeline, settings: EmulatorSettings, faults: Faults) -> None:
        self.calls: deque[Call] = deque(maxlen=_CALLS_KEPT)
        self._timeline = timeline
        self._settings = settings
        self._faults = faults
        self._projects: dict[str, str] = {}  # by number
        self._routes: dict[str, tuple[Handler, AbstractContextManager[object]]] = {}

    def serve(self, handlers: Handlers, lock: AbstractContextManager[object] | None = None) -> None:
        for method_id, handler in handlers.items():
            self._routes[method_id] = handler, lock or nullcontext()

    def respond(self, http: HttpRequest) -> HttpResponse | None:
        path, _, query_text = http.target.partition("?")
        query = parse_qs(query_text, keep_blank_values=True)
        # The later requests of a resumable upload belong to the method that began it.
        verb = "POST" if "upload_id" in query and path.startswith("/upload/") else http.verb
        method = find_method(verb, path, self._routes)
        flat_query = {name: ",".join(values) for name, values in query.items()}
        call = Call(method.id if method else "", http.verb, path, flat_query)
        response: HttpResponse | None
        if method is None:
            unknown = ApiError(404, f"No Google API has the method {http.verb} {path}.")
            response = json_response(404, unknown.render("compute"))
        elif fault := self._faults.for_call(method.id):
            if fault.after:
                self._answer(method, http, query, call)
            error = fault.api_error().render(method.service)
            response = None if fault.drop else json_response(fault.status, error)
        else:
            response = self._answer(method, http, query, call)
        call.status = response.status if response else 0
        self.calls.append(call)
        return response

    def _answer(
        self, method: Method, http: HttpRequest, query: dict[str, list[str]], call: Call
    ) -> HttpResponse:
        try:
            return self._handle(self._check(method, http, query, call))
        except ApiError as error:
            return json_response(error.status, error.render(method.service))
        except Exception as error:
            logger.exception("The emulator failed in %s", method.id)
            failure = ApiError(500, f"The emulator failed: {error!r}")
            return json_response(500, failure.render(method.service))

    def _check(
        self, method: Method, http: HttpRequest, query: dict[str, list[str]], call: Call
    ) -> Request:
        uploads = call.path.startswith("/upload/")
        session = query.pop("upload_id", None) if uploads else None
        parameters = check_parameters(method, method.path_parameters(call.path), query)
        if session:
            parameters["upload_id"] = session[0]
        body = {}
        if not uploads:
            sent = parse_json(http.payload, http.headers.get("content-type", ""))
            body = check_body(method, sent)
            call.body = body or None
        named = re.match(r"(?:/compute)?/v\d/projects/([^/]+?)(?::[a-z]+[A-Z]\w+)?(/|$)", call.path)
        project = self._projects.get(named[1], named[1]) if named else ""
        self._projects[str(project_number(project))] = project
        return Request(
            method, parameters, body, http, project, self._settings, self._timeline.now()
        )

    def _handle(self, request: Request) -> HttpResponse:
        admit(request)
        if request.method.id not in self._routes:
            raise not_emulated(request.method.id)
        selection = parse_fields(request.method, request.get("fields", ""))
        handler, lock = self._routes[request.method.id]
        with lock:
            reply = handler(request)
            if isinstance(reply, HttpResponse):
                return reply
            return json_response(200, select(reply, selection))
