"""Measuring stored snapshots and outputs again, on this machine. All rows change, or none."""

import contextlib
import os
import queue
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen

import msgspec
from msgspec.structs import replace

from dispatcher.config import Experiment, machine_types_in
from dispatcher.config.families import ARM, architecture_here, architecture_of
from dispatcher.config.secret_values import from_shell, in_shell
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.local.fleet import slots_here
from dispatcher.loop.tasks.builds import Builds
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.reporting.stored.loading import publish_report
from dispatcher.run.end import record_end, recounted, summarised
from dispatcher.run.final_heartbeats import count_final_heartbeats, dismiss_workers
from dispatcher.run.status_reader import StatusReader
from dispatcher.statistics.failures import measure_failed
from dispatcher.store.input_secrets import check_inputs
from dispatcher.store.inputs import archive_path, digest_inputs, store_inputs
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Reopened, Result
from dispatcher.store.ledger.rows import with_snapshots
from dispatcher.store.ledger.state import LedgerState, Snapshot
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest, read_manifest, write_manifest
from dispatcher.store.pruning import prune
from dispatcher.store.recipe import CellSettings, recipe_of
from dispatcher.store.registry import RunEntry
from dispatcher.store.resuming.changes import first_of
from dispatcher.store.resuming.input_changes import beyond_measure
from dispatcher.store.run_folder import RunFolder
from measurer.shared.results import Outcome, Row
from measurer.shared.scratch import scratch_folder
from measurer.shared.stored.filestore import Filestore
from measurer.shared.tasks import MeasureTask

Measurer = Popen[bytes]


class MeasureFailed(DispatcherError):
    exit_status = 1


def remeasure(entry: RunEntry, corrected: Experiment) -> int:
    store, folder = entry.open(), RunFolder(entry.filestore)
    status = StatusReader(entry).status(make_sure=True)
    if not status.has_ended or not folder.try_lock():
        raise UsageError(f"{entry.name} is running\n  -> wait for it to end, or stop it")
    try:
        stored = read_manifest(store)
        digests = digest_inputs(corrected.inputs, store.url)
        _check(stored, corrected, digests)
        from_shell(corrected)
        check_inputs(corrected)
        if count_final_heartbeats(store):
            record_end(store, recounted(store, status))
        ledger = Ledger(store, secrets.token_hex(8))
        ledger.replay()
        _check_no_curve_is_open(stored.experiment, ledger)
        manifest = _with_measure(stored, corrected, digests)
        store_inputs(corrected.inputs, manifest.inputs, store, in_shell(corrected))
        results = _measure_all(manifest, store, ledger.state)
        for result in results:
            ledger.add(Reopened(task=result.row.trial))
            ledger.add(result)
        dismiss_workers(store, manifest.uid)  # a dead dispatcher's, which have the old `measure`
        ledger.commit()
        write_manifest(store, manifest)
        status = record_end(store, replace(recounted(store, status), updated_at=time.time()))
        summarised(store, manifest, status)
        publish_report(manifest, store, status.state)
        prune(store, stored.experiment, ledger.state.has_ended)
        return len(results)
    finally:
        folder.unlock()


def _check(stored: Manifest, corrected: Experiment, digests: dict[str, str]) -> None:
    experiment = stored.experiment
    if experiment.is_auto:
        raise UsageError(
            "`remeasure` cannot be combined with `trials: auto`: the old values decided when to "
            "stop\n  -> run it again with --restart"
        )
    if corrected.measure is None:
        raise UsageError("the file has no `measure` to apply")
    if not (experiment.snapshot or experiment.outputs):
        raise UsageError(
            f"{experiment.experiment} kept no `snapshot` or `outputs`, so there is nothing to "
            "measure\n  -> run it again with --restart"
        )
    if touched := beyond_measure(stored, corrected, digests):
        raise UsageError(
            f"the inputs are not those that the trials ran with: {first_of(touched)}\n"
            "  -> undo that, or run again with --restart; only a file or folder that `measure` "
            "names by its path, and the trials do not, may change"
        )


