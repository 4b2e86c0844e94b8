"""Gathers from a filestore what a report is made from."""

import dataclasses
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from gzip import BadGzipFile
from typing import Any

import msgspec
from msgspec.structs import replace

from dispatcher.analysis.cells import place_of
from dispatcher.analysis.data import LiveCurve, RunData
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.reporting.stored.builds import builds_of
from dispatcher.reporting.stored.failures import Failures
from dispatcher.store.ledger.records import FleetSample, Opened, Priced, Reopened, Result, Sampled
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Price
from measurer.shared.results import Row
from measurer.shared.stored.filestore import Filestore, open_filestore
from measurer.shared.stored.sets import Addition, additions_in

REPORT_NAME = "report.html"

_COMMON = (
    *("host", "zone", "machine_type", "cpu_model", "kernel", "host_memory_bytes", "cpus"),
    *("launch", "inputs_digest", "image_digest", "env_digest"),
)


def load_run_data(
    manifest: Manifest, store: Filestore, state: str, *, with_rows: bool = True
) -> RunData:
    """Without `with_rows`, the rows and their failures are left out, to save memory."""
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
    earlier_trials: list[int] = []
    shared: dict[Any, Any] = {}
    has_new_rows, newest_at, left_work = False, 0.0, set[str]()
    costed: set[tuple[str | None, str | None]] = set()
    old_prices: list[Price] = []
    for record in Listing.of(store).records():
        if isinstance(record, Priced) and (record.price.zone, record.price.machine_type) in costed:
            key = (record.price.zone, record.price.machine_type, record.price.spot)
            old_prices += (step.price for step in ledger.prices.get(key, [])[-1:])
        ledger.apply(record)
        if isinstance(record, Result):
            row, has_new_rows = record.row, True
            if row.cost_usd is not None:
                costed.add((row.zone, row.machine_type))
            newest_at = max(newest_at, (row.started_at or 0) + (row.wall_s or 0))
            if row.state == "done" and row.killed_processes:
                left_work.add(row.trial)
            if not with_rows:
                continue
            rows[row.trial] = _sharing(_with_launch(row, launches), shared)
            if row.state == "failed":
                failed[row.trial] = record
            elif record.unmatched:
                unmatched[row.trial] = record.unmatched
        elif isinstance(record, Opened):
            if launches and 0 < launches[-1].trials < record.trials:
                reached = (row.repetition for row in rows.values() if row.state == "done")
                earlier_trials.append(max(reached, default=0))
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
    data = RunData.of(experiment)
    if any(each.outcome.changed_nothing for each in ledger.built.values()):
        test = Catalog(experiment, manifest.seed).have_same_build
        data = dataclasses.replace(data, have_same_build=partial(test, ledger.built))
    if any(each.outcome.relinked or each.outcome.as_built for each in ledger.built.values()):
        programs = Catalog(experiment, manifest.seed).programs
        data = dataclasses.replace(data, programs_of=partial(programs, ledger.built))
    if experiment.suite:
        catalog = Catalog(experiment, manifest.seed)
        lists = {
            place_of(data, cell): catalog.listing(ledger.built, cell).benchmarks
            for cell in catalog.cells
        }
        data = dataclasses.replace(data, benchmarks=lists)
    return dataclasses.replace(
        data,
        state=state,
        emulated=manifest.emulated,
        decisions=ledger.decisions,
        total_trials=0 if data.rule else data.total_trials + len(ledger.children),
        rows=list(rows.values()),
        earlier_trials=[trials for trials in earlier_trials if trials],
        has_new_rows=has_new_rows,
        newest_at=newest_at,
        left_work=len(left_work),
        failures=failures.commonest_first(),
        builds=builds_of(manifest, ledger.built),
        unmatched=unmatched,
        additions_in=partial(_read_additions, store),
        live=_live_curves(manifest, ledger),
        fleet=fleet,
        prices=[*old_prices, *(steps[-1].price for steps in ledger.prices.values())],
        source=manifest.source,
        overrides=manifest.overrides,
        seed=manifest.seed,
        versions=manifest.versions,
    )


def publish_report(manifest: Manifest, store: Filestore, state: str) -> None:
    """Write the page to `report_filestore`, if the experiment has one."""
    if folder := manifest.experiment.report_filestore:
        from dispatcher.reporting.page.render import render_html

        page = render_html(load_run_data(manifest, store, state))
        target = open_filestore(f"{folder.rstrip('/')}/{manifest.experiment.experiment}")
        target.write(REPORT_NAME, page.encode())


def _read_additions(store: Filestore, path: str) -> list[Addition]:
    try:
        return additions_in(store.read(path))
    except (FileNotFoundError, BadGzipFile, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise DispatcherError(
            f"{store.url}/{path} holds names of a set, and is missing or damaged: {error}\n"
            "  -> `dispatcher remeasure` makes it again from the stored snapshots or outputs"
        ) from error


def _with_launch(row: Row, launches: Sequence[Opened]) -> Row:
    """Rows of release 0.1.0 name no launch, so this finds it from the time of their start."""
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
