"""A command's output, bounded by keeping its start and its end."""

import hashlib
import os

KEPT_AT_EACH_END_BYTES = 2 * 1024 * 1024

_PIPE_BYTES = 65536


class Log:
    """One pipe, which serves command after command."""

    def __init__(self) -> None:
        self.source, self.sink = os.pipe()
        os.set_blocking(self.source, False)
        self.size = 0
        self._head = bytearray()
        self._tail = bytearray()
        self._wanted_bytes = 0
        self._middle = bytearray()
        self._hash: hashlib._Hash | None = None

    def reset(self, wanted_bytes: int = 0, *, salt: str | None = None) -> None:
        """Up to this size, `whole` gives all of the output. A `digest` needs a salt."""
        self._hash = None if salt is None else hashlib.sha256(salt.encode())
        self._wanted_bytes = wanted_bytes
        if self.size:
            self.size = 0
            self._head.clear()
            self._tail.clear()
            self._middle.clear()
        os.set_blocking(self.sink, True)  # the last command shared this flag, and may have set it

    def read(self) -> None:
        """Take some of what is waiting."""
        try:
            data = os.read(self.source, _PIPE_BYTES)
        except BlockingIOError:
            return
        self.size += len(data)
        if self._hash:
            self._hash.update(data)
        room = KEPT_AT_EACH_END_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if self.size <= self._wanted_bytes:
            self._middle += self._tail[:-KEPT_AT_EACH_END_BYTES]
        elif self._middle:
            self._middle.clear()
        del self._tail[:-KEPT_AT_EACH_END_BYTES]

    def whole(self) -> bytes:
        """Empty unless `text` lacks a part that was wanted."""
        whole = b"".join((self._head, self._middle, self._tail)) if self._middle else b""
        self._middle.clear()
        return whole

    def digest(self) -> str | None:
        return self._hash.hexdigest() if self._hash else None

    def text(self) -> bytes:
        if not self.size:
            return b""
        cut = self.size - len(self._head) - len(self._tail)
        mark = f"\n[measure-worker: {cut} bytes were cut here]\n".encode() if cut else b""
        return b"".join((self._head, mark, self._tail))
