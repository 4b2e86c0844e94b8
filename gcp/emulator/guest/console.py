"""What a VM prints."""

import contextlib
import threading
from pathlib import Path

_SERIAL_BYTES = 1 << 20


class Console:
    """The log file gets every line. The serial port, which the API serves, gets only some."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._serial = bytearray()
        self._discarded = 0

    def write(self, line: str, *, serial: bool = True) -> None:
        data = f"{line}\n".encode(errors="replace")
        with self._lock:
            if serial:
                self._serial += data
                excess = max(len(self._serial) - _SERIAL_BYTES, 0)
                del self._serial[:excess]
                self._discarded += excess
            # A full disk or a removed data folder must not keep a VM from powering off.
            with contextlib.suppress(OSError), self._log.open("ab") as file:
                file.write(data)

    def read(self, start: int) -> tuple[str, int, int]:
        """The text from byte `start` (from the end if negative), and where it starts and ends."""
        with self._lock:
            end = self._discarded + len(self._serial)
            start = min(max(start if start >= 0 else end + start, self._discarded), end)
            return self._serial[start - self._discarded :].decode(errors="replace"), start, end
