"""The folder of a build, which has the same path on every machine.

It lies right in `/tmp`, whose sticky bit keeps others from replacing it: a folder in between would
belong to one user, or bear one's name. All workers that use it hold a lock on it, and the last one
removes it.
"""

import contextlib
import fcntl
import os
import re
import stat
from collections.abc import Iterator

from measurer.errors import Unfit
from measurer.shared.removal import remove
from measurer.shared.tasks import digest_of

VARIABLE = "MEASURE_WORKER_BUILD_DIR"
NAME = re.compile(r"measure-build-[0-9a-f]{16}")
PRODUCT, WORK = "/build", "/work"

# Not TMPDIR, which differs from worker to worker.
_DEFAULT = "/tmp"
_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def build_dir() -> str:
    return os.path.realpath(os.environ.get(VARIABLE) or _DEFAULT)


def path_for(key: object, parent: str | None = None) -> str:
    """All are equally long, since the length of a path can move a timing."""
    return os.path.join(parent or build_dir(), f"measure-build-{digest_of(key)}")


class BuildFolder:
    def __init__(self, path: str, group: int | None) -> None:
        """`group` is that of trials, if they run as another user."""
        self.path = path
        self._group = group
        self._held: int | None = None
        self._restored_ns = 0

    def is_held(self) -> bool:
        return self._held is not None and _is_at(self._held, self.path)

    def hold(self) -> None:
        """Make it, unless it is there and ours."""
        while not self.is_held():
            self._close()
            try:
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    os.mkdir(self.path, 0o700)
                self._held = _open_own(self.path)
            except FileNotFoundError:
                continue  # its last holder has just removed it
            except (PermissionError, NotADirectoryError) as error:
                raise Unfit(
                    f"cannot use {self.path} for a build: {error.strerror}; "
                    "remove it, or make its folder writable"
                ) from error
            fcntl.flock(self._held, fcntl.LOCK_SH)
            if self._group is not None:
                os.fchown(self._held, -1, self._group)
                os.fchmod(self._held, 0o710)

    @contextlib.contextmanager
    def restoring(self) -> Iterator[range]:
        """Keeps other workers from restoring it. Gives the time in which they last did."""
        self.hold()
        file = os.open(f"{self.path}/restored", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield range(self._restored_ns + 1, int.from_bytes(os.pread(file, 8, 0)) + 1)
            os.utime(file)  # the file system's own clock is the one that dates its files
            self._restored_ns = os.fstat(file).st_ctime_ns
            os.pwrite(file, self._restored_ns.to_bytes(8), 0)
        finally:
            os.close(file)

    def let_go(self) -> None:
        self._close()
        _remove_if_unused(self.path)

    def _close(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None


def remove_unused() -> None:
    """What workers that were killed have left."""
    with contextlib.suppress(OSError):
        for name in filter(NAME.fullmatch, os.listdir(parent := build_dir())):
            _remove_if_unused(os.path.join(parent, name))


def _remove_if_unused(path: str) -> None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := _open_own(path))
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_at(folder, path):
            remove(path)


def _open_own(path: str) -> int:
    folder = os.open(path, _AS_FOLDER)
    status = os.fstat(folder)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        os.close(folder)
        raise PermissionError(0, "another user has it, or may write to it")
    return folder


def _is_at(folder: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(folder), os.lstat(path))
    except FileNotFoundError:
        return False
