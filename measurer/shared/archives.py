"""Plain tar archives of files, folders and symbolic links."""

import errno
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

# The start of 2000: some tools, such as zip, refuse dates near the epoch.
_FIXED_TIME = 946_684_800


class BadArchive(OSError):
    """The archive is damaged, or holds something that `pack` never writes."""


def walk(
    name: str, path: Path, *, verbatim: bool = False, above: tuple[os.stat_result, ...] = ()
) -> Iterator[tuple[str, Path, os.stat_result]]:
    """What `pack` stores of `path`, parents first. Pipes, sockets and devices are left out.

    Unless `verbatim`, links are followed, and Python's caches, which come and go, are left out.
    """
    status = path.stat(follow_symlinks=not verbatim)
    if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
        yield name, path, status
    if stat.S_ISDIR(status.st_mode):
        if any(os.path.samestat(status, folder) for folder in above):
            raise OSError(errno.ELOOP, "a link leads back to a folder that holds it", str(path))
        above = (*above, status)
        for child in sorted(os.listdir(path)):
            if verbatim or child != "__pycache__":
                yield from walk(f"{name}/{child}", path / child, verbatim=verbatim, above=above)


def pack(entries: Mapping[str, Path], target: Path, *, verbatim: bool = False) -> None:
    """Store each file or folder under its name.

    By default times are dropped, so equal content gives equal bytes. With `verbatim`, links stay
    links and times are kept.
    """
    with tarfile.open(target, "w") as tar:
        for top in sorted(entries):
            for name, path, status in walk(top, entries[top], verbatim=verbatim):
                _add(tar, name, path, status, status.st_mtime if verbatim else _FIXED_TIME)


def _add(tar: tarfile.TarFile, name: str, path: Path, status: os.stat_result, time: float) -> None:
    member = tarfile.TarInfo(name)
    member.mtime = time
    member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISREG(status.st_mode):
        member.size = status.st_size
        with path.open("rb") as file:
            tar.addfile(member, file)
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
        tar.addfile(member)
    else:
        member.type = tarfile.DIRTYPE
        tar.addfile(member)


def unpack(archive: Path, folder: Path) -> None:
    """Lay the archive over `folder`. Nothing is ever written through a link, or outside."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(archive, "r:") as tar:
            for member in tar:
                _extract(tar, member, folder)
    except tarfile.TarError as error:
        raise BadArchive(f"{archive.name} is damaged: {error}") from error


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    name = PurePosixPath(member.name)
    if name.is_absolute() or ".." in name.parts or not (name.parts or member.isdir()):
        raise BadArchive(f"{member.name!r} in an archive lies outside its folder")
    if not (member.isdir() or member.isreg() or member.issym()):
        raise BadArchive(f"{member.name!r} in an archive is no file, folder or symbolic link")
    path = folder
    for part in name.parts if member.isdir() else name.parts[:-1]:
        path /= part
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
            path.mkdir()
    if member.isdir():
        return
    path /= name.name
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if member.issym():
        path.symlink_to(member.linkname)
    elif content := tar.extractfile(member):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(0o755 if member.mode & stat.S_IXUSR else 0o644)
        os.utime(path, (member.mtime, member.mtime))
