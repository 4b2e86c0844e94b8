"""Unpacks a run's stored inputs or checkouts, and says which of their files are private."""

import contextlib
import os
import re
import stat
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

from dispatcher.config import limits, written_secrets
from dispatcher.errors import DispatcherError
from dispatcher.run.exporting.privacy import Finding, Privacy
from dispatcher.run.exporting.searching import find_in_file
from measurer.shared.scratch import scratch_folder
from measurer.shared.secrets.secret_files import keep_masks
from measurer.shared.stored.archives import Archive, BadArchive, Member, link_of, walk
from measurer.shared.stored.filestore import Filestore


def unpack(store: Filestore, path: str, folder: Path) -> set[str]:
    """Returns the names of the files in which a secret was masked when they were stored."""
    with scratch_folder("export") as scratch:
        try:
            store.download(path, copy := scratch / "stored.tar")
            masks = keep_masks(copy)
            archive = Archive(copy)
        except (FileNotFoundError, BadArchive) as error:
            raise DispatcherError(
                f"{store.url}/{path} is missing or damaged\n"
                "  -> run the experiment's file again, which stores it anew"
            ) from error
        with contextlib.closing(archive):
            # Links come last, so that nothing is written through one.
            for member in sorted(archive.members, key=lambda each: each.kind == stat.S_IFLNK):
                _write(archive, member, Path(f"{folder}{member.name}"))
    files = [member for member in archive.members if member.kind == stat.S_IFREG]
    ends = [member.offset + member.size for member in files[:-1]]
    return {files[bisect_right(ends, at)].name[1:] for at in masks if files}


def _write(archive: Archive, member: Member, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.kind == stat.S_IFDIR:
        path.mkdir(exist_ok=True)
    elif member.kind == stat.S_IFLNK:
        path.symlink_to(member.link)
    else:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode), "wb") as file:
            file.writelines(archive.chunks(member))
        os.utime(path, ns=(member.mtime_ns,) * 2)  # `make` reads them


def private_files(
    folder: Path, privacy: Privacy, masked: set[str], *, with_histories: bool
) -> Iterator[tuple[str, Finding]]:
    """Without `with_histories`, each `.git` is passed over, because it will be left out."""
    for below, path, status in walk("", folder, verbatim=True):
        name, finding = below[1:], None
        if ".git" in name.split("/")[:-1] and not with_histories:
            continue
        if with_histories and _is_history(path) and name not in privacy.allowed:
            finding = Finding("a git history, which names its authors", name)
        elif name in masked:
            finding = Finding("a secret that is written in the experiment's file")
        elif name:
            finding = privacy.find(os.fsencode(f"{os.path.basename(name)}\n{link_of(path)}"))
        if stat.S_ISREG(status.st_mode):
            finding = finding or find_in_file(Path(path), name, privacy)
        if finding:
            yield name, finding


def _is_history(path: str) -> bool:
    return os.path.isdir(f"{path}/objects") and os.path.isfile(f"{path}/HEAD")


def is_experiment_file(path: Path, source: str) -> bool:
    """Whether it is the run's own file, of which `source` is the text with secrets masked."""

    def words(text: str) -> list[str]:
        return re.sub(r"\*+", "*", written_secrets.showable(text)).split()

    if path.is_symlink() or not path.is_file() or path.stat().st_size > limits.FILE_BYTES:
        return False
    return words(path.read_text(encoding="utf-8-sig", errors="replace")) == words(source)
