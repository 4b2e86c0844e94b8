"""Idle shells, each ready to become one command.

A process starts with its parent's peak memory as its own, so a command that Python starts can never
measure less than Python. Instead a small shell forks a batch of copies and dies, which makes them
the keeper's children. Each copy waits on a pipe for a script that ends in `exec`. The fork thus
lies outside the timed part, and `wait4` gives the command's own status and usage.
"""

import fcntl
import os
import resource
import signal
import time
from collections.abc import Collection
from typing import Any

from measurer.processes import procfs, signalling

# The smallest pipe takes this much without blocking.
MAX_SCRIPT_BYTES = 4096

_SHELL = "/bin/dash" if os.path.exists("/bin/dash") else "/bin/sh"
_SMALLEST_BATCH = 2  # a pipeline of one would not fork
_LARGEST_BATCH = 64
_BATCH_LIFE_S = 1.0
_RESET_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}

# A copy takes the real output from descriptor 4, closes 3 to say that it is ready, and waits.
# In a pipeline the brackets make no further process, and unlike `exec` they save no descriptor.
_COPY = "({first}. /proc/{keeper}/fd/{pipe}) </dev/null >&4 3>&- 4>&-"


class Launchers:
    def __init__(self, stdout: int, stderr: int) -> None:
        self.idle: dict[int, tuple[int, int]] = {}  # each one's pipe, by its pid
        self._outputs = (stdout, stderr)
        self._environment = dict(os.environb)
        self._batch = _SMALLEST_BATCH
        self._filled_at = float("-inf")
        self._pipe_in_use: int | None = None
        self._policy = _yield_to_commands()

    def take(self) -> tuple[int, int]:
        """A shell in a process group of its own, and the pipe to write its script to and close."""
        if self._pipe_in_use is not None:
            os.close(self._pipe_in_use)
        if not self.idle:
            quick = time.monotonic() - self._filled_at < _BATCH_LIFE_S
            size = self._batch * 2 if quick else self._batch // 2
            self._fill(min(max(size, _SMALLEST_BATCH), _largest_batch()))
        pid, (self._pipe_in_use, script) = self.idle.popitem()
        os.setpgid(pid, pid)
        return pid, script

    def forget(self, pid: int) -> None:
        for end in self.idle.pop(pid):
            os.close(end)

    def pin(self, cpus: Collection[int]) -> None:
        """Later batches inherit the keeper's own CPUs."""
        signalling.pin([os.getpid(), *self.idle], cpus)

    def _fill(self, size: int) -> None:
        self._batch = size
        pipes = [os.pipe() for _ in range(size)]
        for end, _ in pipes:
            # Past a user's allowance for pipes, the kernel would shrink those of the commands.
            fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, MAX_SCRIPT_BYTES)
        unready, token = os.pipe()
        keeper, firsts = os.getpid(), [""] * (size - 1) + ["kill -KILL $$; "]
        # A pipeline, since `&` would leave INT and QUIT ignored. Its last part ends the shell.
        script = " | ".join(
            _COPY.format(first=first, keeper=keeper, pipe=end)
            for first, (end, _) in zip(firsts, pipes, strict=True)
        )
        parent = os.posix_spawn(
            _SHELL,
            ["sh", "-c", script],
            self._environment,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, self._outputs[0], 1),
                (os.POSIX_SPAWN_DUP2, self._outputs[1], 2),
                (os.POSIX_SPAWN_DUP2, token, 3),
                (os.POSIX_SPAWN_DUP2, 1, 4),
            ],
            setsigdef=_RESET_SIGNALS,
            setsigmask=(),
            **self._policy,
        )
        os.close(token)
        os.waitpid(parent, 0)
        # Returns once every copy is ready, so that none will run beside a command.
        os.read(unready, 1)
        os.close(unready)
        # In the order of their birth: pids rise, and then wrap around.
        pids = sorted(procfs.children(keeper), key=lambda pid: (pid < parent, pid))
        if len(pids) != len(pipes):
            raise OSError(f"{_SHELL} could not fork; the limit on processes may have been reached")
        self.idle = dict(zip(pids, pipes, strict=True))
        self._filled_at = time.monotonic()


def _largest_batch() -> int:
    """Idle shells must leave most of `ulimit -u` to the commands."""
    limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    share = _LARGEST_BATCH if limit < 0 else limit // (4 * (os.cpu_count() or 1))
    return max(_SMALLEST_BATCH, min(share, _LARGEST_BATCH))


def _yield_to_commands() -> dict[str, Any]:
    """Keep a line of output from handing the command's core to the keeper.

    Returns the argument of `posix_spawn` that gives commands the usual policy again.
    """
    try:
        if os.sched_getscheduler(0) != os.SCHED_OTHER:
            return {}
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    except OSError:
        return {}
    return {"scheduler": (os.SCHED_OTHER, os.sched_param(0))}
