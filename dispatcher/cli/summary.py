"""What `dispatcher run` prints at its end."""

import shlex
from collections.abc import Sequence

from dispatcher.analysis.cautions.omissions import Omissions
from dispatcher.analysis.data import Failure, RunData
from dispatcher.analysis.result import Analysis, analyse
from dispatcher.cli.failure_hints import hints
from dispatcher.cli.medians import Medians
from dispatcher.cli.output import dollars, show, span, table, tell, terminal_width
from dispatcher.config import Cells
from dispatcher.reporting.stored.builds import builds_of
from dispatcher.reporting.stored.failures import Failures
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.reporting.tables.side_tables import SideTable, of_builds, of_solving
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.reporting.text.bisect_command import bisect_command
from dispatcher.reporting.text.cautions import LEFT_WORK
from dispatcher.reporting.text.omissions import warnings_of
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.reporting.wording import GATES, commit_lines, label, one_line
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Built, Opened, Reopened, Result
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from dispatcher.wording import counted
from measurer.shared.filestore import Filestore
from measurer.shared.results import Row

_MOST_FAILURES = 8
# Verdicts hold every row in memory.
_MOST_ROWS_FOR_VERDICTS = 50_000
# Cells times metrics. Testing this many takes about a second.
_MOST_SAMPLES_TESTED = 10_000
_MOST_SENTENCES = 6
_MOST_SIDE_ROWS = 12
_WIDTH_OF_A_LOG = 100


def summarise(manifest: Manifest, store: Filestore, status: Status) -> None:
    experiment, counts, listing = manifest.experiment, status.trials, Listing.of(store)
    data = RunData.of(experiment)
    gate = status.comparisons.gate if status.comparisons else None
    fits = counts.done <= _MOST_ROWS_FOR_VERDICTS
    if experiment.revisions:
        show("\n".join([*commit_lines(experiment.revisions), ""]))
    if fits and len(data.variants) > 1 and (counts.done or gate):
        analysis = _show_analysis(manifest, store, status)
        data, omitted = analysis.data, analysis.facts.omissions
        failures, newest_at = data.failures, max(map(_ended_at, data.rows), default=0.0)
        is_new = data.has_new_rows
    else:
        medians, found, killed, newest_at = Medians(experiment), Failures(store), 0, 0.0
        omitted = Omissions(data)
        for result in read_results(store, listing):
            row = result.row
            omitted.add(row, result.unmatched)
            killed += row.state == "done" and bool(row.killed_processes)
            newest_at = max(newest_at, _ended_at(row))
            if row.parent is None:
                medians.add(row)
            if row.state == "failed":
                found.add(result)
        failures, (built, is_new) = found.commonest_first(), _builds_and_news(store, listing)
        if fits and medians.has_more_metrics:
            _show_analysis(manifest, store, status)
        elif counts.done or counts.failed:
            builds = _as_text(of_builds(builds_of(manifest, built), _MOST_SIDE_ROWS))
            show(f"{medians.as_text()}\n\n{builds}".rstrip())
        if gate:
            show(f"\nThe gate {GATES[gate]}. `dispatcher report` has the verdicts.")
        elif killed:
            tell(f"\n{counted(killed, 'trial')} {LEFT_WORK}.")
    for warning in warnings_of(omitted):
        tell(f"\nWarning: {warning}")
    _tell_failures(failures[:_MOST_FAILURES], counts.failed)
    for hint in hints(failures[:_MOST_FAILURES], experiment):
        tell(f"\n{hint}")
    if newest_at and not is_new:
        age = span(max(0, status.updated_at - newest_at))
        tell(f"\nNo trial ran: the newest result is {age} old. --restart measures afresh.")
    _tell_ending(status, failures)


def _show_analysis(manifest: Manifest, store: Filestore, status: Status) -> Analysis:
    most = max(1, _MOST_SAMPLES_TESTED // len(Cells(manifest.experiment)))
    analysis, width = analyse(load_run_data(manifest, store, status.state), most), terminal_width()
    command = bisect_command(manifest, analysis)
    parts = [
        table_text(analysis, width or _WIDTH_OF_A_LOG, wraps_names=width is not None),
        _as_text(of_solving(analysis.solved, _MOST_SIDE_ROWS)),
        _as_text(of_builds(analysis.data.builds, _MOST_SIDE_ROWS)),
        "\n".join(verdict_lines(analysis, _MOST_SENTENCES, details=False)),
        command and f"To find the commit: {command}",
    ]
    show("\n\n".join(filter(None, parts)))
    return analysis


def _as_text(side: SideTable | None) -> str:
    if side is None:
        return ""
    rows = [[one_line(name), *rest] for name, *rest in side.rows]
    return "\n".join([side.title, table(side.header, rows, text_columns=1), side.note]).rstrip()


def _ended_at(row: Row) -> float:
    return (row.started_at or 0) + (row.wall_s or 0)


def _builds_and_news(store: Filestore, listing: Listing) -> tuple[dict[str, Built], bool]:
    """The builds that have ended, and whether the last launch added a result."""
    built: dict[str, Built] = {}
    is_new = False
    for segment in listing.segments():
        # Once there is a result, few segments can change the answer, and the rest are not decoded.
        if not is_new or any(k in segment.lines for k in (b'"opened"', b'"built"', b'"reopened"')):
            for record in segment.records(store):
                is_new = isinstance(record, Result) or (is_new and not isinstance(record, Opened))
                if isinstance(record, Built):
                    built[record.task] = record
                elif isinstance(record, Reopened):
                    built.pop(record.task, None)
    return built, is_new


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
