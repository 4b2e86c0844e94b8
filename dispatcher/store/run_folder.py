"""A private folder for what one experiment has running on this machine, and its lock."""

import contextlib
import fcntl
import functools
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path

from dispatcher.errors import DispatcherError
from measurer.shared.removal import remove
from measurer.shared.scratch import hold, is_at, remove_unheld
from measurer.shared.stored.filestore import is_bucket
from measurer.shared.tasks import digest_of

# Every shell must find the same folder, and a socket's path must be short, which rules out TMPDIR.
# A home may be read-only or shared between machines, and a logout empties /run/user.
_ROOT = Path("/tmp")
_LOCK, _WORKERS = "lock", "workers"
# `is_locked` holds the lock for an instant, which must not turn a dispatcher away.
_LOCK_PATIENCE_S = 0.2


class RunFolder:
    def __init__(self, filestore_url: str) -> None:
        # Two emulators may each have a bucket of the same name.
        in_bucket = is_bucket(filestore_url)
        endpoint = os.environ.get("DISPATCHER_GCP_ENDPOINT") if in_bucket else None
        self._name = digest_of([filestore_url, endpoint])
        self.descriptor: int | None = None
        self._holds = contextlib.ExitStack()

    @functools.cached_property
    def path(self) -> Path:
        return _private_root() / self._name

    @property
    def workers(self) -> Path:
        return self.path / _WORKERS

    def try_lock(self) -> bool:
        """The lock dies with its last holder, and passes to a child that inherits `descriptor`."""
        give_up_at = time.monotonic() + _LOCK_PATIENCE_S
        while time.monotonic() < give_up_at:
            _private_root()
            self.path.mkdir(exist_ok=True)
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as holds:
                holds.callback(os.close, hold(self.path))
                descriptor = os.open(self.path / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
                holds.callback(os.close, descriptor)
                # The last holder may have removed the file that was opened here.
                if _flock(descriptor, fcntl.LOCK_EX) and is_at(descriptor, self.path / _LOCK):
                    self.descriptor, self._holds = descriptor, holds.pop_all()
                    return True
            time.sleep(0.01)
        return False

    def inherit(self, descriptor: int) -> None:
        """Take over the lock from the parent process."""
        self.descriptor = descriptor
        self._holds.callback(os.close, descriptor)
        self._holds.callback(os.close, hold(self.path))

    def is_locked(self) -> bool:
        return _is_locked(self.path)

    def was_removed(self) -> bool:
        """Whether something has deleted the lock that this process holds."""
        return self.descriptor is not None and not is_at(self.descriptor, self.path / _LOCK)

    def let_go(self) -> None:
        """Close this process's hold on the lock, which a child may still have."""
        self._holds.close()
        self.descriptor = None

    def unlock(self) -> None:
        """The folder stays while it names workers, for `run` or `stop` to find."""
        is_ours = self.descriptor is not None and not self.was_removed()
        if is_ours and not any(self.workers.glob("*.json")):
            for child in set(self.path.iterdir()) - {self.path / _LOCK}:
                with contextlib.suppress(OSError):
                    remove(str(child))
            (self.path / _LOCK).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                self.path.rmdir()
        self.let_go()


def remove_abandoned_run_folders(has_workers: Callable[[Path], bool]) -> None:
    """Remove the folders of runs whose dispatcher and workers have all ended."""
    with contextlib.suppress(OSError, DispatcherError):
        remove_unheld(
            _private_root().iterdir(), lambda path: _is_locked(path) or has_workers(path / _WORKERS)
        )


def _is_locked(folder: Path) -> bool:
    try:
        with (folder / _LOCK).open() as file:
            return not _flock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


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
