"""Removes files and folders that trials have had their hands on."""

import os
import shutil


def remove(path: str) -> None:
    """Delete whatever is there, even if a command has taken its own rights away."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        return
    except (IsADirectoryError, PermissionError):
        try:
            shutil.rmtree(path)
        except PermissionError:
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                remove(f"{path}/{name}")
            os.rmdir(path)
