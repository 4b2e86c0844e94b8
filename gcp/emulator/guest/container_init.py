"""The first process of a container. It runs a program, and lets no descendant outlive it.

Standard input carries one-letter orders from the emulator. Its end means the same as KILL, so a
container also ends when the emulator dies.
"""

import contextlib
import ctypes
import os
import select
import signal

import psutil

TERMINATE, KILL, FREEZE, THAW = b"T", b"K", b"F", b"C"
_PR_SET_CHILD_SUBREAPER = 36


def descendants(root: int) -> dict[int, str]:
    """The state of every process below `root`, parents first."""
    states: dict[int, str] = {}
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in psutil.Process(root).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                states[process.pid] = process.status()
    return states


def _send(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def _freeze() -> list[int]:
    """Stop the tree, and return those that were not stopped already."""
    frozen: list[int] = []
    while running := [
        pid
        for pid, state in descendants(os.getpid()).items()
        if state not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE) and pid not in frozen
    ]:
        _send(running, signal.SIGSTOP)
        frozen += running
    return frozen


def _kill_tree() -> None:
    # Frozen first, since no process gets to see another die when the power goes.
    _freeze()
    with contextlib.suppress(ChildProcessError):
        while True:
            _send(list(descendants(os.getpid()))[::-1], signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _supervise(program: int, signals: int) -> int:
    frozen: list[int] = []
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
        if signals in select.select([0, signals], [], [])[0]:
            if set(os.read(signals, 4096)) == {signal.SIGCHLD}:
                continue
            return 128 + signal.SIGKILL
        order = os.read(0, 1)
        if order == TERMINATE:
            _send([program], signal.SIGTERM)
        elif order == FREEZE:
            frozen += _freeze()
        elif order == THAW:
            _send(frozen[::-1], signal.SIGCONT)
            frozen = []
        else:
            return 128 + signal.SIGKILL


def main(argv: list[str]) -> int:
    # Orphans come to this process rather than to the host's init, even after setsid.
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        print("container: this system cannot keep a process tree together", flush=True)
        return 125
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        program = os.posix_spawnp(
            argv[0],
            argv,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        print(f"docker: unable to start container process: {argv[0]}: {error.strerror}", flush=True)
        return 127
    try:
        return _supervise(program, signals)
    finally:
        _kill_tree()
