"""Private git repositories on loopback: `git http-backend` behind a token."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "tok_9fK2mQx7Lw4ZbN8vR3pY"


class GitServer:
    """Serves each repository under `root`, to whoever gives `token` as password or as user."""

    def __init__(self, root, token=TOKEN):
        self.token, self.refusals = token, 0
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                given = base64.b64decode((self.headers["Authorization"] or "").partition(" ")[2])
                if server.token in given.decode().split(":", 1):
                    return self._answer(*_backend(root, self, body))
                server.refusals += 1
                return self._answer({"Status": "401", "WWW-Authenticate": 'Basic realm="git"'}, b"")

            do_POST = do_GET

            def _answer(self, headers, body):
                self.send_response(int(headers.pop("Status", "200").split()[0]))
                for name, value in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def url(self, repository, user="ci:$GIT_TOKEN@"):
        """Of the folder `root/repository`, as an experiment file would give it."""
        return f"http://{user}127.0.0.1:{self._server.server_port}/{repository}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _backend(root, request, body):
    path, _, query = request.path.partition("?")
    variables = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
        "REQUEST_METHOD": request.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers["Content-Type"] or "",
        "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
    }
    done = subprocess.run(
        ["git", "http-backend"], input=body, env=variables, capture_output=True, check=False
    )
    head, _, content = done.stdout.partition(b"\r\n\r\n")
    return dict(line.split(": ", 1) for line in head.decode().splitlines()), content
