"""Objects as plain files. A file that another program puts there is an object too."""

import base64
import contextlib
import functools
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from gcp.emulator.errors import ApiError

_PARTIAL = ".partial-"
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Blob:
    """One generation of an object. It stays readable if the object is replaced meanwhile."""

    name: str
    file: BinaryIO
    generation: int
    size: int
    inode: int

    @property
    def version(self) -> tuple[int, ...]:
        """Tells apart even two files that another program wrote within one tick of the clock."""
        return self.generation, self.size, self.inode

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        for offset in range(start, stop, _BLOCK):
            yield os.pread(self.file.fileno(), min(_BLOCK, stop - offset), offset)

    @functools.cached_property
    def hashes(self) -> dict[str, str]:
        import google_crc32c

        md5, crc = hashlib.md5(usedforsecurity=False), 0
        for block in self.blocks():
            md5.update(block)
            crc = google_crc32c.extend(crc, block)
        return {
            "crc32c": base64.b64encode(crc.to_bytes(4, "big")).decode(),
            "md5Hash": base64.b64encode(md5.digest()).decode(),
        }


def open_blob(name: str, path: Path) -> Blob:
    file = path.open("rb")
    facts = os.fstat(file.fileno())
    return Blob(name, file, facts.st_mtime_ns // 1000, facts.st_size, facts.st_ino)


class BucketFolder:
    """A generation is the file's modification time in microseconds, much as at Google."""

    def __init__(self, root: Path) -> None:
        self.name = root.name
        self._root = root

    def generation(self, name: str) -> int:
        """0 if there is no such object."""
        try:
            facts = self._locate(name).stat()
        except (FileNotFoundError, NotADirectoryError):
            return 0
        return facts.st_mtime_ns // 1000 if stat.S_ISREG(facts.st_mode) else 0

    def open(self, name: str) -> Blob | None:
        try:
            return open_blob(name, self._locate(name))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def names(self, prefix: str) -> Iterator[str]:
        start = prefix.rpartition("/")[0]
        try:
            top = self._locate(start) if start else self._root
        except ApiError:
            return
        for parent, _, files in os.walk(top):
            below = os.path.relpath(parent, self._root)
            for file in files:
                name = file if below == "." else f"{below}/{file}"
                hidden = file.startswith(_PARTIAL) or os.path.islink(os.path.join(parent, file))
                if name.startswith(prefix) and not hidden:
                    yield name

    def new_partial(self, name: str) -> Path:
        """An empty file, invisible to clients, that may later become the object `name`."""
        self._locate(name)
        self._root.mkdir(parents=True, exist_ok=True)
        partial = self._root / (_PARTIAL + secrets.token_hex(8))
        partial.touch()
        return partial

    def publish(self, name: str, partial: Path, *, replace: bool) -> bool:
        """False if the object exists and may not be replaced."""
        target = self._locate(name)
        stamp_ns = max(time.time_ns() // 1000, self.generation(name) + 1) * 1000
        os.utime(partial, ns=(stamp_ns, stamp_ns))
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            raise _clash(name) from None
        # Deleting an object leaves its folders, since another program may be about to use them.
        for folder, _, _ in os.walk(target, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        if target.is_dir():
            raise _clash(name)
        if replace:
            partial.replace(target)
            return True
        try:
            os.link(partial, target)
        except FileExistsError:
            return False
        return True

    def delete(self, name: str) -> None:
        self._locate(name).unlink(missing_ok=True)

    def _locate(self, name: str) -> Path:
        if not 0 < len(name.encode()) <= 1024 or set(name) & set("\r\n\0"):
            raise ApiError(400, f"The specified object name is not valid: {name!r}")
        parts = name.split("/")
        path = self._root / name
        if (
            any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts)
            or parts[-1].startswith(_PARTIAL)
            or not path.resolve().is_relative_to(self._root.resolve())
        ):
            raise ApiError(400, f"The emulator cannot keep {name!r} as a file in its bucket.")
        return path


def _clash(name: str) -> ApiError:
    return ApiError(400, f"The emulator cannot keep {name!r}: a path would be file and folder.")
