"""Finds out who keeps a worker waiting for cores."""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from measurer.control import sockets
from measurer.shared.messages import CoreHolder

_ANSWER_WITHIN_S = 1.0
_MOST = 8


def find_holders(folder: Path, cores: Collection[int]) -> tuple[CoreHolder, ...]:
    """Another user's worker does not answer, nor does a stopped one. The kernel names those."""
    found = [*_that_answer(folder, cores)]
    found = found or [CoreHolder(pid=pid) for pid in _of_the_locks(folder, cores)]
    return tuple(sorted(found, key=lambda holder: holder.pid)[:_MOST])


def _that_answer(folder: Path, cores: Collection[int]) -> Iterator[CoreHolder]:
    for path in folder.glob(sockets.CONTROL_SOCKETS):
        with contextlib.suppress(OSError, sockets.Refused):
            status = sockets.ask(path, {"do": "status"}, _ANSWER_WITHIN_S)
            if any(core in cores for core in status.get("cores", ())):
                yield CoreHolder(
                    pid=status["pid"],
                    experiment=status["experiment"],
                    filestore=status["filestore"],
                    is_orphan=not status["in_touch"],
                )


def _of_the_locks(folder: Path, cores: Collection[int]) -> set[int]:
    files = set()
    for core in cores:
        with contextlib.suppress(OSError):
            file = (folder / f"core-{core}").stat()
            files.add(f"{os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x}:{file.st_ino}")
    with contextlib.suppress(OSError):
        # As in "1: FLOCK ADVISORY WRITE 4711 08:01:1234 0 EOF".
        locks = map(str.split, Path("/proc/locks").read_text().splitlines())
        return {int(words[4]) for words in locks if words[5] in files} - {0, os.getpid()}
    return set()
