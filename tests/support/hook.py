"""A chat service's hook, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

HANG = "hang"


class Hook:
    """`texts` has each message that was accepted, and `tries` counts all requests.

    The next requests get the `answers`: an HTTP status or HANG. After those, each gets 200.
    """

    path = "/services/T000/B000/hk7Qw2ZrV9xLm4Np"

    def __init__(self):
        self.texts, self.answers, self.tries = [], [], 0
        self._closed = threading.Event()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                answer = hook.answers.pop(0) if hook.answers else 200
                hook.tries += 1
                if answer == HANG:
                    hook._closed.wait()
                    return
                is_json = self.headers["Content-Type"] == "application/json"
                if self.path != hook.path or list(body) != ["text"] or not is_json:
                    answer = 400
                if answer == 200:
                    hook.texts.append(body["text"])
                self.send_response(answer)
                self.send_header("Location", hook.url)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.path}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def hook():
    with Hook() as running:
        yield running
