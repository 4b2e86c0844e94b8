"""Does in the filestore what a worker on a host asks for."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import msgspec

from measurer.shared.recipe import FINAL_HEARTBEATS_FOLDER, REFUSALS_FOLDER, Refusal
from measurer.shared.relay import PIECE_BYTES, Call, Failure, Reply
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable, FolderStore

# Calls that take no time to speak of. They are answered in their order.
_QUICK = ("get", "put", "close")
_SLOW_CALLS_AT_ONCE = 4
_WRITABLE = ("attempts/", f"{FINAL_HEARTBEATS_FOLDER}/")


class FileRelay:
    def __init__(self, store: Filestore, send: Callable[[Reply], None]) -> None:
        self.refusal: str | None = None  # kept from the filestore, where it would end the run
        self._store, self._send = store, send
        self._pool = ThreadPoolExecutor(_SLOW_CALLS_AT_ONCE)
        self._files: dict[int, IO[bytes]] = {}

    def take(self, call: Call) -> None:
        """Returns at once, so that a slow filestore holds up no heartbeat."""
        if call.verb in _QUICK:
            self._reply(call)
        else:
            self._pool.submit(self._reply, call)

    def close(self) -> None:
        self._pool.shutdown()
        while self._files:
            with contextlib.suppress(OSError):
                self._files.popitem()[1].close()

    def _reply(self, call: Call) -> None:
        try:
            self._send(Reply(call.number, self._answer(call)))
        except Exception as error:  # noqa: BLE001 (the worker waits for a reply)
            self._send(Reply(call.number, failure=_failure_of(error)))

    def _answer(self, call: Call) -> object:
        store, path = self._store, os.fsdecode(call.path)
        match call.verb:
            case "read":
                return store.read(path)
            case "exists":
                return store.exists(path)
            case "list":
                return [os.fsencode(each) for each in store.list(path)]
            case "write" if path.startswith(f"{REFUSALS_FOLDER}/"):
                self.refusal = msgspec.json.decode(call.data, type=Refusal).reason
            case "write":
                store.write(_writable(path), call.data)
            case "create":
                return store.create(_writable(path), call.data)
            case "delete":
                store.delete(_writable(path))
            case "open":
                self._files[call.transfer] = file = self._open(path)
                return file.seek(0, os.SEEK_END)
            case "get":
                return os.pread(self._files[call.transfer].fileno(), PIECE_BYTES, call.offset)
            case "put":
                self._incoming(call.transfer).write(call.data)
            case "upload":
                self._upload(_writable(path), self._incoming(call.transfer), call.offset)
            case "close" if call.transfer in self._files:
                self._files.pop(call.transfer).close()
        return None

    def _incoming(self, transfer: int) -> IO[bytes]:
        if transfer not in self._files:
            # It has no name, so not even a killed dispatcher leaves it behind.
            self._files[transfer] = tempfile.TemporaryFile()  # noqa: SIM115
        return self._files[transfer]

    def _upload(self, path: str, file: IO[bytes], size: int) -> None:
        file.flush()
        if file.tell() != size:
            raise OSError(errno.EIO, f"a part of {path} was lost")
        file.seek(0)
        self._store.upload(path, Path(f"/dev/fd/{file.fileno()}"))

    def _open(self, path: str) -> IO[bytes]:
        if isinstance(self._store, FolderStore):
            return self._store.open(path)
        with tempfile.TemporaryDirectory() as folder:
            self._store.download(path, copy := Path(folder, "copy"))
            return copy.open("rb")


def _writable(path: str) -> str:
    if not path.startswith(_WRITABLE):
        raise PermissionError(errno.EACCES, f"a worker may not change {path!r}")
    return path


def _failure_of(error: Exception) -> Failure:
    kinds = ((FileNotFoundError, errno.ENOENT), (PermissionError, errno.EACCES))
    number = next((code for kind, code in kinds if isinstance(error, kind)), errno.EIO)
    text = f"on the dispatcher's machine: {error}".encode(errors="replace").decode()
    return Failure(number, text, isinstance(error, FilestoreUnavailable))
