"""A running container, seen from the emulator."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from gcp.emulator.guest import container_init

# The first process ignores the container's environment, and is told where its packages are.
_PACKAGES = [str(Path(__file__).parents[3]), str(Path(psutil.__file__).parents[1])]
_BOOT = (
    f"import sys; sys.path += {_PACKAGES!a}; "
    f"from {container_init.__name__} import main; sys.exit(main(sys.argv[1:]))"
)


class Container:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        self.ended = threading.Event()
        self._ordering = threading.Lock()
        orders, self._orders = os.pipe()
        try:
            self._init = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOT, *argv],
                stdin=orders,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=folder,
                start_new_session=True,
            )
        except BaseException:
            os.close(self._orders)
            raise
        finally:
            os.close(orders)

    def attach(self, write: Callable[[str], None]) -> int:
        """Pass on the output until the container has ended, and return its exit status."""
        assert self._init.stdout
        try:
            with self._init.stdout as output:
                while line := output.readline(65536):
                    write(line.decode(errors="replace").removesuffix("\n"))
        finally:
            self.kill()
            self._init.wait()
            with self._ordering:
                os.close(self._orders)
                self.ended.set()
        return self._init.returncode

    def pids(self) -> tuple[int, ...]:
        if self.ended.is_set():
            return ()
        return (self._init.pid, *container_init.descendants(self._init.pid))

    def terminate(self) -> None:
        self._order(container_init.TERMINATE)

    def kill(self) -> None:
        self._order(container_init.KILL)

    def freeze(self) -> None:
        self._order(container_init.FREEZE)

    def thaw(self) -> None:
        self._order(container_init.THAW)

    def _order(self, order: bytes) -> None:
        with self._ordering, contextlib.suppress(BrokenPipeError):
            if not self.ended.is_set():
                os.write(self._orders, order)
