"""The earlier runs that `--restart` has moved aside, to `NAME.replaced-DATE-TIME-XXXX`."""

import contextlib
import os
import re
from collections.abc import Sequence

from dispatcher.store.manifest import find_manifest
from dispatcher.store.versioned import Damaged
from measurer.shared.stored.filestore import is_bucket, open_filestore

MARK = ".replaced-"
_SUFFIX = re.compile(r"\.replaced-\d{8}-\d{6}-[0-9a-f]{4}")


def origin_of(name: str) -> str | None:
    """The name or filestore that it was moved from, if it is called like one that was."""
    origin, mark, rest = name.rpartition(MARK)
    return origin if _SUFFIX.fullmatch(mark + rest) else None


def set_aside_from(url: str) -> list[str]:
    """Their filestores, oldest first."""
    found = (other for other in _beside(url) if origin_of(other) == url)
    return [other for other in sorted(found) if _holds_a_moved_run(other)]


def _beside(url: str) -> Sequence[str]:
    try:
        if is_bucket(url):
            from measurer.shared.stored.bucket_store import BucketStore

            return BucketStore(url).folders_beside(MARK)
        with os.scandir(os.path.dirname(url)) as entries:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _holds_a_moved_run(url: str) -> bool:
    """A folder of the user's, or another experiment, may be called the same way."""
    with contextlib.suppress(Damaged):
        manifest = find_manifest(open_filestore(url))
        return manifest is not None and manifest.experiment.experiment != url.rpartition("/")[2]
    return True
