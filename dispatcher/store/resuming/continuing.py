"""What running an edited file does to the stored run: go on, mend, start afresh, or refuse."""

import secrets
from collections.abc import Mapping
from pathlib import Path

import msgspec

from dispatcher.config import Cells, Experiment
from dispatcher.statistics.failures import measure_failed
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Reopened, Result, Unpaired
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest, find_manifest
from dispatcher.store.resuming.changes import changed_values, conflicts, key_of, moved_revisions
from dispatcher.store.resuming.input_changes import added_inputs, changed_inputs, values_that_use
from dispatcher.store.status import read_status
from dispatcher.store.worker_files import final_heartbeats
from measurer.shared.messages import Abandoned, Started
from measurer.shared.stored.filestore import Filestore


class Continuation(msgspec.Struct, frozen=True):
    refused: dict[str, str] = {}  # how each key changed
    has_moved: bool = False  # a revision is among what was refused
    needs_retry_failed: bool = False  # --retry-failed would lift the refusal
    starts_afresh: bool = False
    mends: bool = False
    failures: tuple[str, ...] = ()  # the trials that a mend runs again,
    builds: tuple[str, ...] = ()  # and the builds
    unpaired: tuple[dict[str, str], ...] = ()  # the cells of those trials, under `trials: auto`


def measures_afresh(new: Experiment, store: Filestore) -> bool:
    """Whether `new` is a gate whose run has finished. What it measures may have changed since.

    An undecided gate goes on if it may run more trials. A run of a series is the record of its
    night, so it stays.
    """
    if not new.gate or not (stored := find_manifest(store)) or stored.series:
        return False
    if not (status := read_status(store)) or status.state != "finished":
        return False
    is_undecided = status.comparisons is not None and status.comparisons.gate == "undecided"
    return not (is_undecided and new.most_trials > stored.experiment.most_trials)


def continuation(
    stored: Manifest,
    new: Experiment,
    digests: Mapping[str, str],
    store: Filestore,
    *,
    retry_failed: bool,
) -> Continuation:
    """A change that conflicts with the results is let through if no success rests on it."""
    found = conflicts(stored, new, digests, retry_failed=retry_failed)
    if not found:
        return Continuation()
    old, ledger = stored.experiment, Ledger(store, "")
    refusal = Continuation(
        refused=found,
        has_moved=bool(moved_revisions(old, new)),
        needs_retry_failed=not conflicts(stored, new, digests, retry_failed=True),
    )
    listing = ledger.replay()
    if _has_unfinished_work(ledger.state, store):
        return refusal

    values = set(changed_values(old, new, retry_failed=retry_failed))
    mendable = {key_of(value) for value in values}
    users = values_that_use(changed_inputs(stored, digests), old)
    if users and not added_inputs(stored, new, digests):
        values |= users
        mendable.add("inputs")
    can_mend, has_success = mendable >= found.keys(), False
    # The rows of other variants are paired with the baseline's, and a bisection's with each other.
    paired = Cells(old) if old.is_auto else ()
    baseline = next((cell for cell in paired if old.variant_of(cell) == old.baseline), {})
    of_baseline = {(axis, baseline.get(axis)) for axis in old.compared}
    is_paired = old.is_auto and bool(old.bisect_steps or of_baseline.intersection(values))
    cells: dict[frozenset[tuple[str, str]], dict[str, str]] = {}
    failures, archives_in_use = [], set[str]()
    for result in read_results(store, listing):
        row, succeeded = result.row, _is_worth_keeping(result, old)
        has_success |= succeeded
        if values.isdisjoint(row.params.items()):
            archives_in_use.update(result.builds)
        else:
            # A parent has read its child's row.
            can_mend &= not (succeeded or is_paired or row.parent)
            failures.append(row.trial)
            if old.is_auto:
                cells[frozenset(row.params.items())] = row.params
        if has_success and not can_mend:
            return refusal
    if not has_success:
        return Continuation(starts_afresh=True)
    built = ledger.state.built
    builds = (task for task in built if built[task].outcome.archive not in archives_in_use)
    return Continuation(
        mends=True, failures=tuple(failures), builds=tuple(builds), unpaired=tuple(cells.values())
    )


def reopen(store: Filestore, way: Continuation) -> None:
    ledger = Ledger(store, secrets.token_hex(8))
    ledger.replay()
    for task in (*way.builds, *way.failures):
        ledger.add(Reopened(task=task))
    if way.unpaired:
        ledger.add(Unpaired(cells=way.unpaired, trials=way.failures))
    ledger.commit()


def describe_refusal(file: Path, experiment: Experiment, way: Continuation) -> str:
    refused = way.refused
    remedy = "undo that, choose another --name, or pass --restart to move the old results aside"
    if way.has_moved:
        remedy = (
            "pass --dated to measure it as a new run of a series, choose another --name, or pass "
            "--restart to move the old results aside"
        )
    if way.needs_retry_failed:
        remedy = "pass --retry-failed, which keeps what has succeeded and runs the rest again"
    is_of_measure = refused.keys() & {"measure", "harness", "metrics"}
    if is_of_measure and experiment.measure and not experiment.is_auto:
        remedy += "; `dispatcher remeasure` applies a corrected `measure` to what is stored"
    name = experiment.experiment
    lines = [f"{file}: {name} has results that this file would not be comparable with:"]
    lines += (f"  {key} {how}" for key, how in refused.items())
    return "\n".join([*lines, f"  -> {remedy}"])


def _has_unfinished_work(state: LedgerState, store: Filestore) -> bool:
    """Anything that may yet become a success."""
    events = (event for _, heartbeat in final_heartbeats(store) for event in heartbeat.events)
    return (
        bool(state.running)
        or any(each.checkpoint or each.snapshots for each in state.histories.values())
        or not all(isinstance(event, Started | Abandoned) for event in events)
    )


def _is_worth_keeping(result: Result, experiment: Experiment) -> bool:
    """`remeasure` can still make a success of a trial whose `measure` failed."""
    is_stored = bool(experiment.outputs or experiment.snapshot)
    row = result.row
    return row.state == "done" or (is_stored and measure_failed(row))