def _check_no_curve_is_open(stored: Experiment, ledger: Ledger) -> None:
    arm = [each for each in machine_types_in(stored) if architecture_of(each) == ARM]
    if stored.build and arm and architecture_here() != ARM:
        raise UsageError(
            f"{stored.experiment} was built on {arm[0]}, and `measure` may need those builds, "
            f"which do not run on this {architecture_here()} machine\n"
            "  -> remeasure on a machine like that one, or run it again with --restart"
        )
    if any(history.measured for history in ledger.state.histories.values()):
        raise UsageError(
            f"{stored.experiment} has unfinished trials with measured snapshots, whose curves "
            "would mix two measures\n  -> finish the run first"
        )


def _with_measure(stored: Manifest, corrected: Experiment, digests: dict[str, str]) -> Manifest:
    keys = ("measure", "harness", "metrics", "secrets", "inputs")
    taken = {key: getattr(corrected, key) for key in keys}
    return replace(
        stored,
        experiment=replace(stored.experiment, **taken),
        inputs=archive_path(digests),
        input_digests=digests,
        uid=secrets.token_hex(8),
    )


def _measure_all(manifest: Manifest, store: Filestore, state: LedgerState) -> list[Result]:
    results = [result for result in read_results(store) if _ran_well(result.row)]
    if manifest.experiment.build:
        # A build whose archive was damaged has been made again since.
        builds = Builds(catalog := Catalog(manifest.experiment, manifest.seed), state)
        results = [
            replace(result, builds=builds.archives(catalog.builds_for(result.row.params)))
            for result in results
        ]
    slots = min(len(results), slots_here(recipe_of(manifest).cores))
    settings = CellSettings(manifest.experiment)
    idle: queue.SimpleQueue[Measurer] = queue.SimpleQueue()

    def measure(result: Result) -> Result:
        measurer = idle.get()
        try:
            return _measure_trial(
                measurer, result, settings, by_snapshot=bool(manifest.experiment.snapshot)
            )
        finally:
            idle.put(measurer)

    with contextlib.ExitStack() as stack:
        recipe = stack.enter_context(scratch_folder("recipe")) / "recipe.json"
        recipe.write_bytes(msgspec.json.encode(recipe_of(manifest)))
        command = [sys.executable, "-P", "-m", "measurer", "measure"]
        command += ["--filestore", store.url, "--recipe", str(recipe)]
        environment = os.environ | in_shell(manifest.experiment)
        for _ in range(slots):
            idle.put(stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, env=environment)))
        pool = stack.enter_context(ThreadPoolExecutor(max(1, slots)))
        return list(pool.map(measure, results))


def _ran_well(row: Row) -> bool:
    return row.state == "done" or measure_failed(row)


def _measure_trial(
    measurer: Measurer, result: Result, settings: CellSettings, *, by_snapshot: bool
) -> Result:
    row = replace(result.row, state="done", reason=None, cause=None)
    task = MeasureTask(
        id=f"remeasure-{row.trial}",
        number=1,
        params=row.params,
        builds=result.builds,
        settings=settings.of(row.params),
        trial=row.trial,
        repetition=row.repetition,
        seed=row.seed or 0,
    )
    if not by_snapshot:
        outcome = _measure(measurer, replace(task, outputs=f"{row.folder}/outputs"))
        metrics = {**result.own_metrics, **outcome.measured}
        return replace(result, row=replace(row, metrics=metrics, sets=outcome.sets))
    snapshots = []
    for before, archive in zip(row.snapshots, result.snapshot_archives, strict=True):
        outcome = _measure(measurer, replace(task, snapshot=archive, time_s=before.time_s))
        snapshots.append(Snapshot(task.id, before.time_s, archive, outcome))
        task = replace(task, state=outcome.archive, sets=outcome.sets)
    return with_snapshots(replace(result, row=row), snapshots)


def _measure(measurer: Measurer, task: MeasureTask) -> Outcome:
    assert measurer.stdin is not None and measurer.stdout is not None
    with contextlib.suppress(BrokenPipeError):
        measurer.stdin.write(msgspec.json.encode(task) + b"\n")
        measurer.stdin.flush()
    if not (answer := measurer.stdout.readline()):
        raise DispatcherError("the measuring process ended; the earlier values are kept")
    outcome = msgspec.json.decode(answer, type=Outcome)
    if outcome.failure:
        log = (outcome.stderr or "").strip()
        lines = [f"trial {task.trial}: {outcome.failure}", log, "The earlier values are kept."]
        raise MeasureFailed("\n".join(filter(None, lines)))
    return outcome
