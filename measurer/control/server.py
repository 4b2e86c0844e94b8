"""The worker's answers to `measure-worker pause`, `resume`, `status`, `spawn` and `wait`."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from typing import Literal

import msgspec

from measurer.attempts.attempt import Attempt
from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.control.sockets import Message, Refused, read_message, write_message
from measurer.shared.tasks import MAX_DEPTH, BlockTask, TrialTask
from measurer.shared.worker_state import NO_CHILDREN_IN_BLOCKS

_PAUSE_PATIENCE_S = 60.0


class _Operate(msgspec.Struct):
    do: Literal["pause", "resume", "status"]


class _Spawn(msgspec.Struct, tag="spawn", tag_field="do"):
    attempt: str
    params: dict[str, str]


class _Wait(msgspec.Struct, tag="wait", tag_field="do"):
    attempt: str
    children: list[str]


def serve(listener: socket.socket, answer: Callable[[Message], Message]) -> None:
    while True:
        line, _ = listener.accept()
        threading.Thread(target=_answer_one, args=(line, answer), daemon=True).start()


def _answer_one(line: socket.socket, answer: Callable[[Message], Message]) -> None:
    with line, contextlib.suppress(ConnectionError):
        try:
            reply = answer(read_message(line))
        except (Refused, ValueError) as error:
            reply = {"refused": str(error)}
        write_message(line, reply)


def answer_operator(
    monitor: StateMonitor, experiment: str, filestore: str, message: Message
) -> Message:
    request, state = msgspec.convert(message, _Operate), monitor.state
    with monitor.lock:
        if request.do != "status":
            monitor.pause_here(request.do == "pause")
            if not monitor.wait_for(lambda: state.all_complied, _PAUSE_PATIENCE_S):
                raise Refused(f"some trials have not obeyed within {_PAUSE_PATIENCE_S:g} s")
        now = time.monotonic()
        return {
            "worker": state.name,
            "pid": os.getpid(),
            "experiment": experiment,
            "filestore": filestore,
            "cores": monitor.cores.held(),
            "leaving": state.leaving is not None,
            "paused_here": state.paused_here,
            "paused_by_dispatcher": state.orders.paused,
            "in_touch": state.in_touch,
            "slots": monitor.cores.slots,
            "running": [
                {
                    "task": attempt.task.id,
                    "elapsed_s": attempt.describe(now).elapsed_s,
                    "cpus": attempt.cpus,
                    "waiting": attempt.waiting,
                }
                for attempt in state.attempts.values()
            ],
        }


def answer_trial(monitor: StateMonitor, resources: Resources, message: Message) -> Message:
    request = msgspec.convert(message, _Spawn | _Wait)
    with monitor.lock:
        attempt = monitor.state.attempts.get(request.attempt)
        if attempt and isinstance(attempt.task, BlockTask):
            raise Refused(NO_CHILDREN_IN_BLOCKS)
        if attempt is None or not isinstance(attempt.task, TrialTask):
            raise Refused("only a running trial can have children")
        if isinstance(request, _Spawn):
            params, secrets = request.params, attempt.recipe.secrets
            params = resources.guard_of(secrets).of_child(params) if secrets else params
            return {"child": _spawn(monitor, attempt, attempt.task, params)}
        _wait(monitor, attempt, request.children)
        return {"rows": msgspec.to_builtins([attempt.rows[child] for child in request.children])}


def _spawn(
    monitor: StateMonitor, attempt: Attempt, parent: TrialTask, given: Mapping[str, str]
) -> str:
    axes = dict.fromkeys([*attempt.recipe.axes, *parent.params])
    if unknown := [name for name in given if name not in axes]:
        raise Refused(
            f"{unknown[0]!r} is not an axis; `matrix` has {', '.join(axes) or 'none'}, "
            "and a child can differ only in those"
        )
    if parent.depth >= MAX_DEPTH:
        raise Refused(f"trials can be nested to a depth of {MAX_DEPTH}, and this one is there")
    return monitor.spawn(attempt, {**parent.params, **given})


def _wait(monitor: StateMonitor, attempt: Attempt, children: list[str]) -> None:
    if unknown := [child for child in children if child not in attempt.children]:
        raise Refused(f"{unknown[0]!r} is no child of this trial; give ids that `spawn` printed")
    if not monitor.await_rows(attempt, children):
        raise Refused("the trial has ended")
