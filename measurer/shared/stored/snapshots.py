"""A snapshot stores each content once. A list in it names the new files that only repeat one.

In a run with secrets it names the stored files too, since masking changes their digests.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from measurer.shared.stored.archives import Found

_REPEATS = ".measure-worker-repeats.json"


def digest_of_file(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:32]


def list_repeats(repeats: Mapping[str, str], scratch: Path) -> Found:
    """Write the digests of the repeats, by name, and return that file for the archive."""
    path = scratch / _REPEATS
    path.write_text(json.dumps(repeats))
    return Found(_REPEATS, str(path), path.stat())


def take_repeats(unpacked: Path) -> dict[str, str]:
    """Remove the list from an unpacked snapshot, and return it."""
    if not (path := unpacked / _REPEATS).is_file():
        return {}
    repeats: dict[str, str] = json.loads(path.read_bytes())
    path.unlink()
    return repeats


def files_in(unpacked: Path) -> dict[str, Path]:
    found = (path for path in unpacked.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(unpacked)): path for path in found}
