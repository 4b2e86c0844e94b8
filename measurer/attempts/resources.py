"""What a worker's slots share: its folder, inputs, builds and keepers, and who trials run as."""

import contextlib
import os
import pwd
import shlex
import stat
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from measurer.errors import Unfit
from measurer.files.builds import Builds
from measurer.files.inputs import Inputs
from measurer.files.storage import Storage
from measurer.files.watching import Watcher
from measurer.processes.keepers import Keepers
from measurer.shared.archives import Archive, walk
from measurer.shared.filestore import Filestore
from measurer.shared.removal import remove
from measurer.shared.variables import SOCKET_VARIABLE

if TYPE_CHECKING:
    from measurer.attempts.guard import Guard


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
        self.watcher = Watcher()
        self.inputs = Inputs(self._fetch, str(self.folder))
        self.builds = Builds(self._fetch, self.inputs, self.watcher, self.user)
        self.listen_again: Callable[[], None] | None = None
        # Those that were not inherited. They stay out of the worker's own environment.
        self.secrets: dict[str, str] = {}
        self._guard: Guard | None = None
        self._lock = threading.Lock()
        self._is_closed = False
        self.mend()

    def mend(self) -> None:
        """Make the worker's folder what it should be, whatever has cleaned it."""
        with self._lock:
            if self._is_closed:
                raise OSError("the worker is leaving")
            mode = 0o711 if self.user else 0o700
            for folder in (*reversed(self.folder.parents), self.folder):
                if not folder.exists():
                    folder.mkdir(mode, exist_ok=True)
            # Its name is known by now, so another user could have made it.
            if self.folder.lstat().st_uid != os.geteuid():
                raise Unfit(f"{self.folder} now belongs to another user; run the experiment again")
            self.folder.chmod(mode)
            # A trial can call `measure-worker` even where that is not on PATH, as under pipx.
            if not (shim := self.programs / "measure-worker").exists():
                self.programs.mkdir(exist_ok=True)
                python = shlex.quote(sys.executable)
                shim.write_text(f'#!/bin/sh\nexec {python} -P -m measurer "$@"\n')
                for path in (self.programs, shim):
                    path.chmod(0o755)
            if self.listen_again and not self.socket.exists():
                self.listen_again()

    def _fetch(self, path: str) -> Archive:
        self.mend()
        return self.storage.open_archive(path, self.folder)

    def environment(self, secret: str | None) -> dict[str, str]:
        """What every trial inherits."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if not (secret and (value == secret or f":{secret}@" in value))
        }
        variables |= self.secrets
        variables["PATH"] = f"{self.programs}:{variables.get('PATH', os.defpath)}"
        variables[SOCKET_VARIABLE] = str(self.socket)
        if user := self.user:
            variables.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
        return variables

    def guard_of(self, secrets: tuple[str, ...]) -> "Guard":
        if self._guard is None:
            from measurer.attempts.guard import Guard

            known = os.environ | self.secrets
            self._guard = Guard({name: known.get(name, "") for name in secrets})
        return self._guard

    def give_to_trials(self, path: Path) -> None:
        """Make a file, or a folder and all in it, the trial user's."""
        if user := self.user:
            for found in walk("", path, verbatim=True) if path.is_dir() else ():
                os.lchown(found.path, user.pw_uid, user.pw_gid)
            os.lchown(path, user.pw_uid, user.pw_gid)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.keepers.close()
        self.builds.close()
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
