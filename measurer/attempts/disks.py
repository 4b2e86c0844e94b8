"""Whether a failed attempt ran out of disk, which is the machine's fault."""

import contextlib
import errno
import os

from measurer.attempts.execution import Execution

_FULL_BYTES = 1024 * 1024
_COMPLAINTS = [os.strerror(number).encode() for number in (errno.ENOSPC, errno.EDQUOT)]


def full_folder(execution: Execution) -> str | None:
    # A program such as `sort` frees the disk again as it fails, but names the file.
    lines = execution.logs["stderr"].splitlines()
    complaints = [line for line in lines if any(words in line for words in _COMPLAINTS)]
    for folder in (str(execution.resources.folder), os.path.dirname(execution.places.build)):
        if any(os.fsencode(folder) in line for line in complaints):
            return folder
        with contextlib.suppress(FileNotFoundError):
            disk = os.statvfs(folder)
            if disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL_BYTES:
                return folder
    return None
