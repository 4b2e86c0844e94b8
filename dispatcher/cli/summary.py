"""What `dispatcher run` prints at its end."""

import shlex
import statistics
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from dispatcher.cli.output import dollars, show, span, table, tell
from dispatcher.config import Cells
from dispatcher.config.sizes import machine_axes
from dispatcher.reporting.logs import log_of
from dispatcher.reporting.wording import amount, label
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Opened, Result
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from dispatcher.wording import counted
from measurer.shared.filestore import Filestore
from measurer.shared.results import Row

_MOST_LINES = 40
_MOST_METRICS = 5
_MOST_FAILURES = 8
_LOG_LINES = 5
# Verdicts hold every row in memory.
_MOST_ROWS_FOR_VERDICTS = 50_000
# Cells times metrics. Testing this many takes about a second.
_MOST_SAMPLES_TESTED = 10_000

_GATES = {"pass": "passed", "fail": "failed", "undecided": "is undecided"}


@dataclass
class _Line:
    states: Counter[str] = field(default_factory=Counter)
    values: dict[str, "array[float]"] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )

    def add(self, row: Row, shown: dict[str, None], *, with_cost: bool) -> None:
        """`shown` has the table's metrics, which are the first to be found."""
        self.states[row.state] += 1
        if row.state == "done":
            cost = {"cost_usd": row.cost_usd} if with_cost else {}
            values: dict[str, Any] = {"wall_s": row.wall_s, **cost, **row.metrics}
            if "wall_s" in row.metrics:
                values |= {"wall_s": row.wall_s, "metrics.wall_s": row.metrics["wall_s"]}
            for metric in shown if len(shown) >= _MOST_METRICS else values:
                value = values.get(metric, "")
                if type(value) in (int, float) and abs(value) < 1e300:
                    if len(shown) < _MOST_METRICS:
                        shown[metric] = None
                    if metric in shown:
                        self.values[metric].append(value)


def summarise(manifest: Manifest, store: Filestore, status: Status) -> None:
    cells, compare = Cells(manifest.experiment), manifest.experiment.compare
    variants = cells.values(compare) if compare else ()
    axes = cells.axes
    if len(cells) > _MOST_LINES:
        axes = (compare,) if compare and len(variants) <= _MOST_LINES else ()
    order = (
        map(tuple, map(dict.values, cells)) if axes == cells.axes else zip(variants, strict=True)
    )
    lines: dict[tuple[str, ...], _Line] = {key: _Line() for key in (order if axes else [()])}
    shown: dict[str, None] = {}
    with_cost = bool(machine_axes(manifest.experiment))
    failures: Counter[str] = Counter()
    examples: dict[str, Result] = {}
    killed, newest_at, listing = 0, 0.0, Listing.of(store)
    for result in read_results(store, listing):
        row = result.row
        killed += row.state == "done" and bool(row.killed_processes)
        newest_at = max(newest_at, (row.started_at or 0) + (row.wall_s or 0))
        if row.parent is None:
            lines[tuple(row.params.get(axis, "") for axis in axes)].add(
                row, shown, with_cost=with_cost
            )
        if row.state == "failed" and (row.reason in examples or len(examples) < _MOST_FAILURES):
            examples.setdefault(str(row.reason), result)
            failures[str(row.reason)] += 1

    counts = status.trials
    if counts.done or counts.failed:
        show(_table(axes, lines, list(shown)))
    gate = status.comparisons.gate if status.comparisons else None
    if len(variants) > 1 and counts.done <= _MOST_ROWS_FOR_VERDICTS and (counts.done or gate):
        _show_verdicts(manifest, store, status)
    elif gate:
        show(f"\nThe gate {_GATES[gate]}. `dispatcher report` has the verdicts.")
    elif killed:
        tell(f"\n{counted(killed, 'trial')} left work running, which was killed and is not timed.")
    for reason, number in failures.most_common():
        _tell_failure(store, number, examples[reason])
    if others := max(0, counts.failed - failures.total()):
        tell(f"\n{counted(others, 'more trial')} failed for other reasons.")
    if newest_at and not _has_new_results(store, listing):
        age = span(max(0, status.updated_at - newest_at))
        tell(f"\nNo trial ran: the newest result is {age} old. --restart measures afresh.")
    _tell_ending(status)


def _table(axes: tuple[str, ...], lines: dict[tuple[str, ...], _Line], metrics: list[str]) -> str:
    header = [*axes, "done", "failed", *(f"median {label(metric, 30)}" for metric in metrics)]
    rows = [
        [
            *(label(value, 50) for value in key),
            *(f"{line.states[state]:,}" for state in ("done", "failed")),
            *(
                amount(m, statistics.median(line.values[m])) if m in line.values else "-"
                for m in metrics
            ),
        ]
        for key, line in lines.items()
    ]
    return table(header, rows, text_columns=len(axes))


def _show_verdicts(manifest: Manifest, store: Filestore, status: Status) -> None:
    from dispatcher.reporting.analysis import analyse
    from dispatcher.reporting.loading import load_run_data
    from dispatcher.reporting.verdicts import verdict_lines

    most = max(1, _MOST_SAMPLES_TESTED // len(Cells(manifest.experiment)))
    analysis = analyse(load_run_data(manifest, store, status.state), most)
    lines = verdict_lines(analysis)
    compared = sum(metric.compared for metric in analysis.metrics)
    if compared > most and not manifest.experiment.is_auto:
        lines.append(
            f"The run is large, so only {most:,} of its {compared:,} metrics were tested here. "
            "`dispatcher report` tests them all."
        )
    if lines:
        show("\n".join(["", *lines]))


def _has_new_results(store: Filestore, listing: Listing) -> bool:
    """Whether any came in the last launch. Few segments need decoding for that."""
    found = False
    for segment in listing.segments():
        if not found or b'"opened"' in segment.lines:
            for record in segment.records(store):
                found = isinstance(record, Result) or (found and not isinstance(record, Opened))
    return found


def _tell_failure(store: Filestore, number: int, example: Result) -> None:
    row = example.row
    tell(f"\n{counted(number, 'trial')} failed: {row.reason}")
    log = log_of(store, row.folder, "stderr", example.stderr)
    log = log.strip() or log_of(store, row.folder, "stdout", example.stdout)
    lines = log.decode(errors="replace").strip().splitlines()
    axes = "".join(f" {axis}={label(value, 40)}" for axis, value in row.params.items())
    tell(f"  such as {row.trial}{axes}")
    if len(lines) > _LOG_LINES + 2:
        lines[_LOG_LINES:-1] = ["..."]
    for line in lines:
        tell(f"  | {line[:200]}")


def _tell_ending(status: Status) -> None:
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
    if counts.done or counts.failed:
        last = "logs" if counts.failed else "report"
        tell(f"Next: `dispatcher results {name}` or `dispatcher {last} {name}`.")
