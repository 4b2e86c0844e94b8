"""What all of a worker's slots share: its folder, its keepers, and who trials run as."""

import contextlib
import os
import pwd
import shlex
import stat
import sys
import tempfile
import threading
from pathlib import Path

from measurer.attempts.folders import Original
from measurer.attempts.storage import Storage
from measurer.attempts.variables import SOCKET_VARIABLE
from measurer.errors import Unfit
from measurer.processes.keepers import Keepers
from measurer.shared.filestore import Filestore
from measurer.shared.removal import remove


class Resources:
    def __init__(self, store: Filestore, parent: Path | None, trial_user: str | None) -> None:
        self.storage = Storage(store)
        self.user = _look_up(trial_user) if trial_user else None
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        parent = Path(parent or tempfile.gettempdir()).resolve()
        if self.user:
            _check_reachable(parent, self.user)
        self.folder = Path(tempfile.mkdtemp(prefix="measure-worker-", dir=parent))
        self.socket = self.folder / "trials.sock"
        self.programs = self.folder / "bin"
        self.keepers = Keepers(self.folder, self.user)
        self._originals: dict[tuple[str, ...], Original] = {}
        self._lock = threading.Lock()
        # A trial can call `measure-worker` even where that is not on PATH, as under pipx.
        self.programs.mkdir()
        shim = self.programs / "measure-worker"
        shim.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m measurer "$@"\n')
        for path in (self.programs, shim):
            path.chmod(0o755)
        if self.user:
            self.folder.chmod(0o711)

    def original(self, archives: tuple[str, ...]) -> Original:
        """These archives, each over the one before. They are fetched when first copied."""
        with self._lock:
            if archives not in self._originals:
                self._originals[archives] = Original(
                    archives,
                    self.folder / f"original-{len(self._originals)}",
                    self.storage,
                    # Mode bits do not keep root from writing.
                    may_link=self.user is not None or os.geteuid() != 0,
                )
            return self._originals[archives]

    def environment(self, secret: str | None) -> dict[str, str]:
        """What every trial inherits."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if not (secret and (value == secret or f":{secret}@" in value))
        }
        variables["PATH"] = f"{self.programs}:{variables.get('PATH', os.defpath)}"
        variables[SOCKET_VARIABLE] = str(self.socket)
        if user := self.user:
            variables.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
        return variables

    def give_to_trials(self, path: Path) -> None:
        """Make a file, or a folder and all in it, the trial user's."""
        if user := self.user:
            os.lchown(path, user.pw_uid, user.pw_gid)
            if not path.is_symlink() and path.is_dir():
                for child in path.iterdir():
                    self.give_to_trials(child)

    def close(self) -> None:
        self.keepers.close()
        with contextlib.suppress(OSError):
            remove(str(self.folder))


def _look_up(name: str) -> pwd.struct_passwd | None:
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        raise Unfit(f"there is no user {name!r} to run trials as; create it first") from None
    if user.pw_uid == os.geteuid():
        return None
    if os.geteuid() != 0:
        raise Unfit(f"only root can run trials as {name!r}; leave out --trial-user")
    return user


def _check_reachable(folder: Path, user: pwd.struct_passwd) -> None:
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    for step in (folder, *folder.parents):
        status = step.stat()
        if status.st_uid == user.pw_uid:
            right = stat.S_IXUSR
        else:
            right = stat.S_IXGRP if status.st_gid in groups else stat.S_IXOTH
        if not status.st_mode & right:
            raise Unfit(f"{user.pw_name} may not enter {step}; choose another --work-dir")
