"""The builds on a worker's disk: laid out when first needed, and dropped when room is short."""

import errno
import os
import pwd
import random
import resource
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence

from measurer.files.build_archives import Pairs, Step
from measurer.files.build_folders import (
    PRODUCT,
    WORK,
    BuildFolder,
    build_dir,
    path_for,
    remove_unused,
)
from measurer.files.copies import Copy
from measurer.files.inputs import Inputs
from measurer.files.layouts import Layout
from measurer.files.own_work import OwnWork
from measurer.files.sentinels import has_sentinel, leave_sentinel
from measurer.files.visits import Visit, first_change
from measurer.files.watching import Watcher
from measurer.shared.archives import Archive, BadArchive

_SHARE_OF_DISK = 0.25
_SHARE_OF_OPEN_FILES = 0.125  # a build keeps two open
# What a running trial causes when it writes where a build is being put right.
_RACES = (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST)
_MOST_TRIES = 20


class DamagedBuild(OSError):
    """Only making the build again will help."""

    def __init__(self, archive: str, problem: str) -> None:
        super().__init__(problem)
        self.archive = archive


class Build:
    """One step at the path where it was made, or several steps joined at a path of their own."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.step: Step | None = None
        self.below: list[Build] = []  # the steps that it lies over, which it may point at
        self.folder: BuildFolder | None = None
        self.copies: dict[str, Copy] = {}
        self.is_ready = False
        self.disk_bytes = 0
        self.holders = 0  # attempts, and builds that lie over it
        self.attempts = 0  # that have it as `$BUILD` now
        self.sharings = 0  # how often an attempt has joined another
        self.is_written_to = False
        self.cleanings = 0  # how often something else has taken files from it
        self.has_own_work = False  # copies of the working folders of the steps below
        self.visits: set[Visit] = set()

    @property
    def product(self) -> str:
        assert self.folder
        return self.folder.path + PRODUCT

    @property
    def with_shared_work(self) -> list["Build"]:
        """The steps whose working folders its product leads to."""
        return [] if self.has_own_work else [b for b in (*self.below, self) if WORK in b.copies]

    def restore(self, *, as_base: bool = False, as_stranger: bool = False) -> None:
        """A base's product is left to the attempts that have it as `$BUILD`, if there are any.

        A stranger, which has copies of its own, leaves all to the visitors likewise.
        """
        if not (folder := self.folder):
            return
        with self.lock, folder.restoring() as vouched_ns:
            if was_cleaned := not has_sentinel(folder.path):
                leave_sentinel(folder.path)
            for top, copy in self.copies.items():
                is_in_use = top == PRODUCT and as_base and self.attempts
                if (is_in_use or (as_stranger and self.visits)) and not was_cleaned:
                    continue
                wrong = _restore(copy, folder, top, vouched_ns)
                if was_cleaned:
                    self.cleanings += bool(wrong)
                elif changed := first_change(folder.path + top, wrong, copy.visited):
                    self.is_written_to |= top == PRODUCT
                    for visit in list(self.visits) if top == WORK or as_base else ():
                        visit.changed = visit.changed or changed

    def hold_if_laid_out(self) -> bool:
        if self.folder:
            self.folder.hold()
        return self.has_sentinel()

    def has_sentinel(self) -> bool:
        return not self.folder or has_sentinel(self.folder.path)

    def lacks_files(self) -> bool:
        folder = self.folder
        return bool(folder and any(c.lacks_files(folder.path + t) for t, c in self.copies.items()))

    def close(self) -> None:
        for copy in self.copies.values():
            copy.close()
        if self.folder:
            self.folder.let_go()
        if self.step:
            self.step.archive.close()


class Builds:
    def __init__(
        self,
        fetch: Callable[[str], Archive],
        inputs: Inputs,
        watcher: Watcher,
        user: pwd.struct_passwd | None,
        most_bytes: int | None = None,
    ) -> None:
        self._fetch = fetch
        self._inputs = inputs
        self._watcher = watcher
        self._user = user
        self._most_bytes = most_bytes
        self._token = os.urandom(8).hex()
        self._lock = threading.RLock()
        self._builds: dict[object, Build] = {}
        self._is_swept = False
        self._trials_write = False  # to one build, and so probably to all
        self._trials_write_to_work = False
        self.suspects: set[str] = set()  # steps under which an earlier one's folders changed
        # A guest has a `$BUILD` of its own, and changes no file that another worker has laid out.
        self.is_guest = False

    def take(self, archives: tuple[str, ...], visit: Visit) -> Build:
        """These archives, each over the one before, as they were stored. Give it back after."""
        build = self._hold_step(archives[-1])
        header = build.step and build.step.header
        spare = int(self.is_guest)
        if spare or not header or header.over != archives[:-1]:
            build = self._instead(build, archives, spare)
        while True:
            with self._lock:
                if not self._is_taken(build, spare):
                    build.sharings += bool(build.attempts)
                    build.attempts += 1
                    for step in build.with_shared_work:
                        visit.join(step.visits)
                    break
            build = self._instead(build, archives, spare := spare + 1)
        try:
            for base in build.below:
                if not (self.is_guest and base.hold_if_laid_out()):
                    base.restore(as_base=True, as_stranger=build.has_own_work)
            build.restore()
        except BaseException:
            self.give_back(build, visit)
            raise
        visit.changed = None
        return build

    def _is_taken(self, build: Build, spare: int) -> bool:
        """Trials that write to a build would see each other's files."""
        if build.attempts and (self._trials_write or build.is_written_to or spare):
            return True
        return self._trials_write_to_work and any(step.visits for step in build.with_shared_work)

    def was_written_to(self, build: Build) -> bool:
        """Also puts it right."""
        build.restore()
        self._trials_write |= build.is_written_to
        return build.is_written_to

    def changed_during(self, visit: Visit, steps: Sequence[Build]) -> str | None:
        """A path in their folders, which this also puts right."""
        for step in steps:
            step.restore(as_base=True)
        self._trials_write_to_work |= bool(visit.changed)
        return visit.changed

    def give_back(self, build: Build, visit: Visit) -> None:
        with self._lock:
            build.attempts -= 1
            build.holders -= 1
            visit.leave()

    def take_steps(self, archives: Sequence[str], visit: Visit, *, visits: bool) -> list[Build]:
        """Each at its own path, for a later step to lie over."""
        held: list[Build] = []
        try:
            held.extend(map(self._hold_step, archives))
            with self._lock:
                for build in held if visits else ():
                    visit.join(build.visits)
            for build in held:
                build.restore(as_base=True, as_stranger=not visits)
        except BaseException:
            self.give_back_steps(held, visit)
            raise
        visit.changed = None
        return held

    def give_back_steps(self, held: Sequence[Build], visit: Visit) -> None:
        with self._lock:
            for build in held:
                build.holders -= 1
            visit.leave()

    def new_folder(self, earlier: Sequence[Step]) -> BuildFolder:
        """Beside those of the earlier steps, since only equally long paths can replace theirs."""
        self._make_room()
        made_at = [step.header.folder for step in earlier if step.header]
        parent = os.path.dirname(made_at[-1]) if made_at else None
        return self._folder_at(path_for(os.urandom(16).hex(), parent))

    def close(self) -> None:
        with self._lock:
            while self._builds:
                self._empty(self._builds.popitem()[1])
        remove_unused()

    def _instead(self, build: Build, archives: tuple[str, ...], spare: int) -> Build:
        key = (archives, spare, bool(spare) and self._trials_write_to_work)
        try:
            return self._hold(key, lambda new: self._join(new, *key))
        finally:
            with self._lock:
                build.holders -= 1

    def _hold_step(self, archive: str) -> Build:
        return self._hold(archive, lambda new: self._load(new, archive))

    def _hold(self, key: object, fill: Callable[[Build], None]) -> Build:
        with self._lock:
            if (build := self._builds.get(key)) is None:
                build = self._builds[key] = Build()
            build.holders += 1
        if build.is_ready:
            return build
        with build.lock:
            try:
                if not build.is_ready:
                    fill(build)
                    build.disk_bytes = sum(copy.layout.disk_bytes for copy in build.copies.values())
                    build.disk_bytes += build.step.archive.size if build.step else 0
                    self._make_room()
                    build.is_ready = True
            except BaseException:
                with self._lock:
                    build.holders -= 1
                    self._empty(build)
                raise
        return build

    def _load(self, build: Build, path: str) -> None:
        archive = None
        try:
            step = build.step = Step(archive := self._fetch(path))
        except BadArchive as error:
            if archive:
                archive.close()
            raise DamagedBuild(path, str(error)) from error
        if header := step.header:
            try:
                build.below.extend(map(self._hold_step, header.over))
            except DamagedBuild as error:
                raise DamagedBuild(path, str(error)) from error  # it is of no use without that one
            self._plan(build, header.folder)
            if header.keeps_work:
                build.copies[WORK] = self._copy_of(step.work(self._inputs, header.folder))

    def _join(self, build: Build, archives: tuple[str, ...], spare: int, with_work: bool) -> None:
        build.below.extend(map(self._hold_step, archives))
        steps = list(steps_of(build))
        made_at = [step.header and step.header.folder for step in steps]
        # Nothing says that archives of format 1 with equal names are equal.
        owner = self._token if spare or None in made_at else None
        parent = os.path.dirname(made_at[-1]) if made_at[-1] else None
        path = path_for([archives, made_at, owner, -spare if with_work else spare], parent)
        own = OwnWork(path, steps if with_work else ())
        self._plan(build, path, own.moves)
        build.has_own_work = with_work
        for top, layout in own.layouts(self._inputs).items():
            build.copies[top] = self._copy_of(layout)

    def _plan(self, build: Build, path: str, moves: Pairs = ()) -> None:
        build.folder = self._folder_at(path)
        build.copies[PRODUCT] = self._copy_of(product_at(path, list(steps_of(build)), moves))

    def _copy_of(self, layout: Layout) -> Copy:
        return Copy(layout, self._watcher, self._user, shared=True)

    def _folder_at(self, path: str) -> BuildFolder:
        return BuildFolder(path, self._user.pw_gid if self._user else None)

    def _make_room(self) -> None:
        with self._lock:
            if not self._is_swept:
                self._is_swept = True
                remove_unused()
            builds = self._builds
            held = sum(build.disk_bytes for build in builds.values())
            most = self._most_bytes or (_free_bytes() + held) * _SHARE_OF_DISK
            most_builds = resource.getrlimit(resource.RLIMIT_NOFILE)[0] * _SHARE_OF_OPEN_FILES
            while held > most or len(builds) > most_builds:
                if not (idle := [key for key, build in builds.items() if not build.holders]):
                    return
                # Variants take turns, so the one that has waited longest is the next to be needed.
                dropped = builds.pop(random.choice(idle))
                held -= dropped.disk_bytes
                self._empty(dropped)

    def _empty(self, build: Build) -> None:
        build.close()
        for below in build.below:
            below.holders -= 1
        build.step, build.folder, build.below, build.copies = None, None, [], {}
        build.disk_bytes = 0


def steps_of(build: Build) -> Iterator[Step]:
    return (part.step for part in (*build.below, build) if part.step)


def product_at(folder: str, steps: Sequence[Step], moves: Pairs = ()) -> Layout:
    layout = Layout()
    for step in steps:
        step.lay_product(layout, folder, moves)
    return layout


def _restore(copy: Copy, folder: BuildFolder, top: str, vouched_ns: range) -> list[str]:
    for _ in range(_MOST_TRIES - 1):
        try:
            return copy.restore(folder.path + top, vouched_ns)
        except OSError as error:
            if error.errno not in _RACES:
                raise
            folder.hold()
    return copy.restore(folder.path + top, vouched_ns)


def _free_bytes() -> int:
    os.makedirs(parent := build_dir(), exist_ok=True)
    return shutil.disk_usage(parent).free
