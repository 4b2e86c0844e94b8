"""Brings a filestore to the point where any dispatcher can run the experiment in it."""

import platform
import secrets
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from dispatcher.config import Cells, LoadedExperiment
from dispatcher.config.secret_values import in_shell
from dispatcher.errors import UsageError
from dispatcher.package import __version__
from dispatcher.statistics.sequential.rules import least_repetitions
from dispatcher.store import control
from dispatcher.store.input_secrets import check_inputs
from dispatcher.store.inputs import archive_path, digest_inputs, store_inputs
from dispatcher.store.lfs import refuse_pointers
from dispatcher.store.manifest import PATH, Manifest, create_manifest, find_manifest, write_manifest
from dispatcher.store.recipe import recipe_of
from dispatcher.store.resuming.continuing import (
    Continuation,
    continuation,
    describe_refusal,
    reopen,
)
from dispatcher.store.status import Status, TrialCounts, read_status, write_status
from dispatcher.store.worker_files import clear_refusals, may_have_old_workers
from dispatcher.wording import counted
from measurer.shared.stored.filestore import Filestore

# Time for a dispatcher VM to boot beyond `boot_timeout`, before its run is called dead.
_START_SLACK_S = 120.0


def prepare(
    loaded: LoadedExperiment,
    store: Filestore,
    *,
    restart: bool = False,
    retry_failed: bool = False,
    cpus: Iterable[int] | None = None,
    emulated: bool = False,
    series: str | None = None,
    clear_fleet: Callable[[], None] = lambda: None,
    tell: Callable[[str], None] = lambda _: None,
) -> Manifest:
    """Every refusal comes before the first change. `clear_fleet` removes unusable workers."""
    experiment, now = loaded.experiment, time.time()
    digests = digest_inputs(experiment.inputs, store.url)
    check_inputs(experiment)
    refuse_pointers(experiment.inputs)
    stored = None if restart else find_manifest(store)
    way = _continuation(loaded, stored, digests, store, retry_failed) if stored else Continuation()
    replaces_workers = stored is not None and (bool(way.mends) or may_have_old_workers(store))
    if stored and replaces_workers:
        # They hold jobs of the old file, or speak an old protocol. A trial may end as they go.
        clear_fleet()
        way = _continuation(loaded, stored, digests, store, retry_failed)
        reopen(store, way)
        if way.failures:
            tell(f"{counted(len(way.failures), 'failed trial')} will run again with what changed.")
    series = series or (stored.series if stored else None)
    if way.starts_afresh:
        stored = None
    if stored is None and store.exists(PATH):
        clear_fleet()
        suffix = time.strftime(".replaced-%Y%m%d-%H%M%S-", time.gmtime(now)) + secrets.token_hex(2)
        tell(f"The earlier run is kept in {store.move_aside(suffix)}")
    elif stored is None and (other_file := next(store.list(""), None)) and not store.exists(PATH):
        raise UsageError(
            f"{store.url} holds files that are not an experiment's, such as {other_file}\n"
            "  -> choose another --name or experiment_filestore"
        )

    seed = secrets.randbelow(2**31) if experiment.seed is None else experiment.seed
    if stored:
        experiment = replace(experiment, layouts=stored.experiment.layouts)
    manifest = Manifest(
        experiment=experiment,
        uid=secrets.token_hex(8),
        seed=stored.seed if stored else seed,
        salt=stored.salt if stored and stored.salt else secrets.token_hex(16),
        source=loaded.source,
        overrides=tuple(loaded.overrides),
        inputs=archive_path(digests),
        input_digests=digests,
        emulated=emulated or bool(stored and stored.emulated),
        versions={"measure-dispatcher": __version__, "Python": platform.python_version()},
        series=series,
        snapshots_at_zero=stored.snapshots_at_zero if stored else True,
        arguments=loaded.arguments if experiment.repository or experiment.secrets else (),
        launch=secrets.token_hex(6),
        cpus=None if cpus is None else tuple(sorted(cpus)),
        retry_failed=retry_failed,
        deadline_at=None if experiment.deadline is None else now + experiment.deadline,
    )
    if stored is None:
        if not create_manifest(store, manifest):  # another `run` was an instant ahead
            return prepare(
                loaded,
                store,
                retry_failed=retry_failed,
                cpus=cpus,
                emulated=emulated,
                series=series,
            )
    else:
        # Workers leave when the uid changes, which those with an outdated recipe must.
        if not replaces_workers and recipe_of(stored) == recipe_of(manifest):
            manifest = replace(manifest, uid=stored.uid)
        write_manifest(store, manifest)
    before = read_status(store)
    # `touch` can mend a build, as long as no success rests on the old dates.
    has_success = stored is not None and (before is None or before.trials.done > 0)
    store_inputs(
        experiment.inputs, manifest.inputs, store, in_shell(experiment), new_dates=not has_success
    )
    store.delete(control.PATH)
    clear_refusals(store)
    write_status(store, starting(manifest, before))
    return manifest


def _continuation(
    loaded: LoadedExperiment,
    stored: Manifest,
    digests: dict[str, str],
    store: Filestore,
    retry_failed: bool,
) -> Continuation:
    found = continuation(stored, loaded.experiment, digests, store, retry_failed=retry_failed)
    if found.refused:
        raise UsageError(describe_refusal(loaded.path, loaded.experiment, found))
    return found


def starting(manifest: Manifest, before: Status | None) -> Status:
    experiment, now = manifest.experiment, time.time()
    done, failed = (before.trials.done, before.trials.failed) if before else (0, 0)
    cells = Cells(experiment)
    total = max(
        len(cells) * least_repetitions(experiment, cells), before.trials.total if before else 0
    )
    return Status(
        experiment=experiment.experiment,
        state="running",
        stage="starting",
        reason="starting",
        trials=TrialCounts(total=total, pending=total - done - failed, done=done, failed=failed),
        budget_usd=experiment.budget_usd,
        deadline_at=manifest.deadline_at,
        emulated=manifest.emulated,
        launch=manifest.launch,
        updated_at=now,
        stale_at=now + experiment.boot_timeout + _START_SLACK_S,
    )
