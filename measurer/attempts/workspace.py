"""A slot's port, and its folders, made fresh for each attempt."""

import contextlib
import os
import time
from pathlib import Path
from typing import IO, NamedTuple

from measurer.attempts.attempt import quick_token
from measurer.attempts.resources import Resources
from measurer.files.build_copies import BuildCopy, OwnFiles
from measurer.files.build_folders import PRODUCT, WORK
from measurer.files.builds import BuildInUse
from measurer.files.copies import Copy
from measurer.files.marks import MISSING, Mark, mark_of, overwrite
from measurer.files.plans import BuildPlan
from measurer.files.trees import FileTree
from measurer.files.turns import Rest, Turn
from measurer.processes.ports import Port
from measurer.shared.removal import remove
from measurer.shared.tasks import BuildTask, Task

# To look at so few inputs is as cheap as to ask which of them changed.
_WATCHED_FROM = 16
# A program that cleans the disk may reach a trial's files a moment before it reaches our own.
_CLEANER_LAG_S = 0.3


class Places(NamedTuple):
    """An attempt's paths. They are strings because `pathlib` would show in a short trial's cost."""

    root: str
    work: str
    tmp: str
    params: str
    build: str


class Workspace:
    """A new folder costs as much as a short trial, so the last one is renamed and reused."""

    def __init__(self, resources: Resources, kept: str | None = None) -> None:
        """With `kept` it serves one attempt, in that folder, which is never removed."""
        self.port = Port()
        self.turn = Turn()
        self.laying_out_s = 0.0  # how long, in all, first copies of the inputs have taken
        self._kept = kept
        self._resources = resources
        self._slot = f"{resources.folder}/slot-{os.urandom(4).hex()}"
        self._places: Places | None = None
        self._inputs: str | None = None
        self._copies: dict[str, Copy] = {}
        self._extras: list[str] = []
        self._open_extras: dict[str, tuple[IO[bytes], Path]] = {}
        self._params: tuple[bytes, Mark] = (b"", MISSING)
        self._build_paths: dict[tuple[str, ...], str] = {}  # as they were last time
        self._build: BuildInUse | None = None
        self._held = contextlib.ExitStack()  # for one attempt

    @property
    def work(self) -> str:
        assert self._places
        return self._places.work

    def places_of(self, task: Task) -> Places:
        """A forecast, which touches no file."""
        # Never the same path twice, also within a block: some tools key a cache by it.
        root = self._kept or f"{self._slot}/{quick_token()}"
        build = self._build_paths.get(task.builds) or f"{self._slot}/build"
        return Places(root, f"{root}/work", f"{root}/tmp", f"{root}/params.json", build)

    def prepare(
        self,
        task: Task,
        inputs: str | None,
        places: Places,
        params: bytes,
        rest: Rest,
        files: OwnFiles,
    ) -> Places:
        """Return `places` itself if the forecast was right. Call `release` after the attempt."""
        self.turn.forget()
        self._renew_root(inputs, places, params)
        if isinstance(task, BuildTask):
            return places
        self._restore_inputs(places)
        if not task.builds:
            self._copy("build").restore(places.build)
            return places
        self._build = self._resources.builds.take(task.builds, self.turn, rest, self._held, files)
        product = self._build_paths[task.builds] = self._build.copy.path + PRODUCT
        self._places = places if places.build == product else places._replace(build=product)
        return self._places

    def lay_out_step(
        self, plan: BuildPlan, paths: list[str], rest: Rest
    ) -> tuple[BuildCopy, Places]:
        assert self._places
        self.release()
        copy = self._resources.builds.take_for_step(plan, paths, self.turn, rest, self._held)
        self._build = BuildInUse(copy)
        self._places = self._places._replace(work=copy.path + WORK, build=copy.path + PRODUCT)
        return copy, self._places

    def is_build_disturbed(self, *, closely: bool = True) -> bool:
        """To look closely takes time on the trial's core, so it is not done while a trial runs."""
        return bool(self._build and self._build.is_disturbed(closely))

    def would_cache_python_in_build(self) -> bool:
        """Whether the build names its path, and holds Python sources that are not compiled."""
        plan = self._build and self._build.copy.plan
        return bool(plan and plan.paths and plan.has_uncompiled_python)

    def check_folders(self, *, has_failed: bool = False) -> None:
        """Raise `Unfit` if another program has cleaned them."""
        if has_failed and self._lacks_files():
            time.sleep(_CLEANER_LAG_S)
        self._resources.check_folder()
        if self._build:
            self._build.copy.check_folders()

    def release(self) -> None:
        self._build = None
        self._held.close()

    def tidy(self) -> None:
        """Free the disk of what the last attempt wrote."""
        try:
            self._remove_extras()
            if self._places:
                for name in self._copies.keys() & {"work", "tmp"}:
                    self._copies[name].restore(f"{self._places.root}/{name}")
        except OSError:
            self.discard()

    def discard(self) -> None:
        self.release()
        self._places = None
        self._params = (b"", MISSING)
        self._extras.clear()
        self._close_extras()
        while self._copies:
            self._copies.popitem()[1].close()
        with contextlib.suppress(OSError):
            remove(self._slot)

    def extra(self, name: str) -> Path:
        """A path beside the working folder that lasts as long as the attempt."""
        assert self._places
        self._extras.append(path := f"{self._places.root}/{name}")
        return Path(path)

    def extra_for_secrets(self, name: str) -> tuple[IO[bytes], Path]:
        """An empty file that a trial can open by its path. If it can be, it is on no disk."""
        if name not in self._open_extras:
            if user := self._resources.user:  # who could not open this process's descriptors
                remove(str(path := self.extra(name)))
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
                os.fchown(descriptor, user.pw_uid, user.pw_gid)
            else:
                descriptor = os.memfd_create(name)
                path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
            self._open_extras[name] = os.fdopen(descriptor, "r+b", buffering=0), path
        file, path = self._open_extras[name]
        file.truncate(file.seek(0))
        return file, path

    def _close_extras(self) -> None:
        while self._open_extras:
            self._open_extras.popitem()[1][0].close()

    def extra_folder(self, name: str) -> Path:
        folder = self.extra(name)
        remove(str(folder))
        os.makedirs(folder)
        self._resources.give_to_trials(folder)
        return folder

    def _renew_root(self, inputs: str | None, places: Places, params: bytes) -> None:
        if self._places and inputs == self._inputs:
            try:
                self._remove_extras()
                os.rename(self._places.root, places.root)
                self._furnish(places, params)
                return
            except OSError:
                pass  # what the last attempt did to the folders is not this one's fault
        self.discard()
        os.makedirs(self._slot, exist_ok=True)
        os.mkdir(places.root)
        os.chmod(self._slot, 0o711)
        os.chmod(places.root, 0o755)
        self._inputs = inputs
        self._furnish(places, params)

    def _furnish(self, places: Places, params: bytes) -> None:
        self._places = places
        self._copy("tmp").restore(places.tmp)
        if params != self._params[0] or mark_of(places.params) != self._params[1]:
            self._params = (params, overwrite(places.params, params))

    def _restore_inputs(self, places: Places) -> None:
        if copy := self._copies.get("work"):
            copy.restore(places.work)
        else:
            began = time.monotonic()
            self._copy("work").restore(places.work)
            self.laying_out_s += time.monotonic() - began

    def _copy(self, name: str) -> Copy:
        if name not in self._copies:
            resources, inputs = self._resources, self._resources.inputs
            tree = inputs.tree(self._inputs) if name == "work" else FileTree()
            events = resources.file_events if len(tree.entries) >= _WATCHED_FROM else None
            # Only a trial that does not own a file is unable to make it writable.
            links = inputs if resources.user else None
            self._copies[name] = Copy(tree, events, resources.user, links=links)
        return self._copies[name]

    def _lacks_files(self) -> bool:
        if self._build and self._build.copy.lacks_files():
            return True
        is_trial = self._places and self._places.work == f"{self._places.root}/work"
        return bool(is_trial) and self._copy("work").lacks_files(self.work)

    def _remove_extras(self) -> None:
        self._close_extras()
        while self._extras:
            remove(self._extras.pop())
