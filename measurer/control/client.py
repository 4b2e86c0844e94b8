"""The commands that talk to workers on this machine. Each returns its exit status."""

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from measurer.control import sockets
from measurer.control.sockets import Message, Refused
from measurer.processes.lock_folder import lock_folder
from measurer.shared.variables import ATTEMPT_VARIABLE, SOCKET_VARIABLE

_ANSWER_WITHIN_S = 70.0


def control(verb: str) -> int:
    """Send `pause`, `resume` or `status` to every worker."""
    answered = failed = 0
    for path in sorted(lock_folder().glob(sockets.CONTROL_SOCKETS)):
        try:
            print(_describe(sockets.ask(path, {"do": verb}, _ANSWER_WITHIN_S)))
            answered += 1
        except ConnectionRefusedError:  # its worker was killed
            with contextlib.suppress(OSError):
                path.unlink()
        except (FileNotFoundError, ConnectionError):  # its worker is just leaving
            continue
        except PermissionError:
            print(f"measure-worker: skipped another user's worker at {path}", file=sys.stderr)
            failed += verb != "status"
        except (TimeoutError, Refused) as error:
            print(f"measure-worker: the worker at {path}: {error}", file=sys.stderr)
            failed += 1
    if not answered and not failed:
        print("measure-worker: no worker is running on this machine", file=sys.stderr)
    return 1 if failed else 0


def _describe(status: Message) -> str:
    if status["leaving"]:
        state = "leaving"
    elif status["paused_by_dispatcher"]:
        state = "paused by the dispatcher"
    elif status["paused_here"]:
        state = "paused"
    else:
        state = "running" if status["running"] else "idle"
    lines = [
        f"{status['worker']} (pid {status['pid']}, experiment {status['experiment']}): {state}; "
        f"slots: {status['slots']}" + ("" if status["in_touch"] else "; no dispatcher")
    ]
    for attempt in status["running"]:
        if attempt["waiting"]:
            place = ", waiting for its children"
        else:
            place = f", on CPUs {','.join(map(str, attempt['cpus']))}" if attempt["cpus"] else ""
        lines.append(f"  {attempt['task']}: {attempt['elapsed_s']:.1f} s{place}")
    return "\n".join(lines)


def spawn(assignments: Sequence[str]) -> int:
    params = {}
    for assignment in assignments:
        axis, equals, params[axis] = assignment.partition("=")
        if not equals:
            raise Refused(f"{assignment!r} is not of the form AXIS=VALUE")
        try:
            assignment.encode()
        except UnicodeEncodeError:
            raise Refused(f"{assignment!r} is not UTF-8 text") from None
    print(_ask_own_worker({"do": "spawn", "params": params})["child"])
    return 0


def wait(children: Sequence[str]) -> int:
    rows = _ask_own_worker({"do": "wait", "children": children})["rows"]
    for row in rows:
        print(json.dumps(row))
    return int(any(row["state"] != "done" for row in rows))


def _ask_own_worker(request: Message) -> Message:
    path = os.environ.get(SOCKET_VARIABLE)
    attempt = os.environ.get(ATTEMPT_VARIABLE)
    if not path or not attempt:
        raise Refused(f"`{request['do']}` works only inside a trial's command")
    try:
        return sockets.ask(Path(path), {**request, "attempt": attempt})
    except OSError as error:
        raise Refused(f"cannot reach this trial's worker at {path}: {error}") from error
