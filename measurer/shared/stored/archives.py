"""Plain tar archives of files, folders and symbolic links, with their dates."""

import errno
import os
import stat
import tarfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

_CHUNK_BYTES = 1024 * 1024
_END_BYTES = 2 * tarfile.BLOCKSIZE
_KINDS = (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR)


class BadArchive(OSError):
    """The archive is damaged, or holds something that `pack` never writes."""


class Found(NamedTuple):
    name: str
    path: str
    status: os.stat_result


class Member(NamedTuple):
    name: str  # each part follows a "/", so the top folder is ""
    kind: int  # as `stat.S_IFMT` gives it
    mode: int
    mtime_ns: int
    size: int = 0
    offset: int = 0
    link: str = ""


def walk(
    name: str,
    path: str | Path,
    *,
    verbatim: bool = False,
    on_error: Callable[[str, OSError], None] | None = None,
) -> Iterator[Found]:
    """What `pack` stores of `path`, parents first. Pipes, sockets and devices are left out.

    Unless `verbatim`, links are followed, and Python's caches, which come and go, are left out.
    """
    waiting: list[tuple[str, str, tuple[os.stat_result, ...]]] = [(name, str(path), ())]
    while waiting:
        name, path, above = waiting.pop()
        try:
            status = os.stat(path, follow_symlinks=not verbatim)
            children = os.listdir(path) if stat.S_ISDIR(status.st_mode) else []
        except OSError as error:
            if on_error is None:
                raise
            on_error(name, error)
            continue
        if stat.S_IFMT(status.st_mode) in _KINDS:
            yield Found(name, path, status)
        if children and not verbatim:
            if any(os.path.samestat(status, folder) for folder in above):
                raise OSError(errno.ELOOP, "a link leads back to a folder that holds it", path)
            above = (*above, status)
        for child in sorted(children, reverse=True):
            if verbatim or child != "__pycache__":
                waiting.append((f"{name}/{child}", f"{path}/{child}", above))


def chunks_of(path: str | Path) -> Iterator[bytes]:
    """The content of a file. A link or a folder has none."""
    if stat.S_ISREG(os.lstat(path).st_mode):
        with open(path, "rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


def overlapping(chunks: Iterable[bytes], overlap: int) -> Iterator[tuple[int, bytes]]:
    """Pieces with their offsets, such that any `overlap` bytes in a row are whole in one."""
    end, tail = 0, b""
    for chunk in chunks:
        yield end - len(tail), tail + chunk
        end, tail = end + len(chunk), chunk[-overlap:]


def link_of(path: str) -> str:
    return os.readlink(path) if os.path.islink(path) else ""


def pack(entries: Mapping[str, Path], target: Path, *, verbatim: bool = False) -> None:
    """Store each file or folder under its name. With `verbatim`, links stay links."""
    tops = sorted(entries)
    write((found for top in tops for found in walk(top, entries[top], verbatim=verbatim)), target)


def write(files: Iterable[Found], target: Path, headers: Mapping[str, str] | None = None) -> int:
    """Returns how many were stored."""
    with tarfile.open(target, "w", pax_headers=headers) as tar:
        for found in files:
            _add(tar, *found)
        return len(tar.getmembers())


def _add(tar: tarfile.TarFile, name: str, path: str, status: os.stat_result) -> None:
    member = tarfile.TarInfo(name)
    # `make` compares dates to the nanosecond, which a float cannot hold.
    member.mtime = status.st_mtime_ns // 10**9
    member.pax_headers = {"mtime": f"{Decimal(status.st_mtime_ns).scaleb(-9):f}"}
    member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISREG(status.st_mode):
        member.size = status.st_size
        with open(path, "rb") as file:
            tar.addfile(member, file)
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
        tar.addfile(member)
    else:
        member.type = tarfile.DIRTYPE
        tar.addfile(member)


class Archive:
    """An open archive. Threads may read it at once, also after its file has been deleted."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        self.name = name or path.name
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        try:
            self.size = os.fstat(self._file.fileno()).st_size
            with tarfile.open(fileobj=self._file, mode="r:") as tar:
                self.members = [_member_of(info) for info in tar]
                self.headers = dict(tar.pax_headers)
                # `tarfile` takes a cut or a stretch of zeros for the end.
                if not 0 <= self.size - tar.offset - _END_BYTES < tarfile.RECORDSIZE:
                    raise BadArchive("a part of it is missing")
        except (tarfile.TarError, BadArchive, ArithmeticError, ValueError) as error:
            self.close()
            raise BadArchive(f"{self.name} is damaged: {error}") from error

    def chunks(self, member: Member) -> Iterator[bytes]:
        offset, end = member.offset, member.offset + member.size
        while offset < end:
            chunk = os.pread(self._file.fileno(), min(end - offset, _CHUNK_BYTES), offset)
            if not chunk:
                raise BadArchive(f"{self.name} is damaged: it ends within {member.name}")
            offset += len(chunk)
            yield chunk

    def close(self) -> None:
        self._file.close()


def _member_of(info: tarfile.TarInfo) -> Member:
    parts = [part for part in info.name.split("/") if part not in ("", ".")]
    if info.name.startswith("/") or ".." in parts or not (parts or info.isdir()):
        raise BadArchive(f"{info.name!r} in it lies outside its folder")
    name = "".join(f"/{part}" for part in parts)
    mtime_ns = int(Decimal(info.pax_headers.get("mtime", info.mtime)).scaleb(9))
    if info.isdir():
        return Member(name, stat.S_IFDIR, 0o755, mtime_ns)
    if info.issym():
        return Member(name, stat.S_IFLNK, 0o777, mtime_ns, link=info.linkname)
    if not info.isreg():
        raise BadArchive(f"{info.name!r} in it is no file, folder or symbolic link")
    mode = 0o755 if info.mode & stat.S_IXUSR else 0o644
    return Member(name, stat.S_IFREG, mode, mtime_ns, info.size, info.offset_data)
