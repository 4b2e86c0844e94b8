"""What `dispatcher run` prints at its end."""

import shlex
import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dispatcher.analysis.cautions.omissions import KINDS, Omissions
from dispatcher.cli.failure_hints import hints
from dispatcher.cli.medians import Medians
from dispatcher.cli.output import dollars, show, span, table, tell
from dispatcher.config import Cells
from dispatcher.reporting.stored.failures import Failure, Failures
from dispatcher.reporting.wording import commit_lines, label
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Opened, Result
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from dispatcher.wording import counted
from measurer.shared.filestore import Filestore
from measurer.shared.results import Row

if TYPE_CHECKING:
    from dispatcher.analysis.result import Analysis
    from dispatcher.reporting.tables.side_tables import SideTable

_MOST_FAILURES = 8
# Verdicts hold every row in memory.
_MOST_ROWS_FOR_VERDICTS = 50_000
# Cells times metrics. Testing this many takes about a second.
_MOST_SAMPLES_TESTED = 10_000
_MOST_SENTENCES = 6
_MOST_SIDE_ROWS = 12

_GATES = {"pass": "passed", "fail": "failed", "undecided": "is undecided"}


def summarise(manifest: Manifest, store: Filestore, status: Status) -> None:
    experiment, counts, listing = manifest.experiment, status.trials, Listing.of(store)
    variants = Cells(experiment).values(experiment.compare) if experiment.compare else ()
    gate = status.comparisons.gate if status.comparisons else None
    fits = counts.done <= _MOST_ROWS_FOR_VERDICTS
    if experiment.revisions:
        show("\n".join([*commit_lines(experiment.revisions), ""]))
    if fits and len(variants) > 1 and (counts.done or gate):
        analysis = _show_analysis(manifest, store, status)
        data, warnings = analysis.data, [c.text for c in analysis.caveats if c.kind in KINDS]
        failures, newest_at = data.failures, max(map(_ended_at, data.rows), default=0.0)
        is_new = data.has_new_rows
    else:
        medians, found, killed, newest_at = Medians(experiment), Failures(store), 0, 0.0
        is_new = False
        omitted = Omissions(
            experiment.metrics, experiment.compare, harness=bool(experiment.harness)
        )
        for result in read_results(store, listing):
            row = result.row
            omitted.add(row, result.unmatched)
            killed += row.state == "done" and bool(row.killed_processes)
            newest_at = max(newest_at, _ended_at(row))
            is_new = is_new or row.launch == manifest.launch
            if row.parent is None:
                medians.add(row)
            if row.state == "failed":
                found.add(result)
        failures, warnings = found.commonest_first(), [text for _, text in omitted]
        is_new = is_new or _has_new_results(store, listing)
        if fits and medians.has_more_metrics:
            _show_analysis(manifest, store, status)
        elif counts.done or counts.failed:
            show(medians.as_text())
            if experiment.build:
                _show_builds(manifest, store, listing)
        if gate:
            show(f"\nThe gate {_GATES[gate]}. `dispatcher report` has the verdicts.")
        elif killed:
            work = "left work running, which was killed and is not timed"
            tell(f"\n{counted(killed, 'trial')} {work}.")
    for warning in warnings:
        tell(f"\nWarning: {warning}")
    _tell_failures(failures[:_MOST_FAILURES], counts.failed)
    for hint in hints(failures[:_MOST_FAILURES], experiment):
        tell(f"\n{hint}")
    if newest_at and not is_new:
        age = span(max(0, status.updated_at - newest_at))
        tell(f"\nNo trial ran: the newest result is {age} old. --restart measures afresh.")
    _tell_ending(status, failures)


