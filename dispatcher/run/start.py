"""`dispatcher run`: from a checked file to a loop in the right place."""

import contextlib
import functools
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dispatcher.config import Experiment, LoadedExperiment
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.local import LocalFleet
from dispatcher.fleets.site import Site
from dispatcher.run.redis_server import find_server
from dispatcher.store import registry
from dispatcher.store.manifest import Manifest, find_manifest
from dispatcher.store.prepare import prepare
from dispatcher.store.run_folder import RunFolder
from dispatcher.store.status import Status, read_status, write_failure
from measurer.shared.cores import allowed_cpus, count_slots
from measurer.shared.filestore import Filestore, open_filestore

Tell = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Options:
    emulate: bool = False
    here: bool = False
    restart: bool = False
    retry_failed: bool = False
    cpus: frozenset[int] | None = None
    profile: Path | None = None


@dataclass(frozen=True)
class Launch:
    """A prepared run, whose lock this process holds."""

    manifest: Manifest
    entry: registry.Entry
    options: Options
    redis_password: str | None
    folder: RunFolder
    is_running: bool = False  # on a dispatcher VM, from an earlier `run` of the same file

    @property
    def needs_a_process_here(self) -> bool:
        return self.entry.hosted_here


def begin(loaded: LoadedExperiment, options: Options, tell: Tell) -> Launch:
    """Check all that can be checked, then prepare the filestore. No worker exists yet."""
    experiment = loaded.experiment
    name, is_local = experiment.experiment, experiment.local_experiment
    hosted_here = is_local or options.here or options.emulate
    _check_machine(experiment, options, hosted_here, tell)
    url = registry.filestore_url(name, experiment.experiment_filestore)
    if options.emulate:
        url = str(_emulator_folder(name) / "buckets" / url.removeprefix("gs://"))
    project = None if is_local or options.emulate else experiment.cloud_project
    _check_name(name, url, project, tell)
    folder = RunFolder(url)
    if not folder.try_lock():
        raise DispatcherError(
            f"another dispatcher is running {name} on this machine\n"
            "  -> follow it with `dispatcher status --watch`, or end it with `dispatcher stop`"
        )
    try:
        store = open_filestore(url)
        running = None
        if project is not None:
            from dispatcher.fleets.gce.site import check_name_is_free

            check_name_is_free(experiment, url)
            running = (
                None if hosted_here or options.restart else _on_a_live_vm(loaded, url, options)
            )
        manifest = running or prepare(
            loaded,
            store,
            restart=options.restart,
            retry_failed=options.retry_failed,
            cpus=options.cpus,
            emulated=options.emulate or bool(project and os.environ.get("DISPATCHER_GCP_ENDPOINT")),
            clear_fleet=lambda: _clear_fleet(name, url, project, folder),
            tell=tell,
        )
        entry = registry.register(name, url, project, hosted_here=hosted_here)
    except BaseException:
        folder.unlock()
        raise
    return Launch(manifest, entry, options, loaded.redis_password, folder, running is not None)


def see_through(
    launch: Launch, stop: threading.Event, on_status: Callable[[Status], None] | None = None
) -> Status:
    """Run or follow the loop until it ends. Setting `stop` tears the run down."""
    try:
        with _cloud(launch):
            status = _run_or_follow(launch, stop, on_status)
    finally:
        launch.folder.unlock()
    if status.exit_status != DispatcherError.exit_status:
        registry.note_cleared(launch.entry.name, launch.entry.project)
    return status


def _run_or_follow(
    launch: Launch, stop: threading.Event, on_status: Callable[[Status], None] | None
) -> Status:
    manifest, store = launch.manifest, _own_filestore(launch)
    if manifest.experiment.local_experiment or launch.options.here:
        from dispatcher.run.serve import dispatch

        open_site = functools.partial(_open_site, launch, store)
        profile = launch.options.profile
        return dispatch(manifest, store, open_site, stop=stop, on_status=on_status, profile=profile)
    from dispatcher.run.follow import follow

    start_vm(launch)
    if not launch.needs_a_process_here:
        launch.folder.unlock()  # any number of commands may follow one VM
    return follow(manifest, store, stop, on_status)


def _own_filestore(launch: Launch) -> Filestore:
    """As the file names it: with --emulate, the bucket and not the folder behind it."""
    experiment = launch.manifest.experiment
    return open_filestore(
        registry.filestore_url(experiment.experiment, experiment.experiment_filestore)
    )


def start_vm(launch: Launch) -> None:
    from dispatcher.fleets.gce.dispatcher_vm import launch_dispatcher_vm

    if launch.is_running:
        return
    store = _own_filestore(launch)
    try:
        launch_dispatcher_vm(launch.manifest, store, redis_password=launch.redis_password)
    except DispatcherError as error:
        with contextlib.suppress(OSError):
            write_failure(store, launch.manifest, str(error))
        raise


