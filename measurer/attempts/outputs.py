"""Stores a trial's `outputs`. One that cannot be kept gives a note, and never loses the attempt."""

import glob
import os
import re
from pathlib import Path

from measurer.attempts.execution import Execution
from measurer.files import patterns
from measurer.shared.stored.filestore import is_bucket

# Control characters, and bytes that are not UTF-8, which a bucket takes in no name.
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MOST_BYTES_IN_BUCKET = 1024
_MOST_BYTES_IN_FOLDER = 4000
_MOST_LEVELS = 500


def keep_outputs(execution: Execution) -> tuple[str, ...]:
    """Returns the patterns that match nothing."""
    work, wanted = execution.workspace.work, execution.recipe.outputs
    url = execution.storage.store.url
    most_bytes = _MOST_BYTES_IN_BUCKET if is_bucket(url) else _MOST_BYTES_IN_FOLDER

    def leave_out(name: str, why: str) -> None:
        execution.note(f"the output {name!r} is not kept, since {why}")

    def unreadable(name: str, _: OSError) -> None:
        leave_out(name, "it cannot be read")

    for name, path, _ in patterns.files(work, wanted, unreadable):
        stored = f"{execution.folder}/outputs/{name}"
        if _NOT_TEXT.search(name):
            leave_out(name, "its name is not plain text")
        elif execution.guard and execution.guard.name(name) != name:
            leave_out(name, "its name holds a secret")
        elif name.count("/") > _MOST_LEVELS or len(f"{url}/{stored}".encode()) > most_bytes:
            leave_out(name, "its path is too long")
        elif not os.access(path, os.R_OK):
            leave_out(name, "it cannot be read")
        elif guard := execution.guard:
            copy = execution.workspace.extra("masked-output")
            execution.storage.upload(stored, guard.output(name, Path(path), copy, execution.note))
        else:
            execution.storage.upload(stored, Path(path))
    unmatched = patterns.unmatched(work, wanted)
    for pattern in unmatched:
        if not glob.has_magic(pattern):
            execution.note(f"the output {pattern!r} was not written")
    return unmatched
