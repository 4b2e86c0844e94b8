"""How a trial's result is put together from its last attempt and its measurements."""

from collections.abc import Sequence

from msgspec.structs import replace

from dispatcher.store.ledger.records import Result
from measurer.shared.results import MEASURE_FAILED, SnapshotRow


def with_snapshots(result: Result, snapshots: Sequence[SnapshotRow]) -> Result:
    """The trial's metrics are those of its last snapshot.

    One failed measurement fails the trial: its files never reached STATE, so every later number
    may be too low.
    """
    row = replace(result.row, snapshots=tuple(snapshots))
    if row.state == "done" and snapshots:
        if bad := next((snapshot for snapshot in snapshots if snapshot.error), None):
            cause = str(bad.error).removeprefix(MEASURE_FAILED).lstrip(": ")
            row = replace(row, state="failed", reason=f"{MEASURE_FAILED} on a snapshot: {cause}")
        else:
            row = replace(row, metrics={**result.own_metrics, **(snapshots[-1].metrics or {})})
    return replace(result, row=row)
