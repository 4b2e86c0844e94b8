"""A private folder for what one experiment has running on this machine, and its lock."""

import contextlib
import fcntl
import functools
import os
import stat
import time
from pathlib import Path

from dispatcher.errors import DispatcherError
from measurer.shared.removal import remove
from measurer.shared.tasks import digest_of

# Not TMPDIR: every shell must find the same folder, and a socket's path must be short.
_ROOT = Path("/tmp")
# `is_locked` holds the lock for an instant, which must not turn a dispatcher away.
_LOCK_PATIENCE_S = 0.2


class RunFolder:
    def __init__(self, filestore_url: str) -> None:
        # Two emulators may each have a bucket of the same name.
        is_bucket = filestore_url.startswith("gs://")
        endpoint = os.environ.get("DISPATCHER_GCP_ENDPOINT") if is_bucket else None
        self._name = digest_of([filestore_url, endpoint])
        self.descriptor: int | None = None

    @functools.cached_property
    def path(self) -> Path:
        return _private_root() / self._name

    @property
    def _lock(self) -> Path:
        return self.path / "lock"

    def try_lock(self) -> bool:
        """The lock dies with its last holder, and passes to a child that inherits `descriptor`."""
        give_up_at = time.monotonic() + _LOCK_PATIENCE_S
        while time.monotonic() < give_up_at:
            self.path.mkdir(exist_ok=True)
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as failing:
                descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
                failing.callback(os.close, descriptor)
                # The last holder may have removed the file that was opened here.
                if _flock(descriptor, fcntl.LOCK_EX) and os.path.samestat(
                    os.fstat(descriptor), self._lock.stat()
                ):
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
        if self.descriptor is not None and not any(self.workers.glob("*.json")):
            for child in set(self.path.iterdir()) - {self._lock}:
                with contextlib.suppress(OSError):
                    remove(str(child))
            self._lock.unlink()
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
