"""A small HTTP/1.1 server that stops at once, and never looks up a host name."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any


@dataclass(frozen=True)
class HttpRequest:
    verb: str
    target: str
    headers: Mapping[str, str]  # with lower-case names
    payload: bytes = b""


@dataclass(frozen=True)
class HttpResponse:
    status: int
    payload: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    # Sent instead of `payload`, in which case `headers` gives the Content-Length.
    stream: Iterable[bytes] | None = None


# None drops the connection.
Responder = Callable[[HttpRequest], HttpResponse | None]


class Listener:
    def __init__(self, address: str, port: int, respond: Responder) -> None:
        self.respond = respond
        self._socket = socket.create_server((address, port), backlog=512)
        self.address = f"{address}:{self._socket.getsockname()[1]}"
        self._connections: set[socket.socket] = set()
        self._closed = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._closed.set()
        _hang_up(self._socket)
        self._acceptor.join()
        self._socket.close()
        for connection in tuple(self._connections):
            _hang_up(connection)

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                connection, peer = self._socket.accept()
            except OSError:
                # Either closed, or short of descriptors, which may pass.
                self._closed.wait(0.05)
                continue
            self._connections.add(connection)
            threading.Thread(target=self._converse, args=(connection, peer), daemon=True).start()

    def _converse(self, connection: socket.socket, peer: tuple[str, int]) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                _Conversation(connection, peer, self)  # type: ignore[arg-type]
        finally:
            self._connections.discard(connection)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Conversation(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def _exchange(self) -> None:
        try:
            payload = self._read_payload()
        except ValueError:
            self.send_error(400, "Incomplete or malformed body")
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(HttpRequest(self.command, self.path, headers, payload))
        if response is None:
            self.close_connection = True
            return
        self.send_response(response.status)
        for name, value in {"Content-Length": len(response.payload), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for block in response.stream or (response.payload,):
            self.wfile.write(block)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _exchange

    def _read_payload(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read_exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            chunks.append(self._read_exactly(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(max(size, 0))
        if len(data) != size:
            raise ValueError("the client went away in mid-request")
        return data

    def log_message(self, format: str, *args: Any) -> None:
        """Standard error stays quiet; `Emulator.calls` is the log."""
