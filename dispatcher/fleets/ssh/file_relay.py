"""Does in the filestore what a worker on a host asks for."""

import contextlib
import errno
import os
import tempfile
from pathlib import Path
from typing import IO

import msgspec

from measurer.shared.filestore import Filestore, FolderStore
from measurer.shared.recipe import FINAL_HEARTBEATS_FOLDER, REFUSALS_FOLDER, Refusal
from measurer.shared.relay import PIECE_BYTES, Call

# Calls that take no time to speak of. They are answered in their order.
QUICK = ("get", "put", "close")
_WRITABLE = ("attempts/", f"{FINAL_HEARTBEATS_FOLDER}/")


class FileRelay:
    def __init__(self, store: Filestore) -> None:
        self.refusal: str | None = None  # kept from the filestore, where it would end the run
        self._store = store
        self._files: dict[int, IO[bytes]] = {}

    def answer(self, call: Call) -> object:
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

    def close(self) -> None:
        while self._files:
            with contextlib.suppress(OSError):
                self._files.popitem()[1].close()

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
