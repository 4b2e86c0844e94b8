"""Makes a run for the profiles from the stored builds and inputs, and removes it afterwards.

The stored run is only read. The new one is listed while it lasts, so that `dispatcher stop` and
`dispatcher rm` find it if this process is killed.
"""

import contextlib
import os
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dispatcher.analysis.profiles.subjects import Subject, Timing
from dispatcher.config import Experiment, LoadedExperiment, size_of
from dispatcher.config.families import architecture_of
from dispatcher.config.forms.own_machines import Host
from dispatcher.config.forms.work import Command
from dispatcher.config.model import DEFAULT_THRESHOLD
from dispatcher.config.repository import AXIS
from dispatcher.config.secret_values import without_notify
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.backend import Backend
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.run.remove import remove
from dispatcher.run.replay import check_secrets
from dispatcher.run.start import Launch, Options
from dispatcher.run.stop import stop
from dispatcher.statistics.sign_flips import LOOKS
from dispatcher.store import registry
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import PATH, Manifest, write_manifest
from dispatcher.store.place import ComputeEngine
from dispatcher.store.prepare import starting
from dispatcher.store.recipe import source_path
from dispatcher.store.registry import RunEntry
from dispatcher.store.status import write_status
from measurer.shared.scratch import scratch_folder
from measurer.shared.stored.filestore import Filestore, is_bucket
from measurer.shared.stored.profiles import Profiling
from measurer.shared.tasks import digest_of

_NAME_BYTES = 80
_SPARE_PAIRS = 20  # for those that fail
_SLOWEST = 100  # how many times longer a trial may take under a profiler


def experiment_for(
    stored: Experiment, subject: Subject, timing: Timing, profiler: Command | None
) -> Experiment:
    """It has only the two cells, and nothing that would measure, judge or keep their trials."""
    stem = stored.experiment.encode()[:_NAME_BYTES].decode(errors="ignore")
    asked = digest_of([stored.experiment, subject.cells, subject.metric])[:8]
    cells = subject.cells
    typical_s = {digest_of(cells[0]): timing.baseline_s, digest_of(cells[1]): timing.variant_s}
    used = {cell.get(AXIS) for cell in cells}
    return replace(
        without_notify(stored),
        experiment=f"{stem}-explain-{asked}",
        matrix={},
        include=cells,
        exclude=(),
        revisions={value: each for value, each in stored.revisions.items() if value in used},
        settings={
            axis: {v: replace(own, timeout=_longer(own.timeout)) for v, own in values.items()}
            for axis, values in stored.settings.items()
        },
        baseline=subject.baseline,
        trials="auto",
        max_trials=LOOKS[-1] + _SPARE_PAIRS,
        threshold=DEFAULT_THRESHOLD,
        gate=False,
        bisect_steps=(),
        layouts="vary" if timing.has_layouts else "as-built",
        profiling=Profiling(typical_s=typical_s, benchmark=subject.benchmark),
        profiler=profiler or stored.profiler or ("callgrind" if stored.instrument else None),
        instrument=None,
        measure=None,
        metrics={},
        agree=(),
        outputs=(),
        snapshot=(),
        checkpoint=(),
        retries=0,
        timeout=_longer(stored.timeout),
        cpu_timeout=_longer(stored.cpu_timeout),
        redis_host=None,  # its password is not stored
        report_filestore=None,
        schedule=None,
    )


def on_hosts(experiment: Experiment, names: list[str]) -> Experiment:
    """A host that the run had keeps its `cpus` and `python`."""
    known, folder = {each.host: each for each in experiment.hosts}, experiment.experiment_filestore
    return replace(
        experiment,
        hosts=tuple(known.get(name) or Host(host=name) for name in names),
        slurm=None,
        local_experiment=False,
        cloud_project=None,
        experiment_filestore=None if is_bucket(folder or "") else folder,
    )


