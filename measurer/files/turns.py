"""Lets copies of builds take turns at a path, among all workers on a machine.

A copy whose files name a path is moved there, and stays until another copy needs the path. Any
number of attempts may use the copy that is there.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable, Mapping

from measurer.shared.removal import remove

_OWNER = "/owner"  # a link to the folder of the copy that is there
_HOME = ".home"  # a link to where the folder of that name came from
_OWN_FILES = {"oldest", "queue", "turn"}

# Waits a moment, or raises if the attempt is to end.
Rest = Callable[[], None]


class Turn:
    """A slot's turn. It gives it up whenever it gives up its cores, so no two wait in a circle."""

    def __init__(self) -> None:
        self._held = contextlib.ExitStack()
        self._targets: Mapping[str, str] = {}
        self._paths: list[str] = []
        self._folder = ""
        self._is_held = False

    def take(self, targets: Mapping[str, str], folder: str | Callable[[], str], rest: Rest) -> None:
        """Wait until each target shows its part of `folder`.

        A function in its place chooses the folder once nobody else has a turn.
        """
        self.give_up()
        self._targets, self._paths = targets, sorted(set(map(os.path.dirname, targets)))
        with contextlib.ExitStack() as first_in_line:
            # Nobody else starts a turn meanwhile, so a stream of readers starves no other copy.
            self._lock("queue", fcntl.LOCK_EX, first_in_line, rest)
            if callable(folder) or not self._is_in_place(folder):
                with contextlib.ExitStack() as alone:
                    self._lock("turn", fcntl.LOCK_EX, alone, rest)
                folder = folder() if callable(folder) else folder
            self._folder = folder
            if not self._is_in_place(folder):
                self._move_in()
            self._lock("turn", fcntl.LOCK_SH, self._held, rest)
        self._is_held = True

    def give_up(self) -> None:
        self._is_held = False
        self._held.close()

    def take_again(self, rest: Rest) -> None:
        if self._targets:
            self.take(self._targets, self._folder, rest)

    def forget(self) -> None:
        self._targets, self._paths = {}, []

    def move_out_and_give_up(self) -> None:
        """Only for a copy that no other attempt uses."""
        if self._is_held:
            self._move_out()
        self.give_up()

    def _move_out(self) -> None:
        for path in self._paths:
            remove(path + _OWNER)
            for target in [f"{path}/{name}" for name in os.listdir(path)]:
                with contextlib.suppress(OSError):  # it has no home, or that was dropped
                    os.rename(target, os.readlink(target + _HOME))
            for name in set(os.listdir(path)) - _OWN_FILES:
                remove(f"{path}/{name}")

    def _move_in(self) -> None:
        self._move_out()
        moved: dict[str, str] = {}
        for target, top in self._targets.items():
            if moved.setdefault(top, target) != target:
                os.symlink(moved[top], target)
                continue
            os.symlink(self._folder + top, target + _HOME)
            if os.path.lexists(self._folder + top):
                os.rename(self._folder + top, target)
        for path in self._paths:
            os.symlink(self._folder, path + _OWNER)

    def _is_in_place(self, folder: str) -> bool:
        try:
            return all(os.readlink(path + _OWNER) == folder for path in self._paths)
        except FileNotFoundError:
            return False

    def _lock(self, name: str, kind: int, held: contextlib.ExitStack, rest: Rest) -> None:
        for path in self._paths:
            file = open_lock(f"{path}/{name}", held)
            while not try_lock(file, kind):
                rest()


def open_lock(path: str, held: contextlib.ExitStack) -> int:
    held.callback(os.close, file := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    return file


def try_lock(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
