"""A slot's folders, made fresh for each attempt."""

import contextlib
import glob
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from measurer.attempts.folders import Copy, Mark, mark_of, overwrite
from measurer.attempts.resources import Resources
from measurer.shared.removal import remove
from measurer.shared.tasks import Task, digest_of

_BUILDS_KEPT = 16


class Places(NamedTuple):
    """An attempt's paths. They are strings because `pathlib` would show in a short trial's cost."""

    root: str
    work: str
    tmp: str
    params: str
    build: str


class Workspace:
    """A new folder costs as much as a short trial, so the last one is renamed and reused."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._slot = f"{resources.folder}/slot-{os.urandom(4).hex()}"
        self._places: Places | None = None
        self._inputs: str | None = None
        self._builds: dict[str, Copy] = {}  # by folder; the latest used comes last
        self._extras: list[str] = []
        self._params: tuple[bytes, Mark] = (b"", ())

    @property
    def work(self) -> str:
        assert self._places
        return self._places.work

    def places_of(self, task: Task) -> Places:
        # Never the same path twice, also within a block: some tools key a cache by it.
        root = f"{self._slot}/{os.urandom(6).hex()}"
        build = f"{self._slot}/build-{digest_of(task.builds)}"
        return Places(root, f"{root}/work", f"{root}/tmp", f"{root}/params.json", build)

    def prepare(self, task: Task, inputs: str | None, places: Places, params: bytes) -> None:
        if self._places and inputs == self._inputs:
            try:
                self._remove_extras()
                os.rename(self._places.root, places.root)
                self._furnish(task, places, params)
                return
            except (OSError, RecursionError):
                pass  # what the last attempt did to the folders is not this one's fault
        self.discard()
        os.makedirs(places.root)
        os.chmod(self._slot, 0o711)
        os.chmod(places.root, 0o755)
        self._inputs = inputs
        self._work_copy = self._copy_of((self._inputs,) if self._inputs else ())
        self._tmp_copy = self._copy_of(())
        self._furnish(task, places, params)

    def tidy(self) -> None:
        """Free the disk of what the last attempt wrote."""
        try:
            self._remove_extras()
            if self._places:
                self._work_copy.restore(self._places.work)
                self._tmp_copy.restore(self._places.tmp)
        except (OSError, RecursionError):
            self.discard()

    def discard(self) -> None:
        self._places = None
        self._params = (b"", ())
        self._builds.clear()
        self._extras.clear()
        with contextlib.suppress(OSError, RecursionError):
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

    def matches(self, patterns: Iterable[str]) -> dict[str, Path]:
        """What the patterns name in the working folder, by relative path."""
        found = {}
        for pattern in patterns:
            if os.path.lexists(f"{self.work}/{pattern}"):
                names = [pattern]
            else:
                names = glob.glob(pattern, root_dir=self.work, recursive=True)
            for name in map(os.path.normpath, names):
                path = Path(self.work, name)
                if name == "." or (self._holds(path.parent) and ".." not in name.split("/")):
                    found[name] = path
        return found

    def files(self, patterns: Iterable[str]) -> dict[str, Path]:
        """The regular files in or below the matches. A link counts if it stays in the folder."""
        return {
            os.path.normpath(name): path
            for match in self.matches(patterns).items()
            for name, path in self._files_below(*match)
        }

    def _files_below(self, name: str, path: Path) -> Iterator[tuple[str, Path]]:
        # The command may still be running, and removing what was just listed.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode):
                for child in sorted(os.listdir(path)):
                    yield from self._files_below(f"{name}/{child}", path / child)
            elif stat.S_ISREG(mode):
                yield name, path
            elif stat.S_ISLNK(mode) and self._holds(path) and path.is_file():
                yield name, path.resolve()

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.work)

    def _furnish(self, task: Task, places: Places, params: bytes) -> None:
        self._places = places
        self._work_copy.restore(places.work)
        self._tmp_copy.restore(places.tmp)
        build = self._builds.pop(places.build, None) or self._copy_of(task.builds)
        if len(self._builds) >= _BUILDS_KEPT:
            del self._builds[oldest := next(iter(self._builds))]
            remove(oldest)
        self._builds[places.build] = build
        build.restore(places.build)
        if params != self._params[0] or mark_of(places.params) != self._params[1]:
            self._params = (params, overwrite(places.params, params))

    def _remove_extras(self) -> None:
        while self._extras:
            remove(self._extras.pop())

    def _copy_of(self, archives: tuple[str, ...]) -> Copy:
        return Copy(self._resources.original(archives), self._resources.user)
