"""Serves fakeredis on a Unix socket, for a local run on a machine that has no Redis.

`RedisServer` runs this module as a process of its own, with the socket's path as its argument.
"""

import contextlib
import itertools
import os
import socket
import sys
from typing import Any

from fakeredis import TcpFakeServer

_LONGEST_SILENCE_S = 7 * 24 * 3600


class _Server(TcpFakeServer):
    def __init__(self, path: str) -> None:
        super().__init__(("127.0.0.1", 0), bind_and_activate=False)
        self.socket.close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(path)
        self.socket.listen()
        self._numbers = itertools.count()

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, _ = self.socket.accept()
        # Without a timeout, fakeredis polls an idle connection and cuts a long reply short.
        connection.settimeout(_LONGEST_SILENCE_S)
        # It tells its clients apart by their addresses, and those of a Unix socket have none.
        return connection, ("local", next(self._numbers))


if __name__ == "__main__":
    os.umask(0o077)
    _Server(sys.argv[1]).serve_forever(poll_interval=3600)
