"""The files in a trial's folder that `outputs`, `snapshot` and `checkpoint` name."""

import glob
import os
import stat
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from measurer.shared.stored.archives import Found, walk

# `glob` takes a frame for each level of `**`, and the longest path has 2,048 levels.
_FRAMES = 3000


def matches(work: str, patterns: Iterable[str]) -> dict[str, Path]:
    """By relative path."""
    found = {}
    inside: dict[str, bool] = {}
    for pattern in patterns:
        for name in map(os.path.normpath, _expand(work, pattern)):
            if (parent := os.path.dirname(name)) not in inside:
                inside[parent] = _holds(work, os.path.join(work, parent))
            if inside[parent] and ".." not in name.split("/"):
                found[name] = Path(work, name)
    return found


def unmatched(work: str, patterns: Iterable[str]) -> tuple[str, ...]:
    return tuple(pattern for pattern in patterns if not matches(work, [pattern]))


def files(
    work: str, patterns: Iterable[str], on_error: Callable[[str, OSError], None]
) -> list[Found]:
    """The regular files in or below the matches. A link counts if it stays in the folder."""
    found = {}
    for top, match in matches(work, patterns).items():
        for walked in walk(top, match, verbatim=True, on_error=on_error):
            name, path, status = walked
            if stat.S_ISLNK(status.st_mode) and _holds(work, path) and os.path.isfile(path):
                path, status = os.path.realpath(path), os.stat(path)
            if stat.S_ISREG(status.st_mode):
                name = name.removeprefix("./")
                found[name] = Found(name, path, status)
    return list(found.values())


def _expand(work: str, pattern: str) -> list[str]:
    if os.path.lexists(f"{work}/{pattern}"):
        return [pattern]
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    return glob.glob(pattern, root_dir=work, recursive=True)


def _holds(work: str, path: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(work)
