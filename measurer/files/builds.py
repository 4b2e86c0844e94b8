"""The builds on a worker's disk: laid out when first needed, and dropped when room is short.

Attempts share one copy of a build until one of them writes to it. From then on each has a copy to
itself, which is put right before it starts.

An attempt with files of its own, for a layout, also has a copy to itself. That copy lies at another
path, so that the attempt waits for no other, while the shared copy serves the path that the build's
files name. If an attempt reaches one of the replaced files by that path, or writes to either copy,
it runs again, and from then on the copies take turns at that path.
"""

import contextlib
import os
import pwd
import random
import resource
import shutil
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from measurer.files.build_archives import StoredStep
from measurer.files.build_copies import BuildCopy, OwnFiles, SharedCopy
from measurer.files.build_folders import HeldFolder, build_path, remove_unused_builds
from measurer.files.inputs import Inputs
from measurer.files.plans import BuildPlan
from measurer.files.turns import Rest, Turn
from measurer.files.watching import FileEvents
from measurer.shared.stored.archives import Archive, BadArchive

_SHARE_OF_DISK = 0.25
_OPEN_FILES_PER_COPY = 12  # a copy keeps about three open, and trials need most of the rest


class DamagedBuild(OSError):
    """Only making the build again will help."""

    def __init__(self, archive: str, problem: str) -> None:
        super().__init__(problem)
        self.archive = archive


class BuildInUse(NamedTuple):
    copy: BuildCopy
    # Whether this attempt may have seen what another wrote, or the other way round. Its
    # argument says whether to look closely.
    is_disturbed: Callable[[bool], bool] = lambda closely: False


class _Build:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.plan: BuildPlan | None = None
        self.shared: SharedCopy | None = None
        self.copies: list[BuildCopy] = []  # that one too
        self.idle: list[BuildCopy] = []
        self.disk_bytes = 0
        self.users = 0
        self.needs_files_in_place = False
        self.is_used_by_path = False  # even if we saw no file that names it


