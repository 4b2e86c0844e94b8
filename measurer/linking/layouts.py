"""The programs of builds in the layouts that trials ask for. The latest are kept."""

import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path

from measurer.files.plans import BuildPlan
from measurer.files.trees import StoredFile
from measurer.files.turns import Rest
from measurer.linking.links import Run, edited, link_again
from measurer.linking.stored import Program, programs_of
from measurer.shared.removal import remove
from measurer.shared.stored.archives import Archive, Found, walk, write

# Each layout is one open file that has been deleted, so none can be left behind.
_MOST_KEPT = 64
_MOST_BYTES = 2**30
_LEAST_KEPT = 4  # however large they are, since those take longest to link
_LINKS_TO_WAIT = 3


class Layouts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._recent: OrderedDict[object, Archive] = OrderedDict()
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
        """Without `rest`, it gives none while another slot links them. Raises `CannotLink`."""
        distinct = {each.identity: each for each in programs.values()}
        if not (archive := self._archive([*distinct.values()], seed, run, rest)):
            return {}
        linked, files = dict(zip(distinct, archive.members, strict=True)), {}
        for name, program in programs.items():
            built, member = program.file.member, linked[program.identity]
            files[name] = StoredFile(
                built._replace(size=member.size, offset=member.offset), archive
            )
        return files

    def _archive(
        self, programs: list[Program], seed: int, run: Run, rest: Rest | None
    ) -> Archive | None:
        key = (seed, *(each.identity for each in programs))
        link_s = sum(each.links.index.link_s[each.source.link] for each in programs)
        # After a pause or a pin, the slot that links may need the cores that this one holds.
        ends_at = time.monotonic() + _LINKS_TO_WAIT * link_s
        while True:
            with self._lock:
                archive = self._recent.get(key)
                if archive or key not in self._linking or time.monotonic() > ends_at:
                    self._linking.add(key)
                    break
            if rest is None:
                return None
            rest()
        try:
            archive = archive or self._link(programs, seed, run)
            self._remember(key, archive)
            return archive
        finally:
            self._linking.discard(key)

    def _link(self, programs: list[Program], seed: int, run: Run) -> Archive:
        folder = self._folder / f"link-{os.urandom(8).hex()}"
        packed = folder.with_suffix(".tar")

        def one_by_one() -> Iterator[Found]:
            for number, (_, links, source) in enumerate(programs):
                linked = link_again(links.index.links[source.link], links.read, seed, folder, run)
                (folder / "program").write_bytes(edited(linked, source.edits, folder, run))
                yield from walk(str(number), folder / "program")
                remove(str(folder))

        try:
            write(one_by_one(), packed)
            return Archive(packed)
        finally:
            remove(str(folder))
            remove(str(packed))

    def _remember(self, key: object, archive: Archive) -> None:
        with self._lock:
            self._recent[key] = archive
            self._recent.move_to_end(key)
            kept = self._recent.values()
            while len(kept) > _MOST_KEPT or (
                len(kept) > _LEAST_KEPT and sum(each.size for each in kept) > _MOST_BYTES
            ):
                self._recent.popitem(last=False)
