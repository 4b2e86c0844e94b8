"""Runs one stored trial again, with no dispatcher and no Redis, in a folder that stays."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from measurer.attempts.commands import scripts
from measurer.attempts.execution import Execution
from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.attempts.slot import Planned, Slot
from measurer.control import server, sockets
from measurer.control.sockets import Message, Refused
from measurer.shared.messages import Abandoned, Captured, Ended
from measurer.shared.replays import BUILD_AGAIN, Replay
from measurer.shared.results import Host
from measurer.shared.scratch import scratch_folder
from measurer.shared.stored.filestore import open_filestore
from measurer.shared.tasks import MeasureTask
from measurer.worker.replay_store import ReplayStore

_JOB = "replay"
_COULD_NOT_RUN = 3


def replay(descriptor: int, host: Host) -> int:
    """Run the `Replay` in that file. Return 0 if the trial succeeded, and 1 if it failed."""
    with open(descriptor, "rb") as file:
        request = msgspec.json.decode(file.read(), type=Replay)
    try:
        with scratch_folder("replay") as scratch:
            store = ReplayStore(open_filestore(request.filestore), scratch / "stored")
            with contextlib.closing(Resources(store, scratch, None)) as resources:
                resources.builds.are_shared = False  # a shell may write there at any time
                return _Replayer(request, host, store, resources).run()
    except OSError as error:
        raise Refused(str(error)) from error


class _Replayer:
    def __init__(
        self, request: Replay, host: Host, store: ReplayStore, resources: Resources
    ) -> None:
        self._request, self._store, self._resources = request, store, resources
        self._recipe = request.recipe.with_settings(request.task.settings)
        self._monitor = StateMonitor(host, cores_each=self._recipe.cores, cpus=None, most_slots=1)
        self._folder = tempfile.mkdtemp(prefix="dispatcher-replay-")
        self._signal = 0

    def run(self) -> int:
        listener = sockets.listen(self._resources.socket)
        threading.Thread(target=server.serve, args=(listener, self._answer), daemon=True).start()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        slot = self._slot(kept=f"{self._folder}/trial")
        planned = slot.plan(self._request.recipe, self._request.task, _JOB)
        # A slot pins the thread that runs it, and the shell is to have every CPU.
        with ThreadPoolExecutor(1) as pool:
            status = pool.submit(self._run_trial, slot, planned).result()
        (execution,) = planned.executions
        if not os.path.isdir(execution.places.work):
            if not os.listdir(self._folder):
                os.rmdir(self._folder)
            return status
        _say(f"Its folder is kept: {execution.places.work}")
        if self._request.opens_shell and self._signal in (0, signal.SIGINT):
            self._open_shell(execution)
        return status

    def _run_trial(self, slot: Slot, planned: Planned) -> int:
        if lease := self._monitor.cores.take_if_free():
            slot.take_over(lease)
        else:
            _say("Waiting for cores, which a run has. `dispatcher pause` would free them.")
        event = self._carry_out(slot, planned)
        wall_s = event.outcome.wall_s if isinstance(event, Ended) else None
        if isinstance(event, Ended) and not event.outcome.failure:
            event = self._measure_snapshots(event)
        if isinstance(event, Abandoned):
            remedy = f"\n  -> {BUILD_AGAIN}" if event.damaged_build else ""
            _say(f"The replay did not end: {event.detail}{remedy}")
            return 128 + self._signal if self._signal else _COULD_NOT_RUN
        outcome = event.outcome
        took = "" if wall_s is None else f" after {wall_s:.3g} s"
        ending = f"failed{took}: {outcome.failure}" if outcome.failure else f"succeeded{took}."
        _say(f"\n{self._request.task.id} {ending}")
        if metrics := outcome.metrics | outcome.measured:
            _say(f"Metrics: {msgspec.json.encode(metrics).decode()}")
        return int(bool(outcome.failure))

    def _measure_snapshots(self, trial: Ended) -> Ended | Abandoned:
        """Measure each snapshot. Return the last measurement's end, or the first failure."""
        if self._recipe.measure is None:
            return trial
        task, last, state = self._request.task, trial, None
        sets: tuple[str, ...] = ()
        slot = self._slot(kept=None)
        for snapshot in self._monitor.heartbeat().events:
            if isinstance(snapshot, Captured):
                measuring = MeasureTask(
                    id=f"measure-{task.id}-{snapshot.index}",
                    number=1,
                    params=task.params,
                    builds=task.builds,
                    settings=task.settings,
                    trial=task.id,
                    repetition=task.repetition,
                    seed=task.seed,
                    snapshot=snapshot.archive,
                    time_s=snapshot.time_s,
                    state=state,
                    sets=sets,
                )
                event = self._carry_out(slot, slot.plan(self._request.recipe, measuring, _JOB))
                if isinstance(event, Abandoned) or event.outcome.failure:
                    return event
                state, sets = event.outcome.archive, event.outcome.sets
                last = replace(
                    trial, outcome=replace(trial.outcome, measured=event.outcome.measured)
                )
        return last

    def _slot(self, kept: str | None) -> Slot:
        return Slot(self._monitor, self._resources, secret=None, kept=kept)

    def _carry_out(self, slot: Slot, planned: Planned) -> Ended | Abandoned:
        self._monitor.hold(_JOB)
        self._monitor.begin(planned.attempt, last=True)
        event = slot.carry_out(planned)
        self._monitor.end(planned.attempt, event)
        slot.release_cores()
        (execution,) = planned.executions
        for stream, raw in execution.logs.items():
            log = execution.guard.log(raw) if execution.guard else raw
            self._store.show(f"{execution.folder}/{stream}", log)
        return event

    def _answer(self, message: Message) -> Message:
        """No child runs. The trial is given the rows that the run has of them."""
        if message.get("do") != "wait":
            return server.answer_trial(self._monitor, self._resources, message)
        rows = self._request.children
        if unknown := [child for child in message["children"] if child not in rows]:
            raise Refused(f"a replay runs no children, and the run has no row of {unknown[0]}")
        return {"rows": msgspec.to_builtins([rows[child] for child in message["children"]])}

    def _on_signal(self, number: int, _: object) -> None:
        self._signal = number
        self._monitor.leave("stopped", "it was interrupted")

    def _open_shell(self, execution: Execution) -> None:
        variables = self._resources.environment(None) | execution.variables
        for name in scripts.left_out(execution.variables):
            del variables[name]
        if command := execution.recipe.command:
            with contextlib.suppress(scripts.CannotStart):
                _say(f"Its command: {shlex.join(execution.arguments_of(command))}")
        execution.workspace.turn.take_again(lambda: time.sleep(0.1))
        _say("This shell has its variables. $BUILD lasts until you exit.")
        work = variables["PWD"] = execution.places.work
        shell = subprocess.Popen([os.environ.get("SHELL") or "bash"], cwd=work, env=variables)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: shell.send_signal(signal.SIGHUP))
        shell.wait()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
