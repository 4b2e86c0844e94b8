"""Google's two vocabularies of failure: HTTP errors, and the errors inside an operation."""

from http import HTTPStatus
from typing import Any

Json = dict[str, Any]

# HTTP status: the usual reason, and the name and number in google.rpc.Code.
_MEANINGS = {
    400: ("invalid", "INVALID_ARGUMENT", 3),
    401: ("required", "UNAUTHENTICATED", 16),
    403: ("forbidden", "PERMISSION_DENIED", 7),
    404: ("notFound", "NOT_FOUND", 5),
    409: ("alreadyExists", "ALREADY_EXISTS", 6),
    412: ("conditionNotMet", "FAILED_PRECONDITION", 9),
    416: ("requestedRangeNotSatisfiable", "OUT_OF_RANGE", 11),
    429: ("rateLimitExceeded", "RESOURCE_EXHAUSTED", 8),
    500: ("internalError", "INTERNAL", 13),
    501: ("notImplemented", "UNIMPLEMENTED", 12),
    503: ("backendError", "UNAVAILABLE", 14),
    504: ("backendError", "DEADLINE_EXCEEDED", 4),
}
_UNKNOWN = ("backendError", "UNKNOWN", 2)
_USAGE_LIMITS = {"rateLimitExceeded", "quotaExceeded", "accessNotConfigured"}


def rpc_code(http_status: int) -> int:
    return _MEANINGS.get(http_status, _UNKNOWN)[2]


class ApiError(Exception):
    """A request is answered with an HTTP error."""

    def __init__(
        self,
        status: int,
        message: str,
        reason: str | None = None,
        *,
        rpc_status: str | None = None,
        details: Json | None = None,
    ) -> None:
        super().__init__(message)
        usual_reason, usual_rpc_status, _ = _MEANINGS.get(status, _UNKNOWN)
        self.status = status
        self.reason = reason or usual_reason
        self._rpc_status = rpc_status or usual_rpc_status
        self._details = details

    def render(self, service: str) -> Json:
        error: Json = {"code": self.status, "message": str(self)}
        if service in ("compute", "storage"):
            domain = "usageLimits" if self.reason in _USAGE_LIMITS else "global"
            error["errors"] = [{"message": str(self), "domain": domain, "reason": self.reason}]
        else:
            error["status"] = self._rpc_status
        if self._details:
            error["details"] = [self._details]
        return {"error": error}


def invalid(field: str, value: object, why: str) -> ApiError:
    return ApiError(400, f"Invalid value for field '{field}': '{value}'. {why}")


def required(field: str) -> ApiError:
    return ApiError(400, f"Required field '{field}' not specified", "required")


def not_found(path: str) -> ApiError:
    return ApiError(404, f"The resource '{path}' was not found")


def not_emulated(what: str) -> ApiError:
    return ApiError(501, f"The emulator does not model {what}.")


class OperationError(Exception):
    """A request was accepted, and then failed."""

    def __init__(self, code: str, status: int, message: str, details: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self._details = details

    @property
    def http_message(self) -> str:
        return HTTPStatus(self.status).phrase.upper()

    def render(self) -> Json:
        details = {"errorDetails": [self._details]} if self._details else {}
        return {"code": self.code, "message": str(self), **details}
