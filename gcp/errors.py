"""One error type for every Google service, classified by what the caller should do next."""

import enum
import json
from collections.abc import Mapping, Sequence
from typing import Any


class Kind(enum.Enum):
    TRANSIENT = enum.auto()  # the outcome is unknown, or the service was busy: ask again
    BUSY = enum.auto()  # the resource is in the middle of another change: ask again
    NOT_FOUND = enum.auto()
    EXISTS = enum.auto()
    IN_USE = enum.auto()
    PRECONDITION = enum.auto()
    STOCKOUT = enum.auto()
    QUOTA = enum.auto()
    NO_CREDENTIALS = enum.auto()
    API_DISABLED = enum.auto()
    DENIED = enum.auto()
    POLICY = enum.auto()  # a constraint of the organisation forbids it
    INVALID = enum.auto()
    UNKNOWN = enum.auto()  # a code that we do not know, so nothing follows about trying again


_LASTING = {
    Kind.DENIED,
    Kind.POLICY,
    Kind.NO_CREDENTIALS,
    Kind.API_DISABLED,
    Kind.INVALID,
    Kind.NOT_FOUND,
}


class CloudError(Exception):
    def __init__(self, kind: Kind, message: str, consumer: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.consumer = consumer  # the id or number of the project that the call was charged to

    @property
    def is_lasting(self) -> bool:
        return self.kind in _LASTING

    @property
    def transient(self) -> bool:
        return self.kind in (Kind.TRANSIENT, Kind.BUSY)


# Google gives 400 and 403 for passing and lasting faults alike, so the reason decides first.
_KIND_OF_REASON = {
    "rateLimitExceeded": Kind.TRANSIENT,
    "userRateLimitExceeded": Kind.TRANSIENT,
    "RATE_LIMIT_EXCEEDED": Kind.TRANSIENT,
    "resourceNotReady": Kind.BUSY,
    "ABORTED": Kind.TRANSIENT,
    "resourceInUseByAnotherResource": Kind.IN_USE,
    "quotaExceeded": Kind.QUOTA,
    "accessNotConfigured": Kind.API_DISABLED,
    "SERVICE_DISABLED": Kind.API_DISABLED,
}

_KIND_OF_STATUS = {
    401: Kind.NO_CREDENTIALS,
    403: Kind.DENIED,
    404: Kind.NOT_FOUND,
    408: Kind.TRANSIENT,
    409: Kind.EXISTS,
    412: Kind.PRECONDITION,
    429: Kind.TRANSIENT,
}

# The first of these that occurs in the code of an operation's or a group member's error decides.
_KIND_OF_CODE = (
    ("RESOURCE_POOL_EXHAUSTED", Kind.STOCKOUT),
    ("INSUFFICIENT_CAPACITY", Kind.STOCKOUT),
    ("RATE_EXCEEDED", Kind.TRANSIENT),
    ("RATE_LIMIT", Kind.TRANSIENT),
    ("CONCURRENT_OPERATIONS", Kind.TRANSIENT),
    ("NOT_READY", Kind.BUSY),
    ("INTERNAL_ERROR", Kind.TRANSIENT),
    ("QUOTA", Kind.QUOTA),
    ("IP_SPACE_EXHAUSTED", Kind.QUOTA),
    ("ALREADY_EXISTS", Kind.EXISTS),
    ("IN_USE", Kind.IN_USE),
    ("NOT_FOUND", Kind.NOT_FOUND),
    ("PERMISSION", Kind.DENIED),
    ("ACCESS_DENIED", Kind.DENIED),
    ("CONDITION_NOT_MET", Kind.POLICY),
    ("INVALID", Kind.INVALID),
)


_CONSTRAINT = "constraints/"


def _kind_of_status(status: int) -> Kind:
    return _KIND_OF_STATUS.get(status, Kind.TRANSIENT if status >= 500 else Kind.INVALID)


def from_reply(status: int, body: bytes) -> CloudError:
    """Classify a failed HTTP request. The body may be in either of Google's formats, or neither."""
    try:
        error = json.loads(body)["error"]
        message = error["message"]
        entries = [*error.get("errors", ()), *error.get("details", ())]
        reasons = [*(entry.get("reason") for entry in entries), error.get("status")]
        consumer = "".join(e.get("metadata", {}).get("consumer", "") for e in entries)
    except (ValueError, LookupError, TypeError, AttributeError):
        message, reasons, consumer = body[:200].decode(errors="replace"), [], ""
    kinds = (_KIND_OF_REASON[reason] for reason in reasons if reason in _KIND_OF_REASON)
    kind = Kind.POLICY if _CONSTRAINT in str(message) else next(kinds, _kind_of_status(status))
    return CloudError(kind, f"{message} (HTTP {status})", consumer.rpartition("/")[2])


def from_code(error: Mapping[str, Any], status: int | None = None) -> CloudError:
    """Classify the `{code, message}` of a failed operation, or of a VM that a group cannot make."""
    code, message = error.get("code", ""), error.get("message", "")
    kinds = (kind for fragment, kind in _KIND_OF_CODE if fragment in code)
    kind = next(kinds, _kind_of_status(status) if status else Kind.UNKNOWN)
    return CloudError(Kind.POLICY if _CONSTRAINT in message else kind, f"{code}: {message}")


def from_codes(errors: Sequence[Mapping[str, Any]], status: int | None = None) -> CloudError:
    """The first that we know gives the kind, and every message is kept."""
    each = [from_code(error, status) for error in errors]
    kind = next((error.kind for error in each if error.kind is not Kind.UNKNOWN), Kind.UNKNOWN)
    return CloudError(kind, "; ".join(dict.fromkeys(map(str, each))))
