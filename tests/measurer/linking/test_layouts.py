"""Slots that need the same layout link it once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from measurer.linking.layouts import Layouts
from measurer.linking.links import CannotLink, Edits, Link
from measurer.linking.stored import Index, Program, Source
from measurer.shared.stored.archives import Archive, pack

LINK = Link(
    linker="link", is_go=True, arguments=(), files={}, variables={}, output="out/p", result=""
)


class Slots:
    """The first link lasts until the test lets it end."""

    def __init__(self, folder, link_s):
        (folder / "built").write_text("as built")
        pack({"built": folder / "built"}, folder / "built.tar")
        archive = Archive(folder / "built.tar")
        index = Index(links=[LINK], link_s=[link_s])
        links = SimpleNamespace(archive=archive, index=index, read=None)
        file = SimpleNamespace(member=archive.members[0])
        self.programs = {"p": Program(file, links, Source(0, Edits()))}
        self.layouts, self.links, self.first_fails = Layouts(folder), 0, False
        self.began, self.may_end = threading.Event(), threading.Event()

    def run(self, folder, arguments):
        self.links += 1
        number = self.links
        if number == 1:
            self.began.set()
            assert self.may_end.wait(60)
            if self.first_fails:
                raise CannotLink
        (folder / LINK.output).write_text(f"link {number}")

    def get(self, rest):
        files = self.layouts.files(self.programs, 7, self.run, rest).values()
        return [b"".join(file.archive.chunks(file.member)) for file in files]


@pytest.mark.parametrize(("first_fails", "expected"), [(False, b"link 1"), (True, b"link 2")])
def test_a_slot_waits_for_the_link_of_another(tmp_path, first_fails, expected):
    slots = Slots(tmp_path, link_s=600)
    slots.first_fails = first_fails
    with ThreadPoolExecutor() as pool:
        pool.submit(slots.get, None)
        assert slots.began.wait(60)
        assert slots.get(None) == []
        assert slots.get(slots.may_end.set) == [expected]


def test_a_slot_does_not_wait_for_ever(tmp_path):
    slots = Slots(tmp_path, link_s=0.001)
    with ThreadPoolExecutor() as pool:
        pool.submit(slots.get, None)
        assert slots.began.wait(60)
        assert slots.get(lambda: None) == [b"link 2"]
        slots.may_end.set()
