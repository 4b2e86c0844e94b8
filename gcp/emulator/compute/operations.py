"""Operations: a change is accepted at once, and takes effect a little later."""

import secrets
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from gcp.emulator.compute.resources import Address, Collection, R, Resource, timestamp
from gcp.emulator.errors import Json, OperationError, invalid
from gcp.emulator.faults import Faults
from gcp.emulator.rest.request import Handler, Handlers, Request
from gcp.emulator.settings import EmulatorSettings
from gcp.emulator.timeline import Timeline

_LONGEST_WAIT_S = 120
_HOLD_CHECK_S = 0.1
_PLAIN_TYPES = ("insert", "delete", "setLabels")

Done = Callable[[], None]
# Makes the change and calls `Done`, at once or later. It may raise `OperationError` instead.
Work = Callable[[Done], None]


@dataclass(eq=False, kw_only=True)
class Operation(Resource):
    kind = "operation"

    def render(self) -> Json:
        rendered = super().render()
        del rendered["creationTimestamp"]
        return rendered


class Operations:
    def __init__(self, timeline: Timeline, settings: EmulatorSettings, faults: Faults) -> None:
        self._timeline = timeline
        self._settings = settings
        self._faults = faults
        self._all = Collection[Operation]("operations", "Operation")
        self._by_request_id: dict[tuple[str, str], Operation] = {}
        self._finished = threading.Condition(timeline.lock)

    def handlers(self) -> Handlers:
        return {
            "compute.zoneOperations.get": self._all.get,
            "compute.zoneOperations.list": self._all.listing,
            "compute.zoneOperations.wait": self._wait,
            "compute.globalOperations.get": self._all.get,
            "compute.globalOperations.list": self._all.listing,
            "compute.globalOperations.aggregatedList": self._all.aggregated_listing,
            "compute.globalOperations.wait": self._wait,
        }

    def once_per_request_id(self, handler: Handler) -> Handler:
        def replay(request: Request) -> Json | None:
            request_id = request.get("requestId")
            if request_id is None:
                return None
            if not _is_usable_uuid(request_id):
                raise invalid("requestId", request_id, "Must be a valid UUID that is not zero.")
            first = self._by_request_id.get((request.project, request_id))
            return first.render() if first and self._settings.replay_request_id else None

        return lambda request: replay(request) or handler(request)

    def begin(
        self, request: Request, target: Resource, work: Work, undo: Done = lambda: None
    ) -> Json:
        method = request.method.id
        verb = method.rpartition(".")[2]
        is_plain = verb in _PLAIN_TYPES and "instanceGroupManagers" not in method
        operation = self._create("operation", target, verb if is_plain else method)
        operation.body |= {"status": "RUNNING", "progress": 0, "user": "anonymous@example.com"}
        if request_id := request.get("requestId"):
            operation.body["clientOperationId"] = request_id
            self._by_request_id[request.project, request_id] = operation
        self._all.add(operation)
        hold, failure = self._faults.hold_on(method), self._faults.for_operation(method)

        def proceed() -> None:
            if hold and self._faults.still_holds(hold):
                self._timeline.after(_HOLD_CHECK_S, proceed)
                return
            try:
                if failure:
                    raise failure.operation_error()
                work(lambda: self._finish(operation))
            except OperationError as error:
                undo()
                operation.body |= {
                    "error": {"errors": [error.render()]},
                    "httpErrorStatusCode": error.status,
                    "httpErrorMessage": error.http_message,
                }
                self._finish(operation)

        self._timeline.after(self._settings.operation_s, proceed)
        return operation.render()

    def insert(self, request: Request, collection: Collection[R], resource: R) -> Json:
        """The resource is listed at once, but can be used only when the operation is done."""

        def work(done: Done) -> None:
            resource.ready = True
            done()

        collection.add(resource)
        return self.begin(request, resource, work, undo=lambda: collection.remove(resource))

    def delete(self, request: Request, resource: Resource, work: Work) -> Json:
        def undo() -> None:
            resource.ready = True

        resource.require_ready()
        resource.ready = False
        return self.begin(request, resource, work, undo)

    def delete_from(self, request: Request, collection: Collection[R]) -> Json:
        resource = collection.find(request)

        def work(done: Done) -> None:
            collection.remove(resource)
            done()

        return self.delete(request, resource, work)

    def record_event(self, target: Resource, operation_type: str, message: str) -> None:
        """Something that Google did by itself."""
        operation = self._create("systemevent", target, operation_type)
        operation.body |= {"user": "system", "statusMessage": message}
        self._finish(operation)
        if lag_s := self._settings.preemption_listing_lag_s:
            self._timeline.after(lag_s, lambda: self._all.add(operation))
        else:
            self._all.add(operation)

    def _create(self, prefix: str, target: Resource, operation_type: str) -> Operation:
        now = self._timeline.now()
        unique = f"{int(now * 1e6):x}-{secrets.token_hex(4)}-{secrets.token_hex(4)}"
        name = f"{prefix}-{int(now * 1e3)}-{unique}"
        body = {
            "operationType": operation_type,
            "targetLink": target.address.link,
            "targetId": str(target.id),
            "insertTime": timestamp(now),
            "startTime": timestamp(now),
        }
        address = Address(target.address.project, target.address.scope, "operations", name)
        return Operation(address=address, body=body, created=now)

    def _finish(self, operation: Operation) -> None:
        ended = timestamp(self._timeline.now())
        operation.body |= {"status": "DONE", "progress": 100, "endTime": ended}
        self._finished.notify_all()

    def _wait(self, request: Request) -> Json:
        operation = self._all.find(request)
        if not self._settings.wait_returns_early:
            self._finished.wait_for(lambda: operation.body["status"] == "DONE", _LONGEST_WAIT_S)
        return operation.render()


def _is_usable_uuid(text: str) -> bool:
    try:
        parsed = uuid.UUID(text)
    except ValueError:
        return False
    return parsed.int != 0 and str(parsed) == text.lower()
