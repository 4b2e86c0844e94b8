"""A worker's life: from its setup to its final heartbeat."""

import contextlib
import functools
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import msgspec

from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.control import server, sockets
from measurer.errors import FilesDeleted, Unfit
from measurer.processes.keeper import GRACE_S
from measurer.processes.lock_folder import lock_folder
from measurer.processes.polling import next_look_s
from measurer.shared.messages import TOLD_TO_STOP, Lane
from measurer.shared.provenance import with_provenance
from measurer.shared.recipe import (
    CUT_OFF_SUFFIX,
    FINAL_HEARTBEATS_FOLDER,
    PROTOCOL,
    REFUSALS_FOLDER,
    Refusal,
    WorkerSetup,
)
from measurer.shared.results import Host
from measurer.shared.scratch import hold
from measurer.shared.stored.filestore import Filestore, open_filestore
from measurer.shared.worker_state import NO_DISPATCHER, Loss
from measurer.worker.allocation import TIME_IS_UP, Allocation
from measurer.worker.core_holders import find_holders
from measurer.worker.intake import Intake
from measurer.worker.link import Link
from measurer.worker.readiness import check_readiness
from measurer.worker.slurm_job import enter_job
from measurer.worker.worker_setup import read_worker_setup

_TICK_S = 0.25
# Experiments that take turns wait this long for each other's short jobs.
_QUIET_WAIT_S = 2.0
_WORKER_SETUP_PATIENCE_S = 600.0
_BY_HAND_PATIENCE_S = 8.0
# A Spot VM is off 30 s after it is told to shut down. Its notice may come this long before that.
_LONGEST_NOTICE_S = 120.0
_LEAVE_WITHIN_S = 22.0
_LAST_HEARTBEAT_WITHIN_S = 2.0
_NOTICE = "the VM was given notice"


class WorkerOptions(msgspec.Struct, frozen=True, kw_only=True):
    filestore: str
    host: Host
    lane: Lane = "main"
    slots: int | None = None
    cpus: frozenset[int] | None = None
    work_dir: Path | None = None
    stop_without: Path | None = None  # the worker stops when this file is deleted
    trial_user: str | None = None
    watch_preemption: bool = False
    slurm_job: bool = False
    by_hand: bool = False  # no fleet has named it, so it need not outwait a dispatcher's absence


MakeLink = Callable[[StateMonitor, WorkerSetup], Link]


def run_worker(settings: WorkerOptions, signalled: Callable[[], bool]) -> int:
    """Serve as a worker that reaches Redis and the filestore by itself."""
    from measurer.worker.redis_link import RedisLink

    def make_link(monitor: StateMonitor, worker_setup: WorkerSetup) -> Link:
        return RedisLink(monitor, store, worker_setup, settings.lane)

    store = open_filestore(settings.filestore)
    return serve(settings, store, make_link, signalled)


def serve(
    settings: WorkerOptions, store: Filestore, make_link: MakeLink, signalled: Callable[[], bool]
) -> int:
    """Serve one experiment, and return the exit status. Threads may be left running."""
    try:
        worker_setup = _await_worker_setup(store, settings.by_hand, signalled)
        if worker_setup is None:
            return 2 if settings.by_hand else 0
        return Worker(settings, store, worker_setup, make_link, signalled).run()
    except Unfit as error:
        print(f"measure-worker: {error}", file=sys.stderr)
        name = settings.host.name
        refusal = Refusal(protocol=PROTOCOL, instance=name, reason=str(error))
        if not settings.by_hand:  # the note ends the run
            _leave_note(store, f"{REFUSALS_FOLDER}/{name}.json", refusal)
        return 2


def _await_worker_setup(
    store: Filestore, by_hand: bool, signalled: Callable[[], bool]
) -> WorkerSetup | None:
    began = time.monotonic()
    while not signalled():
        if worker_setup := read_worker_setup(store):
            return worker_setup
        if (waited_s := time.monotonic() - began) > _WORKER_SETUP_PATIENCE_S or by_hand:
            print(f"measure-worker: no dispatcher has used {store.url}", file=sys.stderr)
            break
        time.sleep(next_look_s(waited_s))
    return None


def _leave_note(store: Filestore, path: str, note: msgspec.Struct) -> None:
    try:
        store.write(path, msgspec.json.encode(note))
    except OSError as error:
        with contextlib.suppress(OSError):  # over ssh, standard error is gone too
            print(f"measure-worker: could not write {store.url}/{path}: {error}", file=sys.stderr)


