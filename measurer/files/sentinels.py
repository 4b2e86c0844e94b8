"""An empty, very old file that no trial is told of. If it goes, something has cleaned the disk."""

import os


def leave_sentinel(folder: str) -> None:
    path = f"{folder}/sentinel"
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
    os.utime(path, (0, 0))


def has_sentinel(folder: str) -> bool:
    return os.access(f"{folder}/sentinel", os.F_OK)
