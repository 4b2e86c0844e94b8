"""Serves fakeredis, for a run on a machine that has no Redis.

`RedisServer` runs this module as a process of its own. Its arguments are the path of a Unix socket,
or an address and a port. Its standard input is the password, if there is one.
"""

import contextlib
import hmac
import itertools
import os
import socket
import sys
from typing import Any

from fakeredis import TcpFakeServer

_LONGEST_SILENCE_S = 7 * 24 * 3600
_LOGIN_WITHIN_S = 10.0
# The commands with which a client may open. The password follows.
_LOGINS = ((b"AUTH",), (b"AUTH", b"default"), (b"HELLO", b"3", b"AUTH", b"default"))


class _Server(TcpFakeServer):
    def __init__(self, place: str | tuple[str, int], password: bytes) -> None:
        super().__init__(("127.0.0.1", 0), bind_and_activate=False)
        self.socket.close()
        if isinstance(place, str):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(place)
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.bind(place)
            self.socket.listen()
        else:
            self.socket = socket.create_server(place)
        self._numbers = itertools.count()
        self._logins = [_encoded(*words, password) for words in _LOGINS] if password else []
        self.fake_server.config[b"requirepass"] = password

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, _ = self.socket.accept()
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # It tells its clients apart by their addresses, and those of a Unix socket have none.
        return connection, ("local", next(self._numbers))

    def finish_request(self, request: Any, client_address: Any) -> None:
        """fakeredis checks a password that it is given, but serves a client that gives none."""
        with contextlib.suppress(OSError):
            if self._logins and not self._logs_in(request):
                request.recv(2**16)
                request.sendall(b"-NOAUTH Authentication required.\r\n")
                return
            # Without a timeout, fakeredis polls an idle connection and cuts a long reply short.
            request.settimeout(_LONGEST_SILENCE_S)
            super().finish_request(request, client_address)

    def _logs_in(self, connection: socket.socket) -> bool:
        connection.settimeout(_LOGIN_WITHIN_S)
        first = connection.recv(2**16, socket.MSG_PEEK)
        return any(hmac.compare_digest(first[: len(login)], login) for login in self._logins)


def _encoded(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


if __name__ == "__main__":
    os.umask(0o077)
    where, *port = sys.argv[1:]
    server = _Server((where, int(port[0])) if port else where, sys.stdin.buffer.read())
    server.serve_forever(poll_interval=3600)
