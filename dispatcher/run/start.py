"""Starts a launch: the checks, the lock and the filestore. No worker exists yet."""

import contextlib
import os
import re
import shutil
import signal
import time
from collections.abc import Callable
from dataclasses import replace

import msgspec

from dispatcher.config import Experiment, LoadedExperiment
from dispatcher.config.names import image_tag
from dispatcher.config.secret_values import from_shell
from dispatcher.errors import DispatcherError, Stopped, UsageError
from dispatcher.fleets.backend import Backend
from dispatcher.fleets.choose import backend_for
from dispatcher.run.end import record_stop
from dispatcher.run.serving.redis_server import require_server
from dispatcher.run.shared_places import check_builds_stay_apart
from dispatcher.run.stop import tear_down
from dispatcher.run.stop_watch import StopWatch
from dispatcher.store import registry
from dispatcher.store.inputs import digest_inputs
from dispatcher.store.liveness import Liveness
from dispatcher.store.manifest import Manifest, find_manifest
from dispatcher.store.prepare import prepare
from dispatcher.store.resuming.continuing import measures_afresh
from dispatcher.store.status import read_status


class Options(msgspec.Struct, frozen=True, kw_only=True):
    emulate: bool = False
    here: bool = False
    restart: bool = False
    retry_failed: bool = False
    cpus: frozenset[int] | None = None
    profile: str | None = None
    listed: bool = True  # under its name, for other commands to find
    series: str | None = None  # that it is a run of

    def backend(self, experiment: Experiment) -> Backend:
        return backend_for(experiment, emulate=self.emulate, here=self.here, series=self.series)


class Launch(msgspec.Struct, frozen=True):
    """One `dispatcher run`, with its filestore prepared and its lock held."""

    manifest: Manifest
    backend: Backend
    options: Options
    redis_password: str | None
    is_running: bool = False  # elsewhere, from an earlier `run` of the same file


def start(
    loaded: LoadedExperiment,
    options: Options,
    tell: Callable[[str], None],
    watch: StopWatch | None = None,
) -> Launch:
    """`watch` is that of a command that began before this launch."""
    began_at = time.time()
    if not options.series:
        loaded, options = _as_in_its_series(loaded, options)
    experiment, backend = loaded.experiment, options.backend(loaded.experiment)
    if options.retry_failed and experiment.is_auto:
        raise UsageError(
            "--retry-failed cannot be combined with `trials: auto`: a trial that ran again would "
            "have no pair\n  -> pass --restart to move the old results aside and start again"
        )
    from_shell(experiment)
    for warning in backend.check(experiment, options.cpus):
        tell(f"warning: {warning}")
    _check_this_machine(experiment, backend, options.profile)
    if options.listed:
        registry.check_home_is_writable()
    if options.listed and (earlier := registry.check_reuse(backend.entry)):
        tell(f"The earlier results of this name stay in {earlier}")
    if not backend.folder.try_lock():
        raise DispatcherError(
            f"another dispatcher is running {experiment.experiment} on this machine\n"
            "  -> follow it with `dispatcher status --watch`, or end it with `dispatcher stop`"
        )
    try:
        watch = watch or StopWatch(backend.entry, began_at)
        backend.check_name(experiment)
        for warning in backend.check_ready(loaded):
            tell(f"warning: {warning}")
        is_plain = not (options.restart or options.retry_failed)
        running = _running_elsewhere(experiment, backend) if is_plain else None
        manifest = running or _prepare(loaded, backend, options, tell, watch)
        if options.listed:
            registry.register(backend.entry)
        for note in () if running else backend.notes_on_resuming(manifest):
            tell(note)
        try:
            watch.check()
        except Stopped:
            if not running:
                record_stop(backend.entry.open())
            raise
    except BaseException:
        backend.folder.unlock()
        raise
    return Launch(manifest, backend, options, loaded.redis_password, running is not None)


