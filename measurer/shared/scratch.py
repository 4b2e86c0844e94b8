"""Temporary folders, which their owner holds with a shared `flock`.

systemd's cleaner skips a folder that is held. The kernel drops the hold when its owner dies, so a
folder of ours that nobody holds can be removed.
"""

import contextlib
import fcntl
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from measurer.shared.removal import remove


def hold(folder: Path) -> int:
    """Hold a folder until the returned descriptor is closed."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    with contextlib.suppress(OSError):  # some network file systems have no locks
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    if not is_at(descriptor, folder):
        os.close(descriptor)
        raise FileNotFoundError(f"{folder} was removed")
    return descriptor


def is_at(descriptor: int, path: Path) -> bool:
    """Whether the path still leads to the file that was opened."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def scratch_folder(purpose: str, parent: Path | None = None) -> Iterator[Path]:
    """Make a private folder in `parent` or `$TMPDIR`, hold it, and remove it at the end."""
    descriptor = None
    while descriptor is None:
        folder = Path(tempfile.mkdtemp(_suffix(), f"measure-{purpose}-", parent))
        with contextlib.suppress(FileNotFoundError):  # another command found it not yet held
            descriptor = hold(folder)
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            remove(str(folder))
        os.close(descriptor)


def remove_abandoned_scratch() -> None:
    """Remove the scratch folders that this user's killed commands and workers left in `$TMPDIR`."""
    with contextlib.suppress(OSError):
        remove_unheld(Path(tempfile.gettempdir()).glob(f"measure-*{_suffix()}"))


def remove_unheld(
    folders: Iterable[Path], is_needed: Callable[[Path], bool] = lambda _: False
) -> None:
    for folder in folders:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            if os.fstat(descriptor).st_uid == os.geteuid():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if is_at(descriptor, folder) and not is_needed(folder):
                    remove(str(folder))


def _suffix() -> str:
    """It names this machine, because machines that share a folder do not see each other's holds."""
    return f".{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"
