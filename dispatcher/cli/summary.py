"""What `dispatcher run` prints at its end."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace

from dispatcher.analysis.cautions.omissions import Omissions
from dispatcher.analysis.data import Failure, RunData
from dispatcher.analysis.profiles.subjects import subjects_of
from dispatcher.analysis.result import Analysis, analyse
from dispatcher.cli.failure_hints import hints
from dispatcher.cli.medians import Medians
from dispatcher.cli.output import show, span, table, tell, tell_wrapped, terminal_width, wrapped
from dispatcher.config import Cells
from dispatcher.names import short_commit
from dispatcher.reporting.stored.failures import Failures
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.reporting.tables.leaderboards import effects, rankings
from dispatcher.reporting.tables.set_tables import of_sets_and_events
from dispatcher.reporting.tables.side_tables import SideTable, of_builds, of_layouts, of_solving
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.reporting.text.bisect_command import bisect_command
from dispatcher.reporting.text.cautions import LEFT_WORK
from dispatcher.reporting.text.explanations import pointer
from dispatcher.reporting.text.omissions import warnings_of
from dispatcher.reporting.text.prices import price_sources
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.reporting.wording import GATES, commit_lines, label, one_line
from dispatcher.run.end import INTERRUPTED
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from dispatcher.wording import counted, dollars
from measurer.shared.stored.filestore import Filestore

_MOST_FAILURES = 8
# Verdicts hold every row in memory.
_MOST_ROWS_FOR_VERDICTS = 50_000
# Cells times metrics. Testing this many takes about a second.
_MOST_SAMPLES_TESTED = 10_000
_MOST_SENTENCES = 6
_MOST_SIDE_ROWS = 12
_MOST_LAYOUT_ROWS = 5
_WIDTH_OF_A_LOG = 100


def summarise(
    manifest: Manifest, store: Filestore, status: Status, *, has_file: bool = True
) -> None:
    experiment, counts = manifest.experiment, status.trials
    # The many rows of a suite hold no more values than a few rows of a whole harness.
    fits = experiment.runs_groups or counts.done + counts.failed <= _MOST_ROWS_FOR_VERDICTS
    data = replace(load_run_data(manifest, store, status.state, with_rows=fits), has_file=has_file)
    if fits:
        omitted, failures = _show_analysis(manifest, data).facts.omissions, data.failures
    else:
        omitted, failures = _show_medians(store, data, status)
    if data.left_work and not (fits and len(data.variants) > 1):  # or a verdict has said so
        tell(f"\n{counted(data.left_work, 'trial')} {LEFT_WORK}.")
    for warning in warnings_of(omitted):
        tell(f"\nWarning: {warning}")
    tell_failures(failures, counts.failed)
    for hint in hints(failures[:_MOST_FAILURES], experiment):
        tell(f"\n{hint}")
    if data.newest_at and not data.has_new_rows:
        age = span(max(0, status.updated_at - data.newest_at))
        tell(f"\nNo trial ran: the newest result is {age} old. --restart measures afresh.")
    _tell_ending(status, failures, has_file=has_file)


def _show_analysis(manifest: Manifest, data: RunData) -> Analysis:
    most = max(1, _MOST_SAMPLES_TESTED // len(Cells(manifest.experiment)))
    analysis, width = analyse(data, most), terminal_width()
    command = bisect_command(manifest, analysis)
    subjects = subjects_of(manifest.experiment, analysis) if analysis.gate == "fail" else []
    parts = [
        *map(_as_text, rankings(analysis, _MOST_SIDE_ROWS)),
        "\n".join(commit_lines(data.revisions)),
        *map(_as_text, effects(analysis, _MOST_SIDE_ROWS)),
        table_text(analysis, width or _WIDTH_OF_A_LOG, wraps_names=width is not None),
        _as_text(of_solving(analysis.solving, _MOST_SIDE_ROWS)),
        *map(_as_text, of_sets_and_events(analysis, _MOST_SIDE_ROWS)),
        _as_text(of_layouts(analysis, _MOST_LAYOUT_ROWS)),
        _as_text(of_builds(data.builds, _MOST_SIDE_ROWS)),
        wrapped("\n".join(verdict_lines(analysis, _MOST_SENTENCES)), sys.stdout),
        pointer(data.name) if subjects and subjects[0].fails_gate else "",
        command and f"To find the commit: {command}",
    ]
    show("\n\n".join(filter(None, parts)))
    return analysis


def _show_medians(
    store: Filestore, data: RunData, status: Status
) -> tuple[Omissions, list[Failure]]:
    """Read the rows one by one, since they are too many to hold."""
    if data.revisions:
        show("\n".join([*commit_lines(data.revisions), ""]))
    medians, omitted, failures = Medians(data), Omissions(data), Failures(store)
    for result in read_results(store):
        omitted.add(result.row, result.unmatched)
        medians.add(result.row)
        if result.row.state == "failed":
            failures.add(result)
    show(f"{medians.as_text()}\n\n{_as_text(of_builds(data.builds, _MOST_SIDE_ROWS))}".rstrip())
    if status.comparisons and (gate := status.comparisons.gate):
        show(f"\nThe gate {GATES[gate]}. `dispatcher report` has the verdicts.")
    return omitted, failures.commonest_first()


def _as_text(side: SideTable | None) -> str:
    if side is None:
        return ""
    rows = [[one_line(short_commit(name)), *rest] for name, *rest in side.rows]
    note = wrapped(side.note, sys.stdout)
    return "\n".join([side.title, table(side.header, rows, text_columns=1), note]).rstrip()


def tell_failures(failures: Sequence[Failure], total: int) -> None:
    for failure in failures[:_MOST_FAILURES]:
        row, noun = failure.example, "more trial" if failure.is_mixed else "trial"
        tell(f"\n{counted(failure.count, noun)} failed: {short_commit(failure.reason)}")
        axes = "".join(f" {axis}={label(value)}" for axis, value in row.params.items())
        tell(f"  such as {row.trial}{axes}")
        for line in failure.log:
            tell(f"  | {line}")
    if (others := total - sum(failure.count for failure in failures[:_MOST_FAILURES])) > 0:
        tell(f"\n{counted(others, 'more trial')} failed for other reasons.")


def _tell_ending(status: Status, failures: Sequence[Failure], *, has_file: bool) -> None:
    counts, name = status.trials, shlex.quote(status.experiment)
    facts = [
        f"{counts.done:,} of {counted(counts.total, 'trial')} done",
        counts.failed and f"{counts.failed:,} failed",
        status.lost_attempts and f"{counted(status.lost_attempts, 'attempt')} lost and not counted",
        status.estimated_spend_usd and f"an estimated {dollars(status.estimated_spend_usd)} spent",
    ]
    said = ", ".join(str(fact) for fact in facts if fact)
    tell_wrapped(f"\n{status.experiment} {status.state}: {said}.")
    if sources := price_sources(status.prices, emulated=status.emulated):
        tell_wrapped(sources)
    for note in status.notes:
        tell_wrapped(f"Slowed by {note}")
    if status.emulated:
        tell_wrapped("The VMs were emulated, so their timings and cost mean nothing.")
    if status.reason and (has_file or status.reason != INTERRUPTED):  # `gate` never continues
        tell_wrapped(status.reason)
    if counts.failed:
        # A trial whose build failed has had no attempt, and has nothing to replay.
        tried = next((f.example.trial for f in failures if f.example.attempts), None)
        last = f"replay {name} {tried}" if tried else f"results {name}"
        tell_wrapped(f"Next: `dispatcher logs {name} --failed` or `dispatcher {last}`.")
    elif counts.done:
        tell_wrapped(f"Next: `dispatcher results {name}` or `dispatcher report {name}`.")
