"""A slot's port, and its folders, made fresh for each attempt."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from measurer.attempts.attempt import quick_token
from measurer.attempts.resources import Resources
from measurer.files.build_archives import pack_step
from measurer.files.build_folders import PRODUCT, WORK, BuildFolder
from measurer.files.builds import Build, product_at
from measurer.files.copies import Copy
from measurer.files.layouts import Layout
from measurer.files.marks import MISSING, Mark, mark_of, overwrite
from measurer.files.own_work import OwnWork
from measurer.files.sentinels import has_sentinel, leave_sentinel
from measurer.files.visits import Visit, first_change
from measurer.processes.ports import Port
from measurer.shared.removal import remove
from measurer.shared.tasks import BuildTask, Task

# Whatever cleans the disk may reach a trial's files a moment before it reaches the sentinel.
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
        self.laying_out_s = 0.0  # how long, in all, first copies of the inputs have taken
        self._kept = kept
        self._resources = resources
        self._slot = f"{resources.folder}/slot-{os.urandom(4).hex()}"
        self._places: Places | None = None
        self._inputs: str | None = None
        self._copies: dict[str, Copy] = {}
        self._extras: list[str] = []
        self._params: tuple[bytes, Mark] = (b"", MISSING)
        self._build_paths: dict[tuple[str, ...], str] = {}  # as they were last time
        # These last for one attempt.
        self._build: Build | None = None
        self._held: list[Build] = []
        self._cleanings = 0
        self._sharings: int | None = None  # None if it joined another attempt
        self._making: tuple[BuildFolder, Copy] | None = None
        self._visit = Visit()
        self._own_work: tuple[OwnWork, dict[str, Copy]] | None = None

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

    def prepare(self, task: Task, inputs: str | None, places: Places, params: bytes) -> Places:
        """Returns `places` itself if the forecast was right. Call `release` after the attempt."""
        self._renew_root(inputs, places, params)
        if isinstance(task, BuildTask):
            places = self._prepare_step(task, places)
        elif task.builds:
            self._visit = Visit()
            build = self._build = self._resources.builds.take(task.builds, self._visit)
            self._held = [*build.below, build]
            self._sharings = build.sharings
            if build.attempts > 1:
                self._sharings = None
            if places.build != build.product:
                self._build_paths[task.builds] = build.product
                places = places._replace(build=build.product)
        if self._held:
            self._cleanings = sum(build.cleanings for build in self._held)
        if not (self._making or self._build):
            self._copy("build").restore(places.build)
        if not self._making:
            self._restore_inputs(places)
        self._places = places
        return places

    def pack_step(self, task: BuildTask, target: Path) -> bool:
        """Returns whether the step changed anything in `$BUILD`."""
        assert self._making
        (folder, product), work = self._making, self._copies["step"]
        origins = self._own_work[0].origins if self._own_work else ()
        return pack_step(folder.path, product, work, task.builds, self._inputs, target, origins)

    def shared_changed_steps(self) -> bool:
        """Whether the folders of earlier steps changed under this one, by whoever's doing."""
        builds = self._resources.builds
        return not self._own_work and bool(builds.changed_during(self._visit, self._held))

    def changed_in_own_work(self) -> str | None:
        """What this step changed in its copies of earlier working folders, by its name there."""
        for path, copy in self._own_work[1].items() if self._own_work else ():
            if changed := first_change(path, copy.restore(path), copy.visited):
                time.sleep(_CLEANER_LAG_S)  # so that `was_cleaned` can tell
                return changed.removeprefix(path).lstrip("/") or "."
        return None

    def was_cleaned(self, *, has_failed: bool) -> bool:
        """Whether something other than the attempt took files from under it."""
        if self._has_sentinels():
            if not (has_failed and self._lacks_files()):
                return False
            time.sleep(_CLEANER_LAG_S)
            return not self._has_sentinels()
        if has_failed or self._lacks_files():
            return True
        leave_sentinel(self._slot)
        return False

    def shared_a_changed_build(self) -> bool:
        """Whether it may have seen another attempt's files in `$BUILD`, or lost its own."""
        build, builds, visit = self._build, self._resources.builds, self._visit
        if build is None:
            return False
        is_changed = build.sharings != self._sharings and builds.was_written_to(build)
        if visit.has_met_another and builds.changed_during(visit, build.with_shared_work):
            return True
        return is_changed

    def release(self) -> None:
        builds = self._resources.builds
        if self._build:
            builds.give_back(self._build, self._visit)
        elif self._held:
            builds.give_back_steps(self._held, self._visit)
        self._build, self._held, self._cleanings, self._own_work = None, [], 0, None
        if self._making:
            folder, self._making = self._making[0], None
            with contextlib.suppress(OSError):
                os.rename(folder.path + WORK, f"{self._slot}/step")
            folder.let_go()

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
        while self._copies:
            self._copies.popitem()[1].close()
        with contextlib.suppress(OSError):
            remove(self._slot)

    def extra(self, name: str) -> Path:
        """A path beside the working folder that lasts as long as the attempt."""
        assert self._places
        self._extras.append(path := f"{self._places.root}/{name}")
        return Path(path)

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
        leave_sentinel(self._slot)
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

    def _prepare_step(self, task: BuildTask, places: Places) -> Places:
        resources = self._resources
        # Only with copies of its own can a step be blamed, but their paths can upset its tools.
        is_apart, self._visit = task.id in resources.builds.suspects, Visit()
        self._held = resources.builds.take_steps(task.builds, self._visit, visits=not is_apart)
        steps = [build.step for build in self._held if build.step]
        folder = resources.builds.new_folder(steps)
        own = OwnWork(folder.path, steps if is_apart else ())
        layout = product_at(folder.path, steps, own.moves)
        product = Copy(layout, None, resources.user, writable=True)
        self._making = (folder, product)
        folder.hold()
        leave_sentinel(folder.path)
        product.restore(folder.path + PRODUCT)
        if is_apart:
            copies: dict[str, Copy] = {}
            self._own_work = (own, copies)
            for top, each in own.layouts(resources.inputs).items():
                copy = copies[folder.path + top] = Copy(each, None, resources.user, shared=True)
                copy.restore(folder.path + top)
        # The last step's working folder serves again, if it lies on the same file system.
        with contextlib.suppress(OSError):
            os.rename(f"{self._slot}/step", folder.path + WORK)
        self._copy("step").restore(folder.path + WORK)
        return places._replace(work=folder.path + WORK, build=folder.path + PRODUCT)

    def _copy(self, name: str) -> Copy:
        if name not in self._copies:
            resources, inputs = self._resources, self._resources.inputs
            layout = inputs.layout(self._inputs) if name in ("work", "step") else Layout()
            # Mode bits do not keep root from writing.
            may_link = name == "work" and (resources.user is not None or os.geteuid() != 0)
            self._copies[name] = Copy(
                layout,
                resources.watcher,
                resources.user,
                writable=name == "step",
                links=inputs if may_link else None,
            )
        return self._copies[name]

    def _has_sentinels(self) -> bool:
        if self._making and not has_sentinel(self._making[0].path):
            return False
        return has_sentinel(self._slot) and not (self._held and self._was_a_build_cleaned())

    def _was_a_build_cleaned(self) -> bool:
        return self._was_a_build_mended() or not all(build.has_sentinel() for build in self._held)

    def _was_a_build_mended(self) -> bool:
        return self._cleanings != sum(build.cleanings for build in self._held)

    def _lacks_files(self) -> bool:
        if self._copies["step" if self._making else "work"].lacks_files(self.work):
            return True
        if self._making and self._making[1].lacks_files(self._making[0].path + PRODUCT):
            return True
        return self._was_a_build_mended() or any(build.lacks_files() for build in self._held)

    def _remove_extras(self) -> None:
        while self._extras:
            remove(self._extras.pop())
