"""A command on a real pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios

from tests.support.cli import COMMAND
from tests.support.waiting import wait_until


class Terminal:
    def __init__(self, *arguments, columns=120, lines=40, term="xterm-256color"):
        self.raw = b""
        self._reader, device = pty.openpty()
        termios.tcsetwinsize(device, (lines, columns))
        environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            stdin=device,
            stdout=device,
            stderr=device,
            env={**environment, "TERM": term},
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.text()[-3000:])  # pytest shows this only for a test that failed
        os.close(self._reader)

    def text(self):
        """All that it has written so far, without escape sequences."""
        while select.select([self._reader], [], [], 0)[0]:
            try:
                self.raw += os.read(self._reader, 65536)
            except OSError:  # it has ended
                break
        text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.raw.decode(errors="replace"))
        return re.sub(r"\r\n?", "\n", text)

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.text()), what=pattern)

    def exit_status(self):
        wait_until(lambda: self.text() and self.process.poll() is not None, what="it to end")
        return self.process.returncode