class Builds:
    def __init__(
        self,
        fetch: Callable[[str], Archive],
        inputs: Inputs,
        events: FileEvents,
        user: pwd.struct_passwd | None,
        most_bytes: int | None = None,
    ) -> None:
        self.are_shared = True  # trials that write to one build probably write to all
        self._fetch = fetch
        self._inputs = inputs
        self._events = events
        self._user = user
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        self._builds: dict[tuple[str, ...], _Build] = defaultdict(_Build)
        self._steps = weakref.WeakValueDictionary[str, StoredStep]()
        self._fetching: dict[str, threading.Lock] = defaultdict(threading.Lock)
        remove_unused_builds()

    def take(
        self,
        archives: tuple[str, ...],
        turn: Turn,
        rest: Rest,
        held: contextlib.ExitStack,
        files: OwnFiles | None = None,
    ) -> BuildInUse:
        """These steps, each over the one before, as they were stored, until `held` is closed."""
        build, plan, files = self._hold(archives, held), self.plan_of(archives), files or {}
        if self.are_shared and not (files and (build.needs_files_in_place or not plan.usual_paths)):
            with contextlib.ExitStack() as sharing:
                if use := self._share(build, plan, turn, rest, sharing):
                    held.push(sharing.pop_all())
                    return self._take_beside(build, plan, files, held) if files else use
            self.are_shared = False
        return BuildInUse(self._take_own(build, plan, files, turn, rest, held))

    def plan_of(self, archives: tuple[str, ...]) -> BuildPlan:
        with contextlib.ExitStack() as held, (build := self._hold(archives, held)).lock:
            build.plan = build.plan or BuildPlan(self.steps(archives), self._inputs)
            return build.plan

    def take_for_step(
        self, plan: BuildPlan, paths: list[str], turn: Turn, rest: Rest, held: contextlib.ExitStack
    ) -> BuildCopy:
        """The files that another step has left serve again, as far as they are the same."""
        build = self._hold((os.path.dirname(paths[-1]),), held)
        copy = self._idle_copy(build, plan, paths, None, held)
        held.callback(copy.let_go_of_paths)
        held.callback(turn.move_out_and_give_up)
        copy.follow(plan, paths)
        turn.take(copy.targets, copy.folder.path, rest)
        copy.restore({})
        return copy

    def steps(self, archives: Sequence[str]) -> list[StoredStep]:
        steps = []
        for archive in archives:
            with self._lock:
                fetching = self._fetching[archive]
            try:
                with fetching:
                    step = self._steps.get(archive) or StoredStep(self._fetch(archive))
                    steps.append(self._steps.setdefault(archive, step))
            except BadArchive as error:
                raise DamagedBuild(archive, str(error)) from error
        return steps

    def close(self) -> None:
        with self._lock:
            while self._builds:
                self._drop(next(iter(self._builds)))
        remove_unused_builds()

    def _share(
        self, build: _Build, plan: BuildPlan, turn: Turn, rest: Rest, held: contextlib.ExitStack
    ) -> BuildInUse | None:
        with build.lock:
            if build.shared is None:
                folder = build_path(plan.identity, *plan.usual_paths[-1:])
                new = SharedCopy(folder, self._events, self._user)
                self._add(build, new, plan, plan.usual_paths)
                build.shared = new
        copy = build.shared
        held.callback(turn.give_up)
        turn.take(copy.targets, copy.folder.path, rest)
        if (has_had_company := copy.join(held)) is None:
            return None

        def is_disturbed(closely: bool) -> bool:
            if has_changed := copy.has_changed(closely=closely and has_had_company()):
                self.are_shared = False
            return has_changed and has_had_company()

        return BuildInUse(copy, is_disturbed)

    def _take_beside(
        self, build: _Build, plan: BuildPlan, files: OwnFiles, held: contextlib.ExitStack
    ) -> BuildInUse:
        """The attempt has joined the shared copy."""
        shared, own = build.shared, self._idle_copy(build, plan, [], self._events, held)
        own.restore(files)

        def is_disturbed(closely: bool) -> bool:
            assert shared
            has_changed = shared.has_changed(closely=closely) or not own.is_as_restored()
            build.is_used_by_path |= shared.has_been_used_for(files)
            if is_mixed := has_changed or build.is_used_by_path:
                build.needs_files_in_place = True
            return is_mixed

        return BuildInUse(own, is_disturbed)

    def _take_own(
        self,
        build: _Build,
        plan: BuildPlan,
        files: OwnFiles,
        turn: Turn,
        rest: Rest,
        held: contextlib.ExitStack,
    ) -> BuildCopy:
        chosen: list[BuildCopy] = []
        paths = plan.usual_paths if build.is_used_by_path else plan.paths

        def choose() -> str:
            chosen.append(self._idle_copy(build, plan, paths, self._events, held))
            chosen[0].use_at(paths)
            return chosen[0].folder.path

        held.callback(turn.give_up)
        for path in paths:
            held.callback(HeldFolder(path, self._user).let_go)
        turn.take(plan.targets(paths), choose, rest)
        chosen[0].restore(files)
        return chosen[0]

    def _idle_copy(
        self,
        build: _Build,
        plan: BuildPlan,
        paths: list[str],
        events: FileEvents | None,
        held: contextlib.ExitStack,
    ) -> BuildCopy:
        with build.lock:
            if build.idle:
                copy = build.idle.pop()
            else:
                copy = BuildCopy(build_path(None, *paths[-1:]), events, self._user)
                self._add(build, copy, plan, paths)
        held.callback(build.idle.append, copy)
        return copy

    def _add(self, build: _Build, copy: BuildCopy, plan: BuildPlan, paths: Sequence[str]) -> None:
        if not build.copies:
            build.disk_bytes += sum(step.archive.size for step in plan.steps)
        build.disk_bytes += sum(tree.disk_bytes for tree in plan.trees.values())
        build.copies.append(copy)
        copy.follow(plan, paths)
        self._make_room(copy.folder.path)

    def _hold(self, key: tuple[str, ...], held: contextlib.ExitStack) -> _Build:
        with self._lock:
            build = self._builds[key]
            build.users += 1
        held.callback(self._give_back, build)
        return build

    def _give_back(self, build: _Build) -> None:
        with self._lock:
            build.users -= 1

    def _make_room(self, folder: str) -> None:
        with self._lock:
            builds = self._builds.values()
            taken = sum(build.disk_bytes for build in builds)
            most = self._most_bytes or (shutil.disk_usage(folder).free + taken) * _SHARE_OF_DISK
            most_copies = resource.getrlimit(resource.RLIMIT_NOFILE)[0] / _OPEN_FILES_PER_COPY
            while taken > most or sum(len(build.copies) for build in builds) > most_copies:
                if not (idle := [key for key, build in self._builds.items() if not build.users]):
                    return
                # Variants alternate, so the one that has waited longest is the next to be needed.
                taken -= self._drop(random.choice(idle))

    def _drop(self, archives: tuple[str, ...]) -> int:
        build = self._builds.pop(archives)
        for copy in build.copies:
            copy.close()
        return build.disk_bytes
