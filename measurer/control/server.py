"""The worker's answers to `measure-worker pause`, `resume`, `status`, `spawn` and `wait`."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Mapping

import msgspec

from measurer.attempts.attempt import Attempt
from measurer.attempts.state import Board
from measurer.control.sockets import Message, Refused, read_message, write_message
from measurer.shared.messages import Spawned
from measurer.shared.tasks import MAX_CHILDREN, MAX_DEPTH, TrialTask, child_id

_PAUSE_PATIENCE_S = 60.0


class _Pause(msgspec.Struct, tag="pause", tag_field="do"):
    pass


class _Resume(msgspec.Struct, tag="resume", tag_field="do"):
    pass


class _Status(msgspec.Struct, tag="status", tag_field="do"):
    pass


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


def answer_operator(board: Board, message: Message) -> Message:
    request = msgspec.convert(message, _Pause | _Resume | _Status)
    with board.changed:
        if not isinstance(request, _Status):
            board.pause_here(isinstance(request, _Pause))
            if not board.changed.wait_for(lambda: board.all_complied, _PAUSE_PATIENCE_S):
                raise Refused(f"some trials have not obeyed within {_PAUSE_PATIENCE_S:g} s")
        now = time.monotonic()
        return {
            "worker": board.worker,
            "pid": os.getpid(),
            "experiment": board.recipe.experiment,
            "leaving": board.leaving is not None,
            "paused_here": board.paused_here,
            "paused_by_dispatcher": board.orders.paused,
            "in_touch": board.in_touch,
            "slots": board.cores.slots,
            "running": [
                {
                    "task": attempt.task.id,
                    "elapsed_s": attempt.clock.read(now),
                    "cpus": attempt.cpus,
                    "waiting": attempt.waiting,
                }
                for attempt in board.attempts.values()
            ],
        }


def answer_trial(board: Board, message: Message) -> Message:
    request = msgspec.convert(message, _Spawn | _Wait)
    with board.changed:
        attempt = board.attempts.get(request.attempt)
        if attempt is None or not isinstance(attempt.task, TrialTask):
            raise Refused("only a running trial can have children")
        if isinstance(request, _Spawn):
            return {"child": _spawn(board, attempt, attempt.task, request.params)}
        _wait(board, attempt, request.children)
        return {"rows": msgspec.to_builtins([attempt.rows[child] for child in request.children])}


def _spawn(board: Board, attempt: Attempt, parent: TrialTask, given: Mapping[str, str]) -> str:
    axes = dict.fromkeys([*attempt.recipe.axes, *parent.params])
    if unknown := [name for name in given if name not in axes]:
        raise Refused(
            f"{unknown[0]!r} is not an axis; `matrix` has {', '.join(axes) or 'none'}, "
            "and a child can differ only in those"
        )
    if parent.depth >= MAX_DEPTH:
        raise Refused(f"trials can be nested to a depth of {MAX_DEPTH}, and this one is there")
    params = {**parent.params, **given}
    first = child_id(parent.id, params, 0)
    child = child_id(parent.id, params, attempt.spawn_counts.get(first, 0))
    if child not in attempt.children and len(attempt.children) >= MAX_CHILDREN:
        raise Refused(f"a trial can have {MAX_CHILDREN} children, and this one has that many")
    attempt.spawn_counts[first] = attempt.spawn_counts.get(first, 0) + 1
    attempt.children.add(child)
    board.record(attempt, Spawned(task=parent.id, attempt=attempt.id, child=child, params=params))
    return child


def _wait(board: Board, attempt: Attempt, children: list[str]) -> None:
    if strangers := [child for child in children if child not in attempt.children]:
        raise Refused(f"{strangers[0]!r} is no child of this trial; give ids that `spawn` printed")
    wanted = frozenset(children)
    attempt.waits.append(wanted)
    if attempt.waiting:
        board.give_back(attempt.job_id)
        board.note_news()
        attempt.wakeup.set()
    board.changed.wait_for(
        lambda: attempt.rows.keys() >= wanted or attempt.id not in board.attempts
    )
    attempt.waits.remove(wanted)
    board.note_news()
    if attempt.id not in board.attempts:
        raise Refused("the trial has ended")