class Worker:
    def __init__(
        self,
        settings: WorkerOptions,
        store: Filestore,
        worker_setup: WorkerSetup,
        make_link: MakeLink,
        signalled: Callable[[], bool],
    ) -> None:
        self._settings = settings
        self._store = store
        self._signalled = signalled
        self._crashed = self._is_asking = False
        self._allocation: Allocation | None = None
        host = settings.host
        if settings.slurm_job:
            host = msgspec.structs.replace(host, machine=os.environ.get("SLURMD_NODENAME"))
            job, now = enter_job(), time.monotonic()
            if job.limit_s:
                self._allocation = Allocation(worker_setup.recipe, job.limit_s, job.used_s, now)
        narrowest, widest = worker_setup.recipe.cores_on(settings.host.machine_type)
        try:
            self._monitor = StateMonitor(
                with_provenance(host, worker_setup, os.environ),
                cores_each=narrowest,
                widest=widest,
                cpus=settings.cpus,
                most_slots=settings.slots,
            )
            self._resources = Resources(store, settings.work_dir, settings.trial_user)
        except OSError as error:
            raise Unfit(f"cannot make its folders: {error}") from error
        self._link = make_link(self._monitor, worker_setup)
        self._control_socket = lock_folder() / f"worker-{os.urandom(8).hex()}.sock"

    def run(self) -> int:
        monitor = self._monitor
        signal.set_wakeup_fd(monitor.news.write_end, warn_on_full_buffer=False)
        if monitor.cores.cpus is None:
            print("measure-worker: no CPU affinity here; trials run unpinned", file=sys.stderr)
        try:
            hold(self._control_socket.parent)  # until the process ends
            self._open_sockets()
            self._in_background(self._start_work)
            if self._settings.watch_preemption:
                self._in_background(self._await_preemption)
            while not monitor.state.leaving:
                self._tick()
            self._wind_down()
        finally:
            self._control_socket.unlink(missing_ok=True)
            self._resources.keepers.close()
            self._say_goodbye()
            self._resources.close()
        if monitor.refusal:
            raise Unfit(monitor.refusal)
        # This leaves no refusal in the filestore, which would end the run for the other workers.
        if dismissal := monitor.state.orders.dismissal:
            print(f"measure-worker: {dismissal}", file=sys.stderr)
            return 2
        if monitor.state.leaving == Loss("stopped", NO_DISPATCHER):
            print(f"measure-worker: {NO_DISPATCHER}; use `dispatcher run`", file=sys.stderr)
        return int(self._crashed)

    def _open_sockets(self) -> None:
        monitor, experiment = self._monitor, self._link.worker_setup.recipe.experiment
        operators = functools.partial(server.answer_operator, monitor, experiment, self._store.url)
        self._listen(self._control_socket, operators)
        self._listen(
            self._resources.socket,
            functools.partial(server.answer_trial, self._monitor, self._resources),
        )
        self._resources.give_to_trials(self._resources.socket)

    def _check_folders(self) -> None:
        if (path := self._settings.stop_without) and not path.exists():
            self._monitor.leave("stopped", f"{path} was deleted")
            return
        try:
            self._resources.check_folder()
            if not self._control_socket.exists():  # the locks on cores have gone with it
                raise FilesDeleted(self._control_socket.parent)
        except FilesDeleted as error:
            self._monitor.refuse(str(error))

    def _listen(self, path: Path, answer: Callable[[sockets.Message], sockets.Message]) -> None:
        try:
            listener = sockets.listen(path)
        except OSError as error:
            raise Unfit(f"cannot listen at {path}: {error}") from error
        self._in_background(functools.partial(server.serve, listener, answer))

    def _start_work(self) -> None:
        if version := self._link.worker_setup.secrets_version:
            from measurer.worker.cloud_secrets import fetch_secret

            self._resources.secrets.update(json.loads(fetch_secret(version, "`secrets`")))
        monitor, link = self._monitor, self._link
        keep_in_touch = functools.partial(link.keep_in_touch, self._report_cut_off)
        if is_early := link.worker_setup.publishes_secrets:
            self._in_background(keep_in_touch)
            monitor.wait_for(lambda: monitor.state.in_touch)
            self._resources.secrets.update(link.secrets)
        check_readiness(link.worker_setup.recipe, monitor, self._resources)
        if not is_early:
            self._in_background(keep_in_touch)
        Intake(monitor, link, self._resources, self._in_background, self._allocation).serve()

    def _report_cut_off(self, reason: str) -> None:
        name = self._settings.host.name
        refusal = Refusal(protocol=PROTOCOL, instance=name, reason=reason)
        _leave_note(self._store, f"{REFUSALS_FOLDER}/{name}{CUT_OFF_SUFFIX}", refusal)

    def _await_preemption(self) -> None:
        from gcp.metadata import wait_for_preemption

        wait_for_preemption()
        self._monitor.leave("preempted", _NOTICE)

    def _heed_signal(self) -> None:
        if self._settings.watch_preemption:
            from gcp.metadata import is_preempted

            # The notice and the shutdown come together, and either may reach us first.
            if is_preempted():
                self._monitor.leave("preempted", _NOTICE)
        if self._settings.slurm_job:
            self._monitor.leave("preempted", "Slurm ended its job")
        self._monitor.leave("stopped", TOLD_TO_STOP)

    def _watch_time_limit(self, allocation: Allocation) -> None:
        now, state = time.monotonic(), self._monitor.state
        allocation.watch(now, in_touch=state.in_touch, paused=state.paused)
        if now >= allocation.ends_at:
            self._monitor.leave("preempted", TIME_IS_UP)

    def _tick(self) -> None:
        if self._signalled():
            self._heed_signal()
            return
        if self._allocation:
            self._watch_time_limit(self._allocation)
        by_hand, orphan_s = self._settings.by_hand, self._link.worker_setup.orphan_s
        self._monitor.tick(_BY_HAND_PATIENCE_S if by_hand else orphan_s)
        self._resources.keepers.reap_foreign()
        self._check_folders()
        if self._monitor.cores.kept_out_s() > _QUIET_WAIT_S and not self._is_asking:
            self._is_asking = True
            self._in_background(self._ask_who_has_the_cores)
        self._publish_and_rest()

    def _ask_who_has_the_cores(self) -> None:
        monitor = self._monitor
        while monitor.cores.kept_out_s() > _QUIET_WAIT_S:
            wanted = {core.id for core in monitor.cores.cores}
            monitor.cores_held_by = find_holders(self._control_socket.parent, wanted)
            time.sleep(_QUIET_WAIT_S)  # each question disturbs their trials a little
        monitor.cores_held_by, self._is_asking = (), False

    def _publish_and_rest(self) -> None:
        monitor, link = self._monitor, self._link
        if (
            monitor.has_news()
            or time.monotonic() - link.published_at >= link.worker_setup.heartbeat_s
        ):
            link.publish()
        next_heartbeat_s = link.published_at + link.worker_setup.heartbeat_s - time.monotonic()
        monitor.news.wait(min(next_heartbeat_s, 0.01 if monitor.state.leaving else _TICK_S))

    def _wind_down(self) -> None:
        state = self._monitor.state
        patience_s = _LEAVE_WITHIN_S if self._link.worker_setup.recipe.checkpoint else GRACE_S + 2
        deadline = time.monotonic() + patience_s
        if self._link.worker_setup.recipe.checkpoint and state.leaving == Loss(
            "preempted", _NOTICE
        ):
            deadline += _LONGEST_NOTICE_S
        while (state.attempts or state.taking) and time.monotonic() < deadline:
            if self._signalled():
                deadline = min(deadline, time.monotonic() + patience_s)
            self._publish_and_rest()

    def _say_goodbye(self) -> None:
        self._monitor.leave("crashed", "the worker failed")
        self._monitor.abandon_all()
        # A Redis that hangs must not use up the time that the filestore needs.
        closing = threading.Thread(target=self._link.close, daemon=True)
        closing.start()
        closing.join(_LAST_HEARTBEAT_WITHIN_S)
        if (final_heartbeat := self._monitor.final_heartbeat()) and self._is_same_experiment():
            _leave_note(
                self._store,
                f"{FINAL_HEARTBEATS_FOLDER}/{final_heartbeat.worker}.json",
                final_heartbeat,
            )

    def _is_same_experiment(self) -> bool:
        with contextlib.suppress(Unfit):
            if worker_setup := read_worker_setup(self._store):
                return worker_setup.uid == self._link.worker_setup.uid
        return True

    def _in_background(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Unfit as error:
                self._monitor.refuse(str(error))
            except Exception as error:  # noqa: BLE001 (a worker short of a thread must not go on)
                if not self._monitor.state.leaving:
                    traceback.print_exc()
                    self._crashed = True
                    self._monitor.leave("crashed", f"the worker failed: {error!r}")

        threading.Thread(target=guarded, daemon=True).start()
