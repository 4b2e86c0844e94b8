"""A private folder for what one experiment has running on this machine, and its lock."""

import contextlib
import fcntl
import functools
import os
import stat
import time
from pathlib import Path

from dispatcher.errors import DispatcherError
from dispatcher.store.open_files import REMOVED, open_files
from measurer.shared.filestore import is_bucket
from measurer.shared.removal import remove
from measurer.shared.tasks import digest_of

# Not TMPDIR: every shell must find the same folder, and a socket's path must be short.
_ROOT = Path("/tmp")
# `is_locked` holds the lock for an instant, which must not turn a dispatcher away.
_LOCK_PATIENCE_S = 0.2


class RunFolder:
    def __init__(self, filestore_url: str) -> None:
        # Two emulators may each have a bucket of the same name.
        in_bucket = is_bucket(filestore_url)
        endpoint = os.environ.get("DISPATCHER_GCP_ENDPOINT") if in_bucket else None
        self._name = digest_of([filestore_url, endpoint])
        self.descriptor: int | None = None

    @functools.cached_property
    def path(self) -> Path:
        return _private_root() / self._name

    @property
    def _lock(self) -> Path:
        return self.path / "lock"

    def make(self) -> None:
        _private_root()
        self.path.mkdir(exist_ok=True)

    def try_lock(self) -> bool:
        """The lock dies with its last holder, and passes to a child that inherits `descriptor`."""
        give_up_at = time.monotonic() + _LOCK_PATIENCE_S
        while time.monotonic() < give_up_at:
            self.make()
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as failing:
                descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
                failing.callback(os.close, descriptor)
                # The last holder may have removed the file that was opened here.
                if _flock(descriptor, fcntl.LOCK_EX) and self._is_in_place(descriptor):
                    failing.pop_all()
                    self.descriptor = descriptor
                    return True
            time.sleep(0.01)
        return False

    def is_locked(self) -> bool:
        try:
            with self._lock.open() as file:
                return not _flock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def is_lock_removed_in_use(self) -> bool:
        """Whether a dispatcher lives whose lock went in a cleaning of /tmp. This is slow."""
        removed = f"{self._lock.resolve()}{REMOVED}"
        return any(path == removed for _, path in open_files())

    def restore(self) -> None:
        """For the lock's holder: if the lock was removed, make and take it again."""
        if self.descriptor is not None and not self._is_in_place(removed := self.descriptor):
            with contextlib.suppress(OSError, DispatcherError):
                if self.try_lock():
                    os.close(removed)

    def _is_in_place(self, descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), self._lock.stat())
        except FileNotFoundError:
            return False

    @property
    def workers(self) -> Path:
        return self.path / "workers"

    def let_go(self) -> None:
        """Close this process's hold on the lock, which a child may still have."""
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def unlock(self) -> None:
        """The folder stays while it names workers, for `run` or `stop` to find."""
        is_ours = self.descriptor is not None and self._is_in_place(self.descriptor)
        if is_ours and not any(self.workers.glob("*.json")):
            for child in set(self.path.iterdir()) - {self._lock}:
                with contextlib.suppress(OSError):
                    remove(str(child))
            self._lock.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                self.path.rmdir()
        self.let_go()


def _flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _private_root() -> Path:
    root = _ROOT / f"dispatcher-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    found = root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise DispatcherError(f"{root} is not a folder that only you can use\n  -> remove it")
    return root
