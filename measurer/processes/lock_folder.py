"""The one folder through which all workers of a machine, of any user, find each other."""

import contextlib
import os
from pathlib import Path

VARIABLE = "MEASURE_WORKER_LOCK_DIR"

# Not under TMPDIR, which differs from user to user.
_DEFAULT = "/tmp/measure-worker-locks"


def lock_folder() -> Path:
    folder = Path(os.environ.get(VARIABLE) or _DEFAULT).absolute()
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    return folder
