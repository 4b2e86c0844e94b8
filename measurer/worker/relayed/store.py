"""The dispatcher's filestore, as a worker uses it over its line."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from measurer.shared.relay import PIECE_BYTES, Verb
from measurer.worker.relayed.line import Line

# Of all transfers together. They fill the window of an SSH channel, and more would only queue.
_PIECES_UNDER_WAY = 16


class RelayedStore:
    def __init__(self, line: Line, url: str) -> None:
        self.url = url
        self._line = line
        self._transfers = itertools.count(1)
        self._room = threading.Semaphore(_PIECES_UNDER_WAY)

    def read(self, path: str) -> bytes:
        return bytes(self._ask("read", path))

    def write(self, path: str, data: bytes) -> None:
        self._ask("write", path, data)

    def exists(self, path: str) -> bool:
        return bool(self._ask("exists", path))

    def list(self, folder: str) -> Iterator[str]:
        return map(os.fsdecode, self._ask("list", folder))

    def delete(self, path: str) -> None:
        self._ask("delete", path)

    def upload(self, path: str, source: Path) -> None:
        transfer = next(self._transfers)
        asked: deque[Future[Any]] = deque()
        try:
            with source.open("rb") as file:
                while piece := file.read(PIECE_BYTES):
                    asked.append(self._piece("put", transfer, data=piece))
                    while asked and asked[0].done():
                        asked.popleft().result()
                size = file.tell()
            # It follows the pieces at once, so a small file takes one round trip.
            asked.append(self._line.call("upload", os.fsencode(path), b"", transfer, size))
            for reply in asked:
                reply.result()
        finally:
            self._line.call("close", transfer=transfer)

    def download(self, path: str, target: Path) -> None:
        transfer = next(self._transfers)
        try:
            size = self._line.call("open", os.fsencode(path), transfer=transfer).result()
            asked: deque[Future[Any]] = deque()
            with target.open("wb") as file:
                for offset in range(0, size, PIECE_BYTES):
                    asked.append(self._piece("get", transfer, offset))
                    while asked and asked[0].done():
                        file.write(asked.popleft().result())
                file.writelines(piece.result() for piece in asked)
        finally:
            self._line.call("close", transfer=transfer)

    def create(self, path: str, data: bytes) -> bool:
        return bool(self._ask("create", path, data))

    def move_aside(self, suffix: str) -> str:
        raise PermissionError("only a dispatcher moves a filestore")

    def _ask(self, verb: Verb, path: str, data: bytes = b"") -> Any:
        return self._line.call(verb, os.fsencode(path), data).result()

    def _piece(self, verb: Verb, transfer: int, offset: int = 0, data: bytes = b"") -> Future[Any]:
        self._room.acquire()
        reply = self._line.call(verb, b"", data, transfer, offset)
        reply.add_done_callback(lambda _: self._room.release())
        return reply
