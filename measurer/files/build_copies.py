"""A build on disk: a copy that one attempt has to itself, or one that all share and only read."""

import contextlib
import fcntl
import os
import pwd
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from measurer.files.build_folders import HeldFolder
from measurer.files.copies import Copy
from measurer.files.plans import BuildPlan
from measurer.files.trees import StoredFile
from measurer.files.turns import open_lock, try_lock
from measurer.files.watching import FileEvents

# Files that stand in for those of a build. Their names start with `PRODUCT` or `WORK`.
OwnFiles = Mapping[str, StoredFile]


class BuildCopy:
    def __init__(self, folder: str, events: FileEvents | None, user: pwd.struct_passwd | None):
        self.folder = HeldFolder(folder, user)
        self.copies: dict[str, Copy] = {}
        self._events = events
        self._user = user
        self._paths: list[HeldFolder] = []

    def follow(self, plan: BuildPlan, paths: Sequence[str]) -> None:
        """With `paths`, it is used there and not in its folder, which takes a `Turn`."""
        self.let_go_of_paths()
        self.plan = plan
        self.use_at(paths)
        for top, tree in plan.trees.items():
            if top not in self.copies:
                self.copies[top] = Copy(tree, self._events, self._user, writable=True)
            self.copies[top].switch_to(tree)

    def use_at(self, paths: Sequence[str]) -> None:
        if not self._paths:
            self._paths.extend(HeldFolder(path, self._user) for path in paths)
        self.targets = self.plan.targets(paths)
        self.path = paths[-1] if paths else self.folder.path
        self._where = {top: self.folder.path + top for top in self.plan.trees}
        self._where |= {top: target for target, top in reversed(self.targets.items())}

    def restore(self, files: OwnFiles) -> None:
        for top, path in self._where.items():
            self.copies[top].replace(_below(top, files))
            self.copies[top].restore(path)

    def is_as_restored(self) -> bool:
        return all(self.copies[top].is_as_restored(path) for top, path in self._where.items())

    def lacks_files(self) -> bool:
        return any(self.copies[top].lacks_files(path) for top, path in self._where.items())

    def check_folders(self) -> None:
        for folder in (self.folder, *self._paths):
            folder.check()

    def let_go_of_paths(self) -> None:
        while self._paths:
            self._paths.pop().let_go()

    def close(self) -> None:
        for copy in self.copies.values():
            copy.close()
        self.let_go_of_paths()
        self.folder.let_go()


class SharedCopy(BuildCopy):
    """All workers on the machine use it. It is laid out once, and is of no use after a write."""

    def __init__(self, folder: str, events: FileEvents, user: pwd.struct_passwd | None):
        super().__init__(folder, events, user)
        self._lock = threading.Lock()
        self._was_whole: bool | None = None  # when this worker first looked

    def join(self, held: contextlib.ExitStack) -> Callable[[], bool] | None:
        """Use it until `held` is closed. The result tells whether another attempt did meanwhile.

        After a write, this returns None, and the writer does not count it as company.
        """
        users = open_lock(f"{self.folder.path}/users", held)
        with contextlib.ExitStack() as one_at_a_time:
            fcntl.flock(open_lock(f"{self.folder.path}/joining", one_at_a_time), fcntl.LOCK_EX)
            if self._was_whole is None:
                self._was_whole = self._lay_out_or_adopt()
            if self.has_changed(closely=False):
                return None
            was_alone = try_lock(users, fcntl.LOCK_EX)
            fcntl.flock(users, fcntl.LOCK_SH)
            os.pwrite(users, token := os.urandom(8), 0)
        return lambda: not was_alone or os.pread(users, 8, 0) != token

    def has_changed(self, *, closely: bool) -> bool:
        with self._lock:
            where = self._where.items()
            changes = (self.copies[top].has_changed(path, closely=closely) for top, path in where)
            return not self._was_whole or any(changes)

    def has_been_used_for(self, files: OwnFiles) -> bool:
        """Call `has_changed` first."""
        with self._lock:
            return any(self.copies[top].has_been_opened(_below(top, files)) for top in self._where)

    def _lay_out_or_adopt(self) -> bool:
        record = Path(self.folder.path, "digest")
        if is_first := not record.exists():
            for top, path in self._where.items():
                Copy(self.plan.trees[top], None, self._user, writable=True).restore(path)
        digest = "".join(self.copies[top].adopt(path) for top, path in self._where.items())
        if is_first:
            record.write_text(digest)
        return record.read_text() == digest


def _below(top: str, files: OwnFiles) -> dict[str, StoredFile]:
    return {name[len(top) :]: file for name, file in files.items() if name.startswith(f"{top}/")}
