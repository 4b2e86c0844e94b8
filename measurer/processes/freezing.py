"""Freezes and thaws a whole tree, even while it forks. `attempts/supervisor.py` says when."""

import signal
import time
from collections.abc import Callable, Collection

from measurer.processes import procfs
from measurer.processes.signalling import PATIENCE_S, send

# Lists the tree as it is now, parents first.
Tree = Callable[[], list[int]]

_AT_REST = {b"T", b"t", *procfs.DEAD}
_IN_KERNEL = b"D"
_KERNEL_PATIENCE_S = 1.0


def freeze(tree: Tree) -> set[int]:
    """Stop every process, and return those that had not stopped by themselves."""
    stopped: set[int] = set()
    began = time.monotonic()
    at_rest_before = None
    while (waited_s := time.monotonic() - began) < PATIENCE_S:
        # A thread that stays in the kernel will stop before it runs any code of its own.
        harmless = _AT_REST if waited_s < _KERNEL_PATIENCE_S else _AT_REST | {_IN_KERNEL}
        pids, moving = tree(), False
        for pid in pids:
            states = procfs.states(pid)
            if states <= _AT_REST:
                continue
            if _IN_KERNEL in states and pid in stopped and _IN_KERNEL not in harmless:
                # A parent in vfork cannot stop until its child has reached exec.
                send(stopped.intersection(procfs.children(pid)), signal.SIGCONT)
                time.sleep(0.001)
            send([pid], signal.SIGSTOP)
            stopped.add(pid)
            moving = moving or not states <= harmless
        # A listing can miss a process that changes parents meanwhile, so two have to agree.
        if not moving and pids == at_rest_before:
            break
        at_rest_before = None if moving else pids
        if moving:
            time.sleep(0.0005)
    return stopped


def thaw(tree: Tree, stopped: Collection[int]) -> None:
    """Children go first, so that no parent finds a child stopped."""
    send((pid for pid in reversed(tree()) if pid in stopped), signal.SIGCONT)
