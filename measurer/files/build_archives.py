"""`build.tar`: what one step changed in `$BUILD` and, if that names it, in its working folder.

Format 1 has no header, and holds all of `$BUILD`.
"""

import mmap
import os
import stat
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from measurer.errors import Unfit
from measurer.files.build_folders import NAME, PRODUCT, WORK
from measurer.files.copies import Copy
from measurer.files.inputs import Inputs
from measurer.files.layouts import Layout, Moves
from measurer.shared.archives import Archive, BadArchive, Found, walk, write
from measurer.shared.versions import check_version

_VERSION = 2
_HEADER = "MEASURE.build"

Pairs = Sequence[tuple[str, str]]


class LeadsToCopy(Exception):
    """Takes the name of a file with a path that `origins` cannot put right."""


class Header(msgspec.Struct, frozen=True, kw_only=True):
    version: int = _VERSION
    folder: str  # where it was made
    over: tuple[str, ...]  # the archives of the earlier steps that it saw
    removed: tuple[str, ...]
    keeps_work: bool
    inputs: str | None
    checksum: int  # of the files' content
    origins: tuple[tuple[str, str], ...] = ()  # of the copies of working folders that it saw


def pack_step(
    folder: str,
    product: Copy,
    work: Copy,
    over: Sequence[str],
    inputs: str | None,
    target: Path,
    origins: Pairs = (),
) -> bool:
    """Returns whether the step changed anything in `$BUILD`."""
    files, removed = _changes(folder, PRODUCT, product)
    has_changes = bool(removed) or any(_is_news(found, product) for found in files)
    # An editable install, or an rpath into cmake's own tree, points back at the working folder.
    if keeps_work := any(_names(found, folder + WORK) for found in files):
        more_files, more_removed = _changes(folder, WORK, work)
        files, removed = files + more_files, removed + more_removed
    for found in files:
        if any(_holds(found, f"../{os.path.basename(copy)}") for copy, _ in origins):
            raise LeadsToCopy(found.path)
    checksum = 0
    for found in files:
        if stat.S_ISREG(found.status.st_mode):
            with open(found.path, "rb") as file:
                while chunk := file.read(2**20):
                    checksum = zlib.crc32(chunk, checksum)
    header = Header(
        folder=folder,
        over=tuple(over),
        removed=tuple(os.fsencode(name).decode("latin-1") for name in removed),
        keeps_work=keeps_work,
        inputs=inputs,
        checksum=checksum,
        origins=tuple(origins),
    )
    # Padded, so that a small archive that turned to zeros is not an empty one of format 1.
    write(files, target, {_HEADER: msgspec.json.encode(header).decode().ljust(tarfile.RECORDSIZE)})
    return has_changes


def _changes(folder: str, top: str, copy: Copy) -> tuple[list[Found], list[str]]:
    is_there = os.path.isdir(folder + top) and not os.path.islink(folder + top)
    found = list(walk(top[1:], folder + top, verbatim=True)) if is_there else []
    names = {file.name[len(top) - 1 :]: file for file in found}
    changed = [f for name, f in names.items() if not name or not copy.is_as_placed(name, f.path)]
    return changed, [top + name for name in copy.layout.entries if name not in names]


def _is_news(found: Found, product: Copy) -> bool:
    """Running Python leaves caches, and with them new dates on their folders."""
    name = f"/{found.name}".removeprefix(PRODUCT)
    was_folder = stat.S_ISDIR(found.status.st_mode) and name in product.layout.children
    return not was_folder and "/__pycache__" not in name


def _names(found: Found, path: str) -> bool:
    if stat.S_ISLNK(found.status.st_mode):
        link = os.path.join(os.path.dirname(found.path), os.readlink(found.path))
        return os.path.normpath(link).startswith(path)
    return _holds(found, path)


def _holds(found: Found, path: str) -> bool:
    if not stat.S_ISREG(found.status.st_mode) or not found.status.st_size:
        return False
    with open(found.path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(os.fsencode(path)) >= 0


class Step:
    """The archive of one step, checked."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.header = _header_of(archive)

    def lay_product(self, layout: Layout, folder: str, moves: Pairs = ()) -> None:
        """At another build's path, what names its own `$BUILD` has to name that one."""
        if self.header is None:
            layout.lay(self.archive)
        else:
            self._lay(layout, PRODUCT, folder, moves)

    def work(self, inputs: Inputs, folder: str, moves: Pairs = ()) -> Layout:
        assert self.header
        layout = inputs.layout(self.header.inputs).copy()
        self._lay(layout, WORK, folder, moves)
        return layout

    def _lay(self, layout: Layout, top: str, folder: str, moves: Pairs) -> None:
        assert self.header
        made_at, removed = self.header.folder, self.header.removed
        wanted = [*self.header.origins, (made_at + PRODUCT, folder + PRODUCT), *moves]
        pairs = tuple(
            (old, new)
            for old, new in dict.fromkeys(wanted)
            if old != new and len(os.fsencode(old)) == len(os.fsencode(new))
        )
        for name in removed:
            if name.startswith(top):
                layout.drop(os.fsdecode(name.encode("latin-1")).removeprefix(top))
        layout.lay(self.archive, top, Moves(made_at, pairs) if pairs else None)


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
