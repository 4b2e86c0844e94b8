"""The programs of builds in the layouts that trials ask for. The latest are kept."""

import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

from measurer.files.plans import BuildPlan
from measurer.files.trees import StoredFile
from measurer.files.turns import Rest
from measurer.linking.links import Run, edited, link_again
from measurer.linking.stored import Program, programs_of
from measurer.shared.removal import remove
from measurer.shared.stored.archives import Archive, pack

# Each is an open file that has been deleted, so none can be left behind.
_MOST_FILES = 64
_MOST_BYTES = 2**30
_LINKS_TO_WAIT = 3


class Layouts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._recent: OrderedDict[object, StoredFile] = OrderedDict()
        self._linking: set[object] = set()
        self._programs = weakref.WeakKeyDictionary[BuildPlan, dict[str, Program]]()

    def programs_of(self, plan: BuildPlan) -> dict[str, Program]:
        with self._lock:
            if plan not in self._programs:
                self._programs[plan] = programs_of(plan).relinked
            return self._programs[plan]

    def files(
        self, programs: Mapping[str, Program], seed: int, run: Run, rest: Rest | None
    ) -> dict[str, StoredFile]:
        """Without `rest`, it leaves out those that another slot is linking. Raises `CannotLink`."""
        files = {}
        for name, program in programs.items():
            if file := self._file(program, seed, run, rest):
                member, built = file.member, program.file.member
                files[name] = StoredFile(
                    built._replace(size=member.size, offset=member.offset), file.archive
                )
        return files

    def _file(self, program: Program, seed: int, run: Run, rest: Rest | None) -> StoredFile | None:
        key = (program.links.archive.name, program.source, seed)
        # After a pause or a pin, the slot that links may need the cores that this one holds.
        ends_at = (
            time.monotonic() + _LINKS_TO_WAIT * program.links.index.link_s[program.source.link]
        )
        while True:
            with self._lock:
                file = self._recent.get(key)
                if file or key not in self._linking or time.monotonic() > ends_at:
                    self._linking.add(key)
                    break
            if rest is None:
                return None
            rest()
        try:
            file = file or self._link(program, seed, run)
            self._remember(key, file)
            return file
        finally:
            self._linking.discard(key)

    def _link(self, program: Program, seed: int, run: Run) -> StoredFile:
        folder = self._folder / f"link-{os.urandom(8).hex()}"
        link = program.links.index.links[program.source.link]
        try:
            linked = link_again(link, program.links.read, seed, folder, run)
            (folder / "program").write_bytes(edited(linked, program.source.edits, folder, run))
            pack({"program": folder / "program"}, folder / "program.tar")
            archive = Archive(folder / "program.tar")
        finally:
            remove(str(folder))
        return StoredFile(archive.members[0], archive)

    def _remember(self, key: object, file: StoredFile) -> None:
        with self._lock:
            self._recent[key] = file
            self._recent.move_to_end(key)
            files = self._recent.values()
            while len(files) > _MOST_FILES or sum(each.member.size for each in files) > _MOST_BYTES:
                self._recent.popitem(last=False)
