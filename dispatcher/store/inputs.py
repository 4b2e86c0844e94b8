"""An experiment's inputs are frozen into one archive, so that every trial sees the same bytes."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from dispatcher.errors import UsageError
from measurer.shared.scratch import scratch_folder
from measurer.shared.secrets.placeholders import written_among
from measurer.shared.secrets.secret_files import mask_archive, unmask_archive
from measurer.shared.stored.archives import Archive, BadArchive, Member, pack, walk
from measurer.shared.stored.filestore import Filestore
from measurer.shared.tasks import digest_of

# Release 0.1.0 gave every input this date, so `make` took an old program for a fresh one.
_RELEASED_DATE_NS = 946_684_800 * 10**9


def digest_inputs(inputs: Mapping[str, str], filestore_url: str) -> dict[str, str]:
    """The content of each file, by its name in a trial's folder."""
    digests: dict[str, str] = {}
    for name, source in inputs.items():
        if Path(filestore_url).is_relative_to(Path(source).resolve()):
            raise UsageError(
                f"inputs: {name} holds the experiment's own results ({filestore_url})\n"
                "  -> name only what trials need, or move experiment_filestore"
            )
        try:
            digests.update(_digest(*found) for found in walk(name, Path(source)))
        except OSError as error:
            raise UsageError(
                f"inputs: cannot read {error.filename}: {error.strerror}\n"
                "  -> mend that file, or leave it out"
            ) from error
    return digests


def _digest(name: str, path: str, status: os.stat_result) -> tuple[str, str]:
    if stat.S_ISDIR(status.st_mode):
        return f"{name}/", ""
    with open(path, "rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return name, content + ("x" if status.st_mode & stat.S_IXUSR else "")


def archive_path(digests: Mapping[str, str]) -> str | None:
    return f"inputs/{digest_of(dict(digests))}.tar" if digests else None


def store_inputs(
    inputs: Mapping[str, str],
    path: str | None,
    store: Filestore,
    secrets: Mapping[str, str] | None = None,
    *,
    new_dates: bool = False,
) -> None:
    """Without `new_dates`, the archive keeps those that the files had when it was stored."""
    if path is None:
        return
    with scratch_folder("inputs") as scratch:
        archive, secrets = scratch / "inputs.tar", written_among(secrets or {})
        if new_dates or not _is_whole(path, store, archive, secrets):
            pack({name: Path(source) for name, source in inputs.items()}, archive)
            mask_archive(archive, secrets)
            store.upload(path, archive)


def _is_whole(path: str, store: Filestore, copy: Path, secrets: Mapping[str, str]) -> bool:
    """Its name is the digest of what it should hold."""
    try:
        store.download(path, copy)
        unmask_archive(copy, secrets)
        with contextlib.closing(Archive(copy)) as archive:
            if all(member.mtime_ns == _RELEASED_DATE_NS for member in archive.members):
                return False
            return archive_path(dict(_digest_member(archive, m) for m in archive.members)) == path
    except (FileNotFoundError, BadArchive):
        return False


def _digest_member(archive: Archive, member: Member) -> tuple[str, str]:
    if member.kind == stat.S_IFDIR:
        return f"{member.name[1:]}/", ""
    content = hashlib.sha256()
    for chunk in archive.chunks(member):
        content.update(chunk)
    return member.name[1:], content.hexdigest()[:32] + ("x" if member.mode & stat.S_IXUSR else "")
