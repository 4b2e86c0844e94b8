"""Layouts cover every place in a cache line, and change nothing else about a program."""

import subprocess
from collections import Counter
from random import Random

import pytest

from measurer.linking import elf, padding
from measurer.linking.links import CannotLink, Link, link_again
from tests.examples.running import needs

pytestmark = needs("gcc")


def compiled(folder, source, *flags):
    command = ["gcc", "-O2", *flags, "-xc", "-", "-o", folder / "out"]
    subprocess.run(command, input=source.encode(), check=True)
    return (folder / "out").read_bytes()


@pytest.mark.parametrize("unused", ["", "int unused(int x) { return x * x * x + 7; }"])
def test_the_next_object_starts_anywhere_in_a_line_whatever_this_one_holds(tmp_path, unused):
    original, ends = compiled(tmp_path, f"int f(void) {{ return 1; }} {unused}", "-c"), Counter()
    for seed in range(2000):
        padding.pad(data := bytearray(original), Random(seed))
        text = elf.section(data, b".text")
        assert data[text.span].startswith(elf.content(original, b".text"))
        ends[text.size % 64 // 16] += 1
    assert all(420 < ends[quarter] < 580 for quarter in range(4))


def test_a_layout_keeps_the_stack_from_being_executable(tmp_path):
    main = compiled(tmp_path, "int main(void) { return 0; }", "-c")
    (tmp_path / "first.o").write_bytes(padding.first_object(main, Random(1)))
    subprocess.run(["gcc", "-Wl,--fatal-warnings", "first.o", "out"], cwd=tmp_path, check=True)
    segments = subprocess.check_output(["readelf", "-lW", tmp_path / "a.out"], text=True)
    assert " RW " in next(line for line in segments.splitlines() if "GNU_STACK" in line)


@pytest.mark.parametrize("content", [b"", b"INPUT(a.o)", elf.MAGIC_64 + b"\0" * 10 + b"\1\0\xff"])
def test_a_file_that_is_no_object_stays_as_it_is(content):
    padding.pad(data := bytearray(content), Random(1))
    assert data == content


def test_a_link_writes_nothing_outside_its_folder(tmp_path):
    fields = {"linker": "ld", "is_go": False, "arguments": (), "variables": {}, "result": ""}
    link = Link(files={"../a.o": "copy"}, output="prog", **fields)
    with pytest.raises(CannotLink):
        link_again(link, lambda _: [b""], 1, tmp_path / "link", lambda *_: None)
    assert not [*tmp_path.iterdir()]
