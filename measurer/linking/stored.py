"""The links in a `build.tar`: `links/index.json`, and the copies of their inputs beside it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from measurer.files.build_archives import LINKS, StoredStep
from measurer.files.build_folders import PRODUCT, WORK
from measurer.files.plans import BuildPlan
from measurer.files.trees import StoredFile
from measurer.linking.links import Edits, Link
from measurer.shared.causes import AsBuilt

INDEX = "index.json"


class Source(msgspec.Struct, frozen=True):
    """How a program is made."""

    link: int
    edits: Edits


class Index(msgspec.Struct, kw_only=True):
    """The programs that one step stored. Their names start with `PRODUCT` or `WORK`."""

    links: list[Link] = []
    link_s: list[float] = []
    relinked: dict[str, Source] = {}
    as_built: dict[str, AsBuilt] = {}


class StoredLinks:
    def __init__(self, step: StoredStep) -> None:
        self.archive = step.archive
        self._members = {m.name: m for m in step.archive.members if m.name.startswith(LINKS)}
        self.index = Index()
        if f"{LINKS}/{INDEX}" in self._members:
            self.index = msgspec.json.decode(b"".join(self.read(INDEX)), type=Index)

    def read(self, name: str) -> Iterator[bytes]:
        return self.archive.chunks(self._members[f"{LINKS}/{name}"])


class Program(NamedTuple):
    file: StoredFile
    links: StoredLinks
    source: Source

    @property
    def identity(self) -> object:
        """The same for the copies of one program."""
        return self.links.archive.name, self.source


class Programs(NamedTuple):
    relinked: dict[str, Program]
    as_built: dict[str, AsBuilt]

    def link_s(self, names: Sequence[str]) -> float:
        links = {(self.relinked[name].links, self.relinked[name].source.link) for name in names}
        return sum(stored.index.link_s[number] for stored, number in links)


def programs_of(plan: BuildPlan) -> Programs:
    """Those that trials can reach, and that no later step has replaced."""
    programs = Programs({}, {})
    for links in map(StoredLinks, plan.steps):
        for name in (*links.index.relinked, *links.index.as_built):
            top, below = split(name)
            file = plan.trees[top].entries.get(below) if top == PRODUCT or plan.uses_work else None
            if file is None or file.archive is not links.archive:
                continue
            if source := links.index.relinked.get(name):
                programs.relinked[name] = Program(file, links, source)
            else:
                programs.as_built[name] = links.index.as_built[name]
    return programs


def split(name: str) -> tuple[str, str]:
    top = PRODUCT if name.startswith(PRODUCT) else WORK
    return top, name.removeprefix(top)
