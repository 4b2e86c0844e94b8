"""Gathers from a filestore what a report is made from."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from dispatcher.analysis.data import LiveCurve, RunData
from dispatcher.config import Cells
from dispatcher.config.sizes import axes_without_effect, machine_axes
from dispatcher.errors import UsageError
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.reporting.stored.builds import builds_of
from dispatcher.reporting.stored.failures import Failures
from dispatcher.statistics.sequential.rules import rule_of
from dispatcher.store.ledger.records import FleetSample, Opened, Reopened, Result, Sampled
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.manifest import Manifest
from measurer.shared.filestore import Filestore, open_filestore
from measurer.shared.results import Row

REPORT_NAME = "report.html"

_COMMON = (
    *("host", "zone", "machine_type", "cpu_model", "cpus"),
    *("launch", "inputs_digest", "image_digest", "env_digest"),
)


def load_run_data(manifest: Manifest, store: Filestore, state: str) -> RunData:
    experiment, ledger = manifest.experiment, LedgerState()
    if experiment.bisect_steps:  # its steps have no baseline in common, and a rule of their own
        raise UsageError(
            f"{experiment.experiment} is a bisection, which has no report\n"
            "  -> its `dispatcher bisect` command gives the answer again, and `results` the rows"
        )
    rows: dict[str, Row] = {}
    fleet: list[FleetSample] = []
    failed: dict[str, Result] = {}
    unmatched: dict[str, Sequence[str]] = {}
    launches: list[Opened] = []
    shared: dict[Any, Any] = {}
    has_new_rows = False
    for record in Listing.of(store).records():
        ledger.apply(record)
        if isinstance(record, Result):
            rows[record.row.trial] = _sharing(_with_launch(record.row, launches), shared)
            has_new_rows = True
            if record.row.state == "failed":
                failed[record.row.trial] = record
            elif record.unmatched:
                unmatched[record.row.trial] = shared.setdefault(record.unmatched, record.unmatched)
        elif isinstance(record, Opened):
            launches.append(record)
            has_new_rows = False
        elif isinstance(record, Reopened):
            rows.pop(record.task, None)
            failed.pop(record.task, None)
            unmatched.pop(record.task, None)
        elif isinstance(record, Sampled):
            fleet.append(record.sample)
    failures = Failures(store)
    for result in failed.values():
        failures.add(result)
    cells, is_auto = Cells(experiment), experiment.is_auto
    return RunData(
        name=experiment.experiment,
        description=experiment.description,
        state=state,
        emulated=manifest.emulated,
        axes=cells.axes,
        compare=experiment.compare,
        variants=cells.values(experiment.compare) if experiment.compare else (),
        values={axis: cells.values(axis) for axis in cells.axes},
        baseline=experiment.baseline,
        rule=rule_of(experiment, cells) if is_auto else None,
        cells=cells if is_auto else (),
        decisions=ledger.decisions,
        directions=experiment.metrics,
        fixed_time=experiment.max_total_time is not None,
        instrumented=experiment.instrument is not None,
        harness=experiment.harness is not None,
        axes_without_effect=axes_without_effect(experiment),
        machine_axes=machine_axes(experiment),
        total_trials=0 if is_auto else len(cells) * experiment.most_trials + len(ledger.children),
        rows=list(rows.values()),
        has_new_rows=has_new_rows,
        failures=failures.commonest_first(),
        builds=builds_of(manifest, ledger.built),
        timeout_of=lambda params: experiment.settings_of(params).timeout or experiment.timeout,
        unmatched=unmatched,
        live=_live_curves(manifest, ledger),
        fleet=fleet,
        revisions=experiment.revisions,
        source=manifest.source,
        overrides=manifest.overrides,
        seed=manifest.seed,
        image=experiment.image,
        versions=manifest.versions,
    )


def publish_report(manifest: Manifest, store: Filestore, state: str) -> None:
    """Write the page to `report_filestore`, if the experiment has one."""
    if folder := manifest.experiment.report_filestore:
        from dispatcher.reporting.page.render import render_html

        page = render_html(load_run_data(manifest, store, state))
        target = open_filestore(f"{folder.rstrip('/')}/{manifest.experiment.experiment}")
        target.write(REPORT_NAME, page.encode())


def _with_launch(row: Row, launches: Sequence[Opened]) -> Row:
    """Rows of release 0.1.0 name none. It goes by time, since `remeasure` stores a row anew."""
    if row.launch is not None or row.started_at is None or not launches:
        return row
    begun = bisect_right(launches, row.started_at, key=lambda opened: opened.at)
    return replace(row, launch=launches[max(0, begun - 1)].launch)


def _sharing(row: Row, shared: dict[Any, Any]) -> Row:
    """The same row, in under half the memory: what rows have in common is held once."""
    values = {name: shared.setdefault(value := getattr(row, name), value) for name in _COMMON}
    params = shared.setdefault(tuple(row.params.items()), row.params)
    return replace(row, params=params, folder=None, **values)


def _live_curves(manifest: Manifest, ledger: LedgerState) -> list[LiveCurve]:
    measured = {task: history for task, history in ledger.histories.items() if history.measured}
    if not measured:
        return []
    catalog = Catalog(manifest.experiment, manifest.seed)
    return [
        LiveCurve(task, catalog.cells[place[0]], [s.as_row() for s in h.snapshots[: h.measured]])
        for task, h in measured.items()
        if (place := catalog.locate(task))
    ]
