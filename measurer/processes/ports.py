"""A slot's `TRIAL_PORT`.

A port is claimed by binding an abstract Unix socket that is named after it. Such names are shared
by just those processes that share ports, and the kernel drops one when its holder dies.
"""

import contextlib
import errno
import os
import socket
import time

# Below the ports that Linux gives to outgoing connections, one of which could take it meanwhile.
_PORTS = range(20_000, 32_768)
# A look at the port would show in the cost of a long series of very short trials.
_QUIET_RUNS = 16
_FRESH_S = 0.02
_MOST_CELLS = 4096


class Port:
    def __init__(self) -> None:
        self._number = 0
        self._claim: socket.SocketType | None = None
        self._cell = 0  # of the last run
        self._left_free: dict[int, int] = {}  # how often each cell has
        self._has_been_taken = False
        self._looked_at = 0.0

    @property
    def number(self) -> int:
        """A forecast of `free_number`."""
        if not self._number:
            with contextlib.suppress(OSError):
                self.free_number()
        return self._number

    def number_for(self, cell: int) -> int:
        """As `free_number`, but with no look just after a cell that has always left it free."""
        before, self._cell, now = self._cell, cell, time.monotonic()
        times, number = self._left_free.get(before, 0), self._number
        if times >= _QUIET_RUNS and now - self._looked_at < _FRESH_S and number:
            return number
        self._looked_at = now
        self._has_been_taken |= self.free_number() != number
        if self._has_been_taken or len(self._left_free) > _MOST_CELLS:
            self._left_free.clear()
        else:
            self._left_free[before] = times + 1
        return self._number

    def free_number(self) -> int:
        """Another one if it is in use, as it is for a minute after a server has closed it."""
        if self._number and _is_free(self._number):
            return self._number
        self.close()
        first = int.from_bytes(os.urandom(4))
        for step in range(len(_PORTS)):
            number = _PORTS[(first + step) % len(_PORTS)]
            if claim := _bound(socket.AF_UNIX, f"\0measure-worker-port-{number}"):
                if _is_free(number):
                    self._number, self._claim = number, claim
                    return number
                claim.close()
        raise OSError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free")

    def close(self) -> None:
        if self._claim:
            self._claim.close()
        self._number, self._claim = 0, None


def _is_free(number: int) -> bool:
    if probe := _bound(socket.AF_INET, ("127.0.0.1", number)):
        probe.close()
    return probe is not None


def _bound(family: int, address: str | tuple[str, int]) -> socket.SocketType | None:
    """None if the address is taken. With no network at all, trials must run all the same."""
    bound = socket.SocketType(family)
    try:
        bound.bind(address)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            bound.close()
            return None
    return bound
