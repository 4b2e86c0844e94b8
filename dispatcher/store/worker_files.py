"""What workers leave in the filestore when they cannot say it through Redis."""

import contextlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from dispatcher.errors import DispatcherError
from dispatcher.store.ledger.old_causes import outcome_with_cause
from measurer.shared.messages import Ended, Event, Heartbeat
from measurer.shared.recipe import (
    CUT_OFF_SUFFIX,
    FINAL_HEARTBEATS_FOLDER,
    PROTOCOL,
    REFUSALS_FOLDER,
    WORKER_SETUP_PATH,
    Refusal,
)
from measurer.shared.stored.filestore import Filestore
from measurer.shared.stored.versions import version_of


def final_heartbeats(store: Filestore) -> Iterator[tuple[str, Heartbeat]]:
    """The last heartbeats of workers that exited with results which no dispatcher had confirmed."""
    for path in list(store.list(FINAL_HEARTBEATS_FOLDER)):
        # One from a newer release is left where it is, and its trials run again.
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            heartbeat = msgspec.json.decode(store.read(path), type=Heartbeat)
            if heartbeat.protocol <= PROTOCOL:
                yield path, replace(heartbeat, events=tuple(map(_with_cause, heartbeat.events)))


def _with_cause(event: Event) -> Event:
    """Protocol 1 gave a failure as a sentence alone."""
    if isinstance(event, Ended):
        return replace(event, outcome=outcome_with_cause(event.outcome))
    return event


def may_have_old_workers(store: Filestore) -> bool:
    """Say whether the last workers of this run were set up for an earlier protocol."""
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        return version_of(store.read(WORKER_SETUP_PATH), "protocol") < PROTOCOL
    return False


def check_refusals(store: Filestore) -> list[Refusal]:
    """Raise any but those of workers that cannot reach Redis, which are given once each."""
    cut_off = []
    for path in list(store.list(REFUSALS_FOLDER)):
        refusal = msgspec.json.decode(store.read(path), type=Refusal)
        if not path.endswith(CUT_OFF_SUFFIX):
            raise DispatcherError(
                f"the worker on {refusal.instance} cannot go on: {refusal.reason}"
            )
        cut_off.append(refusal)
        store.delete(path)
    return cut_off


def clear_refusals(store: Filestore) -> None:
    for path in list(store.list(REFUSALS_FOLDER)):
        store.delete(path)