def _as_in_its_series(
    loaded: LoadedExperiment, options: Options
) -> tuple[LoadedExperiment, Options]:
    """A dated run that is given by its own name keeps its series' baseline, and its image."""
    experiment, name = loaded.experiment, loaded.experiment.experiment
    if not (dated := re.fullmatch(r"(.+)-\d{8}-\d{4}(-\d+)?", name)):
        return loaded, options
    from dispatcher.series.store import Series

    within = msgspec.structs.replace(options, series=dated[1])
    if not Series.beside(within.backend(experiment).entry.filestore, dated[1]).has(name):
        return loaded, options
    if image := experiment.image:
        image = image.replace(f":{image_tag(name)}", f":{image_tag(dated[1])}")
    return replace(loaded, experiment=msgspec.structs.replace(experiment, image=image)), within


def _prepare(
    loaded: LoadedExperiment,
    backend: Backend,
    options: Options,
    tell: Callable[[str], None],
    watch: StopWatch,
) -> Manifest:
    store = backend.entry.open()
    restart = options.restart or measures_afresh(loaded.experiment, store)
    with contextlib.ExitStack() as stack:
        if loaded.experiment.repository:
            from dispatcher.revisions.launching import at_commits, files_have_changed

            if loaded.experiment.gate and not (restart or options.series):
                restart = files_have_changed(loaded.experiment, find_manifest(store), os.environ)
            marks = []
            if options.series:
                from dispatcher.series.last_run import marks_of
                from dispatcher.series.store import Series

                series = Series.beside(store.url, options.series)
                own = backend.entry.name if read_status(store) else None
                marks = marks_of(series, loaded.experiment, own)
            commits = at_commits(
                loaded,
                store,
                os.environ,
                tell,
                restart=restart,
                retry_failed=options.retry_failed,
                marks=marks,
                in_series=bool(options.series),
            )
            loaded = stack.enter_context(commits)
        if backend.runs_trials_here:
            check_builds_stay_apart(loaded.experiment)
        watch.check()
        return prepare(
            loaded,
            store,
            restart=restart,
            retry_failed=options.retry_failed,
            cpus=options.cpus,
            emulated=backend.is_emulated,
            series=options.series,
            clear_fleet=lambda: _clear_fleet(backend),
            tell=tell,
        )


def _check_this_machine(experiment: Experiment, backend: Backend, profile: str | None) -> None:
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
        raise UsageError(
            "this program ignores SIGCHLD, so a command that fails would seem to succeed\n"
            "  -> call `signal.signal(signal.SIGCHLD, signal.SIG_DFL)` first"
        )
    if profile and backend.remote:
        raise UsageError("--profile needs the loop in this process\n  -> add --here")
    if profile and not os.access(folder := os.path.dirname(profile) or ".", os.W_OK):
        raise UsageError(f"--profile: cannot write in {folder}")
    if experiment.instrument and backend.runs_trials_here and not shutil.which("valgrind"):
        raise UsageError(
            f"instrument: {experiment.instrument} needs valgrind, which is not on PATH\n"
            "  -> install it, for example with `sudo apt-get install valgrind`"
        )
    if experiment.in_cloud and backend.needs_this_machine and not experiment.redis_host:
        require_server()


def _running_elsewhere(experiment: Experiment, backend: Backend) -> Manifest | None:
    """The manifest of a launch that only needs following."""
    if backend.needs_this_machine or backend.remote is None:
        return None
    store = backend.entry.open()
    stored, status = find_manifest(store), read_status(store)
    if not (stored and status and Liveness().holds(status)):
        return None
    recorded = stored.experiment.revisions
    if stored.experiment != msgspec.structs.replace(experiment, revisions=recorded):
        return None
    if recorded:
        from dispatcher.revisions.launching import files_have_changed

        if files_have_changed(experiment, stored, os.environ):
            return None
    is_same = stored.input_digests == digest_inputs(experiment.inputs, store.url)
    return stored if is_same and backend.remote.trouble(stored) is None else None


def _clear_fleet(backend: Backend) -> None:
    if left := tear_down(backend).left:
        raise DispatcherError(f"could not remove the earlier run's {', '.join(left)}")
