"""A slot's folders, made fresh for each attempt."""

import contextlib
import glob
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from measurer.attempts.attempt import Attempt
from measurer.attempts.folders import Copy, remove
from measurer.attempts.workshop import Workshop

_BUILDS_KEPT = 16


class Workspace:
    """Making a folder costs as much as a short trial, so the last attempt's is renamed and reused.

    The paths are strings because `pathlib` would show in that cost too.
    """

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._slot = tempfile.mkdtemp(prefix="slot-", dir=workshop.folder)
        os.chmod(self._slot, 0o711)
        self._root = f"{self._slot}/new"
        self._make_folder(self._root)
        self._inputs: str | None = None
        self._work_copy = self._copy_of(())
        self._tmp_copy = self._copy_of(())
        self._builds: dict[tuple[str, ...], tuple[str, Copy]] = {}  # the latest used comes last
        self._extras: list[str] = []
        self.work = self.tmp = self.build = self.params = ""

    def prepare(self, attempt: Attempt, params: bytes) -> None:
        self._remove_extras()
        root = f"{self._slot}/{attempt.id}"
        try:
            os.rename(self._root, root)
        except FileNotFoundError:  # the last command deleted it
            self._make_folder(root)
        self._root = root
        self.work, self.tmp, self.params = f"{root}/work", f"{root}/tmp", f"{root}/params.json"
        if (inputs := attempt.recipe.inputs) != self._inputs:
            self._work_copy, self._inputs = self._copy_of((inputs,) if inputs else ()), inputs
        self._work_copy.restore(self.work)
        self._tmp_copy.restore(self.tmp)
        self._prepare_build(attempt.task.builds)
        self._write_params(params)

    def tidy(self) -> None:
        """Free the disk of what the last attempt wrote."""
        self._remove_extras()
        if self.work:
            self._work_copy.restore(self.work)
            self._tmp_copy.restore(self.tmp)

    def close(self) -> None:
        with contextlib.suppress(OSError, RecursionError):
            remove(self._slot)

    def extra(self, name: str) -> Path:
        """A path beside the working folder that lasts as long as the attempt."""
        self._extras.append(path := f"{self._root}/{name}")
        return Path(path)

    def extra_folder(self, name: str) -> Path:
        folder = self.extra(name)
        self._make_folder(str(folder))
        self._workshop.give_to_trials(folder)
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

    def _prepare_build(self, archives: tuple[str, ...]) -> None:
        kept = self._builds.pop(archives, None)
        if kept is None:
            if len(self._builds) >= _BUILDS_KEPT:
                remove(self._builds.pop(next(iter(self._builds)))[0])
            kept = (f"{self._slot}/build-{os.urandom(4).hex()}", self._copy_of(archives))
        self._builds[archives] = kept
        self.build, copy = kept
        copy.restore(self.build)

    def _write_params(self, params: bytes) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            file = os.open(self.params, flags, 0o644)
        except OSError:
            remove(self.params)
            file = os.open(self.params, flags, 0o644)
        try:
            # Truncating to nothing first would make ext4 write the file out at once.
            if os.lseek(file, 0, os.SEEK_END) > len(params):
                os.ftruncate(file, len(params))
            written = 0
            while written < len(params):
                written += os.pwrite(file, params[written:], written)
            if self._workshop.user:
                os.fchmod(file, 0o644)
        finally:
            os.close(file)

    def _remove_extras(self) -> None:
        while self._extras:
            remove(self._extras.pop())

    def _copy_of(self, archives: tuple[str, ...]) -> Copy:
        return Copy(self._workshop.original(archives), self._workshop.user)

    @staticmethod
    def _make_folder(path: str) -> None:
        remove(path)
        os.makedirs(path)
        os.chmod(path, 0o755)
