"""`build.tar`: what one step changed in `$BUILD` and in the working folder.

In format 3 the steps have one working folder, and in format 2 each has its own. Format 1 has no
header, and holds all of `$BUILD`.
"""

import os
import stat
import tarfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from measurer.errors import Unfit
from measurer.files.build_folders import NAME, PRODUCT, WORK
from measurer.files.copies import Copy
from measurer.files.mentions import Mention, mentions_in
from measurer.shared.stored.archives import (
    Archive,
    BadArchive,
    Found,
    Member,
    chunks_of,
    link_of,
    walk,
    write,
)
from measurer.shared.stored.versions import check_version

LINKS = "/links"  # beside `PRODUCT` and `WORK`: what is needed to link the programs again

_VERSION = 3
_HEADER = "MEASURE.build"


class Header(msgspec.Struct, frozen=True, kw_only=True):
    version: int = _VERSION
    folder: str  # where it was made
    over: tuple[str, ...]  # the archives of the earlier steps that it saw
    removed: tuple[str, ...]
    keeps_work: bool
    inputs: str | None
    checksum: int  # of the files' content
    inherits_path: bool = False  # from the step before, which no other variant shares
    origins: tuple[tuple[str, str], ...] = ()  # format 2: other paths of earlier working folders


def pack_step(
    folder: str,
    copies: Mapping[str, Copy],
    target: Path,
    *,
    over: Sequence[str],
    inputs: str | None,
    keeps_work: bool,
    inherits_path: bool = False,
    links_of: Callable[[Sequence[Found]], list[Found]] | None = None,
) -> bool:
    """Store what differs from the copies' trees. Return whether the step changed `$BUILD`."""
    files, removed = _changes(folder, PRODUCT, copies[PRODUCT])
    has_changes = bool(removed) or any(_is_news(found, copies[PRODUCT]) for found in files)
    if keeps_work := keeps_work or any(map(_leads_to_work, files)):
        more_files, more_removed = _changes(folder, WORK, copies[WORK])
        files, removed = files + more_files, removed + more_removed
    files += links_of(files) if links_of else []
    checksum = 0
    for found in files:
        for chunk in chunks_of(found.path):
            checksum = zlib.crc32(chunk, checksum)
    header = Header(
        folder=folder,
        over=tuple(over),
        removed=tuple(os.fsencode(name).decode("latin-1") for name in removed),
        keeps_work=keeps_work,
        inputs=inputs,
        checksum=checksum,
        inherits_path=inherits_path,
    )
    # Padded, so that a small archive that turned to zeros is not an empty one of format 1.
    write(files, target, {_HEADER: msgspec.json.encode(header).decode().ljust(tarfile.RECORDSIZE)})
    return has_changes


def _changes(folder: str, top: str, copy: Copy) -> tuple[list[Found], list[str]]:
    is_there = os.path.isdir(folder + top) and not os.path.islink(folder + top)
    found = list(walk(top[1:], folder + top, verbatim=True)) if is_there else []
    names = {file.name[len(top) - 1 :]: file for file in found}
    changed = [f for name, f in names.items() if not name or not copy.is_as_placed(name, f.path)]
    return changed, [top + name for name in copy.tree.entries if name not in names]


def _is_news(found: Found, product: Copy) -> bool:
    """Python's caches do not count, nor does a file that an earlier step made again."""
    name = f"/{found.name}".removeprefix(PRODUCT)
    if entry := product.tree.entries.get(name):
        is_folder = stat.S_ISDIR(found.status.st_mode)
        if is_folder or found.status.st_mtime_ns == entry.member.mtime_ns:
            return False
    return "/__pycache__" not in name


def _leads_to_work(found: Found) -> bool:
    """An editable install does, and so does an rpath into cmake's own tree."""
    mentions = mentions_in(f"/{found.name}", link_of(found.path), chunks_of(found.path))
    return any(mention.is_of_work for mention in mentions)


class StoredStep:
    """The archive of one step, checked. It is closed when no build refers to it."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.header = header = _header_of(archive)
        self.has_links = False
        self.mentions: dict[str, set[Mention]] = {}
        if header and header.version == 2:
            archive.members = [_with_absolute_link(each, header.folder) for each in archive.members]
        for member in archive.members if header else ():
            if member.name.startswith(LINKS):
                self.has_links = True
            elif found := mentions_in(member.name, member.link, archive.chunks(member)):
                self.mentions[member.name] = found


def _with_absolute_link(member: Member, folder: str) -> Member:
    """In format 2, the working folder beside `$BUILD` may be that of another step."""
    target = os.path.normpath(f"{os.path.dirname(member.name)}/{member.link}")
    is_across = member.link.startswith("..") and target.split("/")[1] != member.name.split("/")[1]
    return member._replace(link=folder + target) if is_across else member


def _header_of(archive: Archive) -> Header | None:
    if (text := archive.headers.get(_HEADER)) is None:
        return None

    def refusal(found: int) -> Unfit:
        known = f"this worker reads up to format {_VERSION}; upgrade it"
        return Unfit(f"the build {archive.name} has format {found}, and {known}")

    try:
        check_version(text, "version", _VERSION, refusal)
        header = msgspec.json.decode(text, type=Header)
    except ValueError as error:
        raise BadArchive(f"{archive.name} is damaged: {error}") from error
    checksum = 0
    for member in archive.members:
        for chunk in archive.chunks(member):
            checksum = zlib.crc32(chunk, checksum)
    if checksum != header.checksum or not NAME.fullmatch(os.path.basename(header.folder)):
        raise BadArchive(f"{archive.name} is damaged: its content is not what was stored")
    return header