def _show_analysis(manifest: Manifest, store: Filestore, status: Status) -> "Analysis":
    from dispatcher.analysis.result import analyse
    from dispatcher.reporting.stored.loading import load_run_data
    from dispatcher.reporting.tables import side_tables
    from dispatcher.reporting.terminal import table_text
    from dispatcher.reporting.text.verdicts import verdict_lines

    most = max(1, _MOST_SAMPLES_TESTED // len(Cells(manifest.experiment)))
    analysis = analyse(load_run_data(manifest, store, status.state), most)
    parts = [
        table_text(analysis, max(60, shutil.get_terminal_size((100, 0)).columns)),
        _as_text(side_tables.of_solving(analysis.solved, _MOST_SIDE_ROWS)),
        _as_text(side_tables.of_builds(analysis.data.builds, _MOST_SIDE_ROWS)),
        "\n".join(verdict_lines(analysis, _MOST_SENTENCES, details=False)),
    ]
    if analysis.gate == "fail":
        from dispatcher.reporting.text.bisect_command import bisect_command

        if command := bisect_command(manifest, analysis):
            parts.append(f"To find the commit: {command}")
    show("\n\n".join(filter(None, parts)))
    return analysis


def _show_builds(manifest: Manifest, store: Filestore, listing: Listing) -> None:
    from dispatcher.reporting.stored.builds import read_builds
    from dispatcher.reporting.tables.side_tables import of_builds

    if text := _as_text(of_builds(read_builds(manifest, store, listing), _MOST_SIDE_ROWS)):
        show(f"\n{text}")


def _as_text(side: "SideTable | None") -> str:
    if side is None:
        return ""
    rows = [[label(name, 36), *rest] for name, *rest in side.rows]
    return "\n".join([side.title, table(side.header, rows, text_columns=1), side.note]).rstrip()


def _ended_at(row: Row) -> float:
    return (row.started_at or 0) + (row.wall_s or 0)


def _has_new_results(store: Filestore, listing: Listing) -> bool:
    """Whether any came in the last launch. Few segments need decoding for that."""
    found = False
    for segment in listing.segments():
        if not found or b'"opened"' in segment.lines:
            for record in segment.records(store):
                found = isinstance(record, Result) or (found and not isinstance(record, Opened))
    return found


def _tell_failures(failures: Sequence[Failure], total: int) -> None:
    for failure in failures:
        row, noun = failure.example, "more trial" if failure.is_mixed else "trial"
        tell(f"\n{counted(failure.count, noun)} failed: {failure.reason}")
        axes = "".join(f" {axis}={label(value, 40)}" for axis, value in row.params.items())
        tell(f"  such as {row.trial}{axes}")
        for line in failure.log:
            tell(f"  | {line}")
    if (others := total - sum(failure.count for failure in failures)) > 0:
        tell(f"\n{counted(others, 'more trial')} failed for other reasons.")


def _tell_ending(status: Status, failures: Sequence[Failure]) -> None:
    counts, name = status.trials, shlex.quote(status.experiment)
    facts = [
        f"{counts.done:,} of {counted(counts.total, 'trial')} done",
        counts.failed and f"{counts.failed:,} failed",
        status.lost_attempts and f"{counted(status.lost_attempts, 'attempt')} lost and not counted",
        status.estimated_spend_usd and f"an estimated {dollars(status.estimated_spend_usd)} spent",
    ]
    tell(f"\n{status.experiment} {status.state}: {', '.join(str(fact) for fact in facts if fact)}.")
    for note in status.notes:
        tell(f"Slowed by {note}")
    if status.emulated:
        tell("The VMs were emulated, so their timings and cost mean nothing.")
    if status.reason:
        tell(status.reason)
    if counts.failed:
        # A trial whose build failed has had no attempt, and has nothing to replay.
        tried = next((f.example.trial for f in failures if f.example.attempts), None)
        last = f"replay {name} {tried}" if tried else f"results {name}"
        tell(f"Next: `dispatcher logs {name} --failed` or `dispatcher {last}`.")
    elif counts.done:
        tell(f"Next: `dispatcher results {name}` or `dispatcher report {name}`.")