def local_slots(experiment: Experiment, cpus: frozenset[int] | None) -> int:
    try:
        return count_slots(cpus, experiment.runner_num_cpu_cores)
    except ValueError as error:
        raise UsageError(str(error)) from error


def check_cpus(experiment: Experiment, cpus: frozenset[int] | None) -> None:
    """Refuse CPUs, or machines, on which a trial does not fit."""
    if experiment.local_experiment:
        local_slots(experiment, cpus)
        return
    from dispatcher.fleets.gce.machine_types import pools_for

    pools_for(experiment)
    if cpus is not None and len(cpus) < (cores := experiment.runner_num_cpu_cores):
        raise UsageError(f"each trial needs {cores} cores\n  -> give --cpus 0-{cores - 1} or more")


def _check_machine(experiment: Experiment, options: Options, hosted_here: bool, tell: Tell) -> None:
    check_cpus(experiment, options.cpus)
    if experiment.local_experiment and allowed_cpus() is None:
        tell("warning: this system cannot pin processes to cores, so trials run unpinned")
    if options.profile and not (experiment.local_experiment or options.here):
        raise UsageError("--profile needs the loop in this process\n  -> add --here")
    if options.profile and not os.access(options.profile.parent, os.W_OK):
        raise UsageError(f"--profile: cannot write in {options.profile.parent}")
    runs_trials_here = experiment.local_experiment or options.emulate
    if experiment.instrument and runs_trials_here and not shutil.which("valgrind"):
        raise UsageError(
            f"instrument: {experiment.instrument} needs valgrind, which is not on PATH\n"
            "  -> install it, for example with `sudo apt-get install valgrind`"
        )
    if hosted_here and not experiment.redis_host:
        find_server()


def _check_name(name: str, url: str, project: str | None, tell: Tell) -> None:
    """A name is about to point at `url`, and must not thereby hide a run that is going on."""
    before = registry.find(name)
    if before is None or before.filestore == url:
        return
    if RunFolder(before.filestore).is_locked():
        raise UsageError(
            f"{name} is running with its results in {before.filestore}\n"
            "  -> stop it first, or choose another --name"
        )
    if before.project not in (None, project) and not before.cleared:
        raise UsageError(
            f"{name} may still have VMs in {before.project}, with results in {before.filestore}\n"
            "  -> run `dispatcher stop` on it first, or choose another --name"
        )
    tell(f"The earlier results of this name stay in {before.filestore}")


def _on_a_live_vm(loaded: LoadedExperiment, url: str, options: Options) -> Manifest | None:
    """The manifest of a run that only needs following."""
    from dispatcher.fleets.gce.dispatcher_vm import dispatcher_vm_trouble
    from dispatcher.store.inputs import digest_inputs

    store = open_filestore(url)
    stored, status = find_manifest(store), read_status(store)
    if not (stored and status and status.is_live(time.time())) or options.retry_failed:
        return None
    is_same = stored.experiment == loaded.experiment and stored.input_digests == digest_inputs(
        loaded.experiment.inputs, url
    )
    return stored if is_same and dispatcher_vm_trouble(stored) is None else None


def _clear_fleet(name: str, url: str, project: str | None, folder: RunFolder) -> None:
    if project is None:
        left = LocalFleet(folder.workers, url, slots=1).teardown()
    else:
        from dispatcher.run.stop import stop_in_cloud

        left = stop_in_cloud(name, project, url).left
    if left:
        raise DispatcherError(f"could not remove the earlier run's {', '.join(left)}")


def _open_site(launch: Launch, store: Filestore) -> Site:
    manifest, password, folder = launch.manifest, launch.redis_password, launch.folder
    if not manifest.experiment.local_experiment:
        from dispatcher.fleets.gce.site import cloud_site

        return cloud_site(manifest, store, redis_password=password, on_dispatcher_vm=False)
    password_file = folder.path / "redis-password"
    if password:
        password_file.write_text(password)
    slots = local_slots(manifest.experiment, launch.options.cpus)
    return Site(
        fleet=LocalFleet(folder.workers, store.url, slots),
        redis_bind=folder.path / "redis.sock",
        redis_password=password,
        password_file=str(password_file) if password else None,
    )


@contextlib.contextmanager
def _cloud(launch: Launch) -> Iterator[None]:
    if not launch.options.emulate:
        yield
        return
    from dispatcher.fleets.gce.emulation import emulated_cloud

    with emulated_cloud(_emulator_folder(launch.entry.name)):
        yield


def _emulator_folder(name: str) -> Path:
    return registry.home() / "emulated" / name