@contextlib.contextmanager
def profile_run(
    entry: RunEntry, stored: Manifest, experiment: Experiment, tell: Callable[[str], None]
) -> Iterator[Launch]:
    check_secrets(stored)
    source, is_in_a_project = entry.open(), isinstance(entry.place, ComputeEngine)
    options = Options(
        emulate=experiment.in_cloud and stored.emulated and not is_in_a_project,
        here=is_in_a_project and entry.has_process_here,
    )
    if experiment.in_cloud:
        experiment = _with_its_image(experiment, source)
    backend, now = options.backend(experiment), time.time()
    manifest = replace(
        stored,
        experiment=experiment,
        uid=secrets.token_hex(8),
        launch=secrets.token_hex(6),
        seed=secrets.randbits(31),  # the stored one would repeat the layouts that chose the subject
        emulated=backend.is_emulated,
        series=None,
        cpus=stored.cpus if experiment.hosts == stored.experiment.hosts else None,
        retry_failed=False,
        deadline_at=experiment.deadline and now + experiment.deadline,
    )
    _claim(backend, manifest)
    try:
        write_manifest(store := backend.entry.open(), manifest)
        registry.register(backend.entry)
        _copy_builds(source, store, manifest, tell)
        write_status(store, starting(manifest, None))
        yield Launch(manifest, backend, options, None)
    finally:
        backend.folder.unlock()
        _discard(backend)


def _claim(backend: Backend, manifest: Manifest) -> None:
    experiment = manifest.experiment
    backend.check(experiment, None if manifest.cpus is None else frozenset(manifest.cpus))
    registry.check_home_is_writable()
    is_free = not backend.folder.is_locked()
    if is_free:
        _discard(backend)  # what a killed command has left
        backend.check_name(experiment)
        backend.check_ready(LoadedExperiment(experiment, Path(), "", arguments=manifest.arguments))
    if not (is_free and backend.folder.try_lock()):
        raise UsageError("another `dispatcher explain` is profiling this comparison\n  -> wait")


def _discard(backend: Backend) -> None:
    if not backend.entry.open().exists(PATH):
        return
    try:
        remove(registry.find(backend.entry.name) or backend.entry)
    except UsageError:  # it has not ended cleanly
        registry.register(backend.entry)
        stop(backend.entry.name)
        remove(backend.entry)


def _with_its_image(experiment: Experiment, source: Filestore) -> Experiment:
    """The builds were made in that image, and its tag may have moved since."""
    from dispatcher.fleets.gce.machines.images import stored_images

    architecture = architecture_of(size_of(experiment, experiment.include[0]).machine_types[0])
    images = stored_images(source)
    image = images.of_workers(architecture) if images and not images.is_too_old else ""
    return replace(experiment, image=image) if "@" in image else experiment


def _copy_builds(
    source: Filestore, store: Filestore, manifest: Manifest, tell: Callable[[str], None]
) -> None:
    """The sources come too, for a machine of another kind, which has to make its own builds."""
    experiment, stored, ledger = manifest.experiment, Ledger(source, ""), Ledger(store, "explain")
    stored.replay()
    paths = {source_path(each.commit) for each in experiment.revisions.values()}
    paths |= {manifest.inputs} if manifest.inputs else set()
    builds = [stored.state.built.get(task) for task in Catalog(experiment, manifest.seed).builds]
    files = [p for built in builds if built for p in source.list(f"attempts/{built.task}")]
    says_its_kind = any(path.endswith("/origin.json") for path in files)
    if None in builds or (builds and experiment.hosts and not says_its_kind):
        tell("The stored builds were made elsewhere, so the hosts make them again.")
        builds, files = [], []
    links = (path for path in files if path.rpartition("/")[2].startswith("for-"))
    paths |= {*files, *(msgspec.json.decode(source.read(link), type=str) for link in links)}
    for path in sorted(paths):
        _copy(source, store, path)
    for built in filter(None, builds):
        ledger.add(built)
    ledger.commit()


def _copy(source: Filestore, store: Filestore, path: str) -> None:
    if not (is_bucket(source.url) or is_bucket(store.url)):
        with contextlib.suppress(OSError):  # stored files never change, so a link is as good
            Path(store.url, path).parent.mkdir(parents=True, exist_ok=True)
            os.link(Path(source.url, path), Path(store.url, path))
            return
    with scratch_folder("explain") as scratch:
        try:
            source.download(path, scratch / "file")
        except FileNotFoundError:
            raise DispatcherError(
                f"{source.url}/{path} is missing\n  -> restore it, or run the experiment again"
            ) from None
        store.upload(path, scratch / "file")


def _longer(timeout: float | None) -> float | None:
    return timeout and timeout * _SLOWEST
