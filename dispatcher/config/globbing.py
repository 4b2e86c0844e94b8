"""Globs that always end: `**` does not follow links, and the matches are bounded."""

import glob
import os
from collections.abc import Iterator
from itertools import islice

from dispatcher.config import limits
from dispatcher.config.findings import Refused, quoted


def find(pattern: str, folder: str) -> list[str]:
    """The sorted matches, relative to `folder` unless the pattern is absolute."""
    pattern = os.path.expanduser(pattern)
    # A name such as `a[1].txt` means itself where it exists.
    if os.path.lexists(os.path.join(folder, pattern)):
        return [os.path.normpath(pattern)]
    if pattern.count("/") > 2 * limits.NESTING or len(pattern) > 4096:
        raise Refused(f"{quoted(pattern)} is too long for a path", "shorten it")
    matches = list(islice(_matches(pattern, folder), limits.GLOB_MATCHES + 1))
    if len(matches) > limits.GLOB_MATCHES:
        raise Refused(
            f"{quoted(pattern)} matches more than the limit of {limits.GLOB_MATCHES:,} files",
            "narrow it, or name folders in place of their files",
        )
    return sorted(set(map(os.path.normpath, matches)))


def _matches(pattern: str, folder: str) -> Iterator[str]:
    parts = pattern.split("/")
    if "**" not in parts:
        yield from glob.iglob(pattern, root_dir=folder)
        return
    at = parts.index("**")
    head, tail = "/".join([*parts[:at], ""]) or "./", "/".join(parts[at + 1 :])
    for top in glob.iglob(head, root_dir=folder):
        start = os.path.join(folder, top)
        for current, folders, files in os.walk(start):
            folders[:] = [name for name in folders if not name.startswith(".")]
            if parts[-1:] == parts[at:]:
                found = iter([name for name in files if not name.startswith(".")])
            else:
                found = _matches(tail or "*/", current)
            below = os.path.join(top, os.path.relpath(current, start))
            yield from (os.path.join(below, name) for name in found)
