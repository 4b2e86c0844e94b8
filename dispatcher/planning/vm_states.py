"""The states of a VM, and every way from one to another."""

import enum
from collections.abc import Mapping


class VmState(enum.StrEnum):
    PLANNED = "planned"  # it is in the ledger, and the fleet has yet to be asked
    REQUESTED = "requested"  # the fleet has accepted, and no listing shows it yet
    BOOTING = "booting"  # listed; its worker has had no orders, so it holds nothing
    ADOPTED = "adopted"  # an earlier dispatcher's, and unheard: it may be busy
    UNTRIED = "untried"  # it takes work, and has started none; if it fails now, it failed to boot
    READY = "ready"  # it takes work, and has started some, or was adopted or kept after a drain
    DRAINING = "draining"
    DRAINED = "drained"  # its worker has said that it holds nothing and will take nothing
    CONDEMNED = (
        "condemned"  # nothing that it starts counts; the fleet has yet to accept its deletion
    )
    DELETING = "deleting"
    GONE = "gone"


class VmEvent(enum.Enum):
    ACCEPTED = enum.auto()  # by the fleet: its creation, or its deletion
    LISTED = enum.auto()
    MISSING = enum.auto()  # from a listing that is recent enough to show it
    HEARD = enum.auto()
    STARTED_TASK = enum.auto()
    DRAIN = enum.auto()
    EMPTIED = enum.auto()
    UNDRAIN = enum.auto()
    CONDEMN = enum.auto()
    TORN_DOWN = enum.auto()


_S, _E = VmState, VmEvent
_IN_USE = {_E.CONDEMN: _S.CONDEMNED}

# An event that a state does not name leaves it as it is.
TRANSITIONS: Mapping[VmState, Mapping[VmEvent, VmState]] = {
    _S.PLANNED: {_E.ACCEPTED: _S.REQUESTED, _E.LISTED: _S.BOOTING, _E.HEARD: _S.UNTRIED, **_IN_USE},
    _S.REQUESTED: {_E.MISSING: _S.PLANNED, _E.LISTED: _S.BOOTING, _E.HEARD: _S.UNTRIED, **_IN_USE},
    _S.BOOTING: {_E.HEARD: _S.UNTRIED, **_IN_USE},
    _S.ADOPTED: {_E.HEARD: _S.READY, **_IN_USE},
    _S.UNTRIED: {_E.STARTED_TASK: _S.READY, _E.DRAIN: _S.DRAINING, **_IN_USE},
    _S.READY: {_E.DRAIN: _S.DRAINING, **_IN_USE},
    _S.DRAINING: {_E.EMPTIED: _S.DRAINED, _E.UNDRAIN: _S.READY, **_IN_USE},
    _S.DRAINED: {_E.DRAIN: _S.DRAINING, _E.UNDRAIN: _S.READY, **_IN_USE},
    _S.CONDEMNED: {_E.ACCEPTED: _S.DELETING, _E.TORN_DOWN: _S.GONE},
    _S.DELETING: {_E.MISSING: _S.GONE, _E.TORN_DOWN: _S.GONE},
    _S.GONE: {},
}

COMING = frozenset({_S.PLANNED, _S.REQUESTED, _S.BOOTING})
TAKING_WORK = frozenset({_S.ADOPTED, _S.UNTRIED, _S.READY})
LEAVING = frozenset({_S.DRAINING, _S.DRAINED})
GIVEN_UP = frozenset({_S.CONDEMNED, _S.DELETING})
# It is sure to hold nothing, so the planner may delete it.
EMPTY = COMING | {_S.DRAINED}
