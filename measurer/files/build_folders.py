"""The folder of a build, which has the same path on every machine.

It lies right in `/tmp`, whose sticky bit keeps others from replacing it: a folder in between would
belong to one user, or bear one's name.
"""

import contextlib
import os
import pwd
import re
from pathlib import Path

from measurer.errors import FilesDeleted, Unfit
from measurer.shared.scratch import hold, remove_unheld
from measurer.shared.tasks import digest_of

VARIABLE = "MEASURE_WORKER_BUILD_DIR"
NAME = re.compile(r"measure-build-[0-9a-f]{16}")
PRODUCT, WORK = "/build", "/work"

# Not TMPDIR, which differs from worker to worker.
_DEFAULT = "/tmp"


def build_dir() -> str:
    return os.path.realpath(os.environ.get(VARIABLE) or _DEFAULT)


def build_path(key: object = None, beside: str | None = None) -> str:
    """Without a key, the path is new. All are equally long, since a length can move a timing."""
    name = f"measure-build-{digest_of(key or os.urandom(16).hex())}"
    return os.path.join(os.path.dirname(beside) if beside else build_dir(), name)


class HeldFolder:
    """A private folder with a lock on it, which keeps systemd's cleaner away.

    Several workers may hold one. The last to let go removes it.
    """

    def __init__(self, path: str, user: pwd.struct_passwd | None) -> None:
        self.path = path
        self._held = held = _make_and_hold(path)
        if user:
            os.fchown(held, -1, user.pw_gid)
            os.fchmod(held, 0o710)
        # Other cleaners go by age, so they take this file before any other.
        self._oldest = f"{path}/oldest"
        os.close(os.open(self._oldest, os.O_WRONLY | os.O_CREAT, 0o600))
        os.utime(self._oldest, (0, 0))

    def check(self) -> None:
        if not os.access(self._oldest, os.F_OK):
            raise FilesDeleted(Path(self.path))

    def let_go(self) -> None:
        os.close(self._held)
        remove_unheld([Path(self.path)])


def remove_unused_builds() -> None:
    """Remove the folders that killed workers have left."""
    with contextlib.suppress(OSError):
        remove_unheld(path for path in Path(build_dir()).iterdir() if NAME.fullmatch(path.name))


def _make_and_hold(path: str) -> int:
    while True:
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.mkdir(path, 0o700)
            if os.path.islink(path):
                raise PermissionError(0, "it is a link")
            held = hold(Path(path))
        except FileNotFoundError:
            continue  # its last holder has just removed it
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            problem = error.strerror
        else:
            status = os.lstat(path)
            if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
                return held
            os.close(held)
            problem = "another user has it, or may write to it"
        raise Unfit(
            f"cannot use {path} for a build: {problem}; remove it, or make its folder writable"
        )
