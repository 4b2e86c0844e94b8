"""How a trial's result is put together from its last attempt and its measurements."""

from collections.abc import Sequence

from msgspec.structs import replace

from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.state import Snapshot
from measurer.shared.causes import Cause


def with_snapshots(result: Result, snapshots: Sequence[Snapshot]) -> Result:
    """The trial's metrics are those of its last snapshot.

    One failed measurement fails the trial: its files never reached STATE, so every later number
    may be too low.
    """
    row = replace(result.row, snapshots=tuple(each.as_row() for each in snapshots))
    if row.state == "done" and snapshots:
        first = next((s for s in snapshots if s.outcome and s.outcome.failure), None)
        if first and (bad := first.outcome):
            result = replace(result, failed_measurement=(first.folder, bad.stderr))
            is_lost = bad.cause is not None and bad.cause.is_machine_fault
            cause = Cause.MEASURE_LOST if is_lost else Cause.MEASURE
            row = replace(row, state="failed", reason=f"{bad.failure}, on a snapshot", cause=cause)
        else:
            row = replace(row, metrics={**result.own_metrics, **(row.snapshots[-1].metrics or {})})
            if (last := snapshots[-1].outcome) and last.measured:
                row = replace(row, sets=last.sets)
    return replace(result, row=row)
