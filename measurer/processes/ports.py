"""A slot's `TRIAL_PORT`.

A port is claimed by binding an abstract Unix socket that is named after it. Such names are shared
by just those processes that share ports, and the kernel drops one when its holder dies.
"""

import errno
import os
import socket

# Below the ports that Linux gives to outgoing connections, one of which could take it meanwhile.
_PORTS = range(20_000, 32_768)


class Port:
    def __init__(self) -> None:
        self._number = 0
        self._claim: socket.SocketType | None = None

    def free_number(self) -> int:
        """Return our port, or claim another if it is in use or a server has just closed it."""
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
    """Return None if the address is taken. Other errors pass, so trials need no network."""
    bound = socket.SocketType(family)
    try:
        bound.bind(address)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            bound.close()
            return None
    return bound
