"""What workers leave in the filestore when they cannot say it through Redis."""

import contextlib
from collections.abc import Iterator

import msgspec

from dispatcher.errors import DispatcherError
from measurer.shared.filestore import Filestore
from measurer.shared.messages import Heartbeat
from measurer.shared.recipe import (
    CUT_OFF_SUFFIX,
    PARTING_FOLDER,
    PROTOCOL,
    REFUSALS_FOLDER,
    Refusal,
)


def parting_heartbeats(store: Filestore) -> Iterator[tuple[str, Heartbeat]]:
    """The last heartbeats of workers that exited with results which no dispatcher had confirmed."""
    for path in list(store.list(PARTING_FOLDER)):
        # One in another protocol is left where it is; its trials run again.
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            heartbeat = msgspec.json.decode(store.read(path), type=Heartbeat)
            if heartbeat.protocol == PROTOCOL:
                yield path, heartbeat


def check_refusals(store: Filestore) -> list[Refusal]:
    """Raise any but those of workers that cannot reach Redis, which are given once each."""
    cut_off = []
    for path in list(store.list(REFUSALS_FOLDER)):
        refusal = msgspec.json.decode(store.read(path), type=Refusal)
        if not path.endswith(CUT_OFF_SUFFIX):
            raise DispatcherError(
                f"the worker on {refusal.instance} refused to start: {refusal.reason}"
            )
        cut_off.append(refusal)
        store.delete(path)
    return cut_off


def clear_refusals(store: Filestore) -> None:
    for path in list(store.list(REFUSALS_FOLDER)):
        store.delete(path)
