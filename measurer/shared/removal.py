"""Removes files and folders that trials have had their hands on."""

import contextlib
import errno
import os

_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove(path: str) -> None:
    """Delete whatever is there, however deep, even if a command has taken its own rights away."""
    try:
        os.unlink(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    except (IsADirectoryError, PermissionError):
        with contextlib.suppress(FileNotFoundError):
            _empty(path)
            os.rmdir(path)


def _empty(path: str) -> None:
    """Holds one folder open and builds no path, so depth meets no limit."""
    here = _enter(path, None)
    try:
        above: list[tuple[os.stat_result, list[str]]] = []
        folders = _remove_files(here)
        while folders or above:
            if folders:
                try:
                    below = _enter(folders[-1], here)
                except FileNotFoundError:
                    folders.pop()
                    continue
                above.append((os.fstat(here), folders))
                here = _step(here, below)
                folders = _remove_files(here)
            else:
                parent, folders = above.pop()
                here = _step(here, os.open("..", _AS_FOLDER, dir_fd=here))
                if not os.path.samestat(parent, os.fstat(here)):
                    raise OSError(errno.EBUSY, "a folder moved while it was being removed", path)
                with contextlib.suppress(FileNotFoundError):
                    os.rmdir(folders.pop(), dir_fd=here)
    finally:
        os.close(here)


def _enter(name: str, parent: int | None) -> int:
    try:
        return os.open(name, _AS_FOLDER, dir_fd=parent)
    except PermissionError:
        os.chmod(name, 0o700, dir_fd=parent)
        return os.open(name, _AS_FOLDER, dir_fd=parent)


def _step(left: int, entered: int) -> int:
    os.close(left)
    return entered


def _remove_files(folder: int) -> list[str]:
    """Returns the folders that are left."""
    if os.fstat(folder).st_mode & 0o700 != 0o700:
        os.fchmod(folder, 0o700)
    folders = []
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            folders.append(entry.name)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(entry.name, dir_fd=folder)
    return folders
