"""What a worker's slots share: its folder, inputs, builds and keepers, and who trials run as."""

import contextlib
import os
import pwd
import shlex
import stat
import sys
import tempfile
import time
from collections import ChainMap
from pathlib import Path
from typing import TYPE_CHECKING

from measurer.errors import FilesDeleted, Unfit
from measurer.files.builds import Builds
from measurer.files.inputs import Inputs
from measurer.files.own_builds import OwnBuilds
from measurer.files.storage import Storage
from measurer.files.watching import FileEvents
from measurer.linking.layouts import Layouts
from measurer.processes.keepers import Keepers
from measurer.shared.scratch import scratch_folder
from measurer.shared.secrets.placeholders import listed_among
from measurer.shared.stored.archives import Archive, walk
from measurer.shared.stored.filestore import Filestore
from measurer.shared.variables import SOCKET_VARIABLE

if TYPE_CHECKING:
    from measurer.attempts.guard import Guard


class Resources:
    def __init__(self, store: Filestore, parent: Path | None, trial_user: str | None) -> None:
        # Those that were not inherited. They stay out of the worker's own environment.
        self.secrets: dict[str, str] = {}
        self._known = ChainMap(self.secrets, os.environ)
        self.storage = Storage(store, self._known)
        self.user = _look_up(trial_user) if trial_user else None
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        parent = Path(parent or tempfile.gettempdir()).resolve()
        if self.user:
            _check_reachable(parent, self.user)
        self._cleanup = contextlib.ExitStack()
        self.folder = self._cleanup.enter_context(scratch_folder("worker", parent))
        self._marker = self.folder / "in-use"
        self.socket = self.folder / "trials.sock"
        self.programs = self.folder / "bin"
        self.keepers = Keepers(self.folder, self.user)
        self.file_events = FileEvents()
        self.inputs = Inputs(self._fetch, str(self.folder))
        self.builds = Builds(self._fetch, self.inputs, self.file_events, self.user)
        self.layouts = Layouts(self.folder)
        self.own_builds = OwnBuilds(self.storage)
        self.working_profilers: dict[str, bool] = {}  # of those that were tried
        self._guard: Guard | None = None
        self._fill_folder()

    def _fill_folder(self) -> None:
        self.folder.chmod(0o711 if self.user else 0o700)
        # A trial can call `measure-worker` even where that is not on PATH, as under pipx.
        self.programs.mkdir()
        shim = self.programs / "measure-worker"
        shim.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m measurer "$@"\n')
        for path in (self.programs, shim):
            path.chmod(0o755)
        # Inputs keep their dates. A cleaner that takes one for its age takes this older file too.
        self._marker.touch()
        os.utime(self._marker, (time.time(), 0))

    def check_folder(self) -> None:
        """Raise if files were deleted, since no later result could be trusted."""
        if not os.access(self._marker, os.F_OK):
            raise FilesDeleted(self.folder)

    def _fetch(self, path: str) -> Archive:
        return self.storage.open_archive(path, self.folder)

    def environment(self, secret: str | None) -> dict[str, str]:
        """What every trial inherits."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if not (secret and (value == secret or f":{secret}@" in value))
        }
        variables = listed_among(variables | self.secrets)
        # With one of these, each `bash -c` would read ~/.bashrc, within the trial's time.
        for name in ("SSH_CLIENT", "SSH2_CLIENT"):
            variables.pop(name, None)
        variables["PATH"] = f"{self.programs}:{variables.get('PATH', os.defpath)}"
        variables[SOCKET_VARIABLE] = str(self.socket)
        if user := self.user:
            variables.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
        return variables

    def guard_of(self, secrets: tuple[str, ...]) -> "Guard":
        if self._guard is None:
            from measurer.attempts.guard import Guard

            self._guard = Guard({name: self._known.get(name, "") for name in secrets})
        return self._guard

    def give_to_trials(self, path: Path) -> None:
        """Make a file, or a folder and all in it, the trial user's."""
        if user := self.user:
            for found in walk("", path, verbatim=True) if path.is_dir() else ():
                os.lchown(found.path, user.pw_uid, user.pw_gid)
            os.lchown(path, user.pw_uid, user.pw_gid)

    def close(self) -> None:
        self.keepers.close()
        self.builds.close()
        self._cleanup.close()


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
