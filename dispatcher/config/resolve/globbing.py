"""Globs that always end: `**` does not follow links, and the matches are bounded."""

import fnmatch
import glob
import os
from collections.abc import Iterator

from dispatcher.config import limits
from dispatcher.config.findings import Refused, quoted


def find(pattern: str, folder: str, *, most: int) -> list[str]:
    """Up to `most` matches, sorted, and relative to `folder` unless the pattern is absolute."""
    if pattern.count("/") > 2 * limits.NESTING or len(pattern) > 4096:
        raise Refused(f"{quoted(pattern)} is too long for a path", "shorten it")
    try:
        os.fsencode(pattern)
    except UnicodeEncodeError:
        raise Refused(f"this locale cannot spell {quoted(pattern)}", "use a UTF-8 locale") from None
    pattern = os.path.expanduser(pattern)
    # A name such as `a[1].txt` means itself where it exists. A file named `*` is just one match.
    is_wild = ("*" in pattern or "?" in pattern) and fnmatch.fnmatchcase(pattern, pattern)
    if not is_wild and os.path.lexists(os.path.join(folder, pattern)):
        return [os.path.normpath(pattern)]
    if pattern.split("/").count("**") > 2:
        raise Refused(f"{quoted(pattern)} has ** more than twice", "one ** spans any depth")
    matches: set[str] = set()
    for match in _matches(pattern, folder):
        matches.add(os.path.normpath(match))
        if len(matches) == most:
            break
    return sorted(matches)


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
