"""A small HTTP/1.1 server that stops at once, and never looks up a host name."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any
from weakref import WeakSet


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


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 512

    def __init__(self, address: str, port: int, respond: Responder) -> None:
        super().__init__((address, port), _Conversation)
        self.respond = respond
        self.address = f"{address}:{self.server_address[1]}"
        self._connections: WeakSet[socket.socket] = WeakSet()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close(self) -> None:
        _hang_up(self.socket)  # which wakes the loop before its next poll
        self.shutdown()
        self.server_close()
        for connection in tuple(self._connections):
            _hang_up(connection)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Conversation(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a client may hang up at any moment
            super().handle()

    def _exchange(self) -> None:
        if "Transfer-Encoding" in self.headers:
            self.send_error(501, "The emulator does not model chunked requests")
            return
        size = self.headers.get("Content-Length", "0")
        if not size.isdecimal() or len(payload := self.rfile.read(int(size))) != int(size):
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

    def log_message(self, format: str, *args: Any) -> None:
        """Standard error stays quiet; `Emulator.calls` is the log."""
