"""`removals/TIME`: when a fleet was confirmed gone, where no loop lived to record that."""

import contextlib
import math

from measurer.shared.stored.filestore import Filestore

_FOLDER = "removals"


def note_removal(store: Filestore, at: float) -> None:
    store.create(f"{_FOLDER}/{math.ceil(at)}", b"")


def first_removal_after(store: Filestore, at: float) -> float:
    """Infinity if none is known, so that the estimate of the bill errs on the high side."""
    with contextlib.suppress(OSError):
        names = (path.rpartition("/")[2] for path in store.list(_FOLDER))
        times = (float(name) for name in names if name.isdecimal())
        return min((time for time in times if time >= at), default=math.inf)
    return math.inf
