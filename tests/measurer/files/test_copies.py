"""What one attempt changes no later one sees, and finding that out does not walk the files."""

import os
import subprocess
from pathlib import Path

import pytest

from measurer.files import copies
from measurer.files.copies import Copy
from measurer.files.trees import FileTree
from measurer.files.watching import FileEvents
from measurer.shared.removal import remove
from measurer.shared.stored.archives import Archive, pack

VANDALS = [
    "chmod u+w a/1; printf X 1<> a/1",
    "cp -p a/1 ../kept; chmod u+w a/1; printf X 1<> a/1; chmod u-w a/1; touch -r ../kept a/1",
    "ln a/2 ../link; chmod u+w ../link; echo X > ../link; chmod u-w ../link; rm -f ../link",
    "rm -f a/3; mkdir a/3; touch new a/deep/new",
    "mv a c; mv b a; mv c b",
    "mv a ../away; touch ../away/deep/new; mv ../away a",
    "rm -rf a; mkdir -p a/deep",
    "touch a/deep/again",
    "rm -rf b; ln -s ../source/b b",
    "touch a a/4; chmod 0 a/deep a",
    "ln -sfn b/1 link",
    'rm -rf "$PWD"; mkdir "$PWD"',
    "touch new",
]


def listing(folder):
    found = {}
    for path in (folder, *folder.rglob("*")):
        status = path.lstat()
        content = path.is_file() and path.read_text()
        found[path.relative_to(folder)] = (status.st_mode, status.st_mtime_ns, content)
    return found


@pytest.fixture
def tree(tmp_path):
    source = tmp_path / "source"
    for top in "ab":
        (source / top / "deep").mkdir(parents=True)
        for n in range(50):
            (source / top / str(n)).write_text(f"{top}{n}")
            os.utime(source / top / str(n), (1000, 1000))
    (source / "link").symlink_to("a/1")
    pack({path.name: path for path in source.iterdir()}, tmp_path / "all.tar", verbatim=True)
    archive = Archive(tmp_path / "all.tar")
    yield FileTree(archive)
    archive.close()


@pytest.fixture
def looks(monkeypatch):
    looked, mark_of = [], copies.mark_of
    monkeypatch.setattr(copies, "mark_of", lambda path: looked.append(path) or mark_of(path))
    return looked


@pytest.mark.parametrize("watches", [0, 30, 1000])
def test_every_change_is_put_right_however_few_watches_there_are(tree, tmp_path, watches):
    copy, folder = Copy(tree, FileEvents(watches), None), tmp_path / "copy"
    copy.restore(str(folder))
    first, source = listing(folder), listing(tmp_path / "source")
    for script in VANDALS:
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
        copy.restore(str(folder))
        assert listing(folder) == first, script
    assert listing(tmp_path / "source") == source


@pytest.mark.parametrize("watches", [0, 30, 1000])
def test_every_change_to_a_shared_copy_is_noticed(tree, tmp_path, watches):
    for n, script in enumerate(VANDALS):
        folder = str(tmp_path / f"copy-{n}")
        Copy(tree, None, None, writable=True).restore(folder)
        (copy := Copy(tree, FileEvents(watches), None, writable=True)).adopt(folder)
        listing(Path(folder))
        assert not copy.has_changed(folder, closely=False)
        subprocess.run(
            ["sh", "-ec", script.replace("../away", f"../away-{n}")], cwd=folder, check=True
        )
        assert copy.has_changed(folder, closely=False), script


def test_only_what_was_touched_is_looked_at(tree, tmp_path, looks):
    copy, folder = Copy(tree, FileEvents(), None), tmp_path / "copy"
    copy.restore(str(folder))
    for _ in range(3):
        (folder / "a" / "out").write_text((folder / "a" / "1").read_text())
        looks.clear()
        copy.restore(str(folder))
        assert len(looks) <= 5 and not (folder / "a" / "out").exists()


def test_a_change_is_found_after_the_queue_of_events_has_overflowed(tree, tmp_path):
    copy, folder = Copy(tree, events := FileEvents(), None), tmp_path / "copy"
    copy.restore(str(folder))
    first = listing(folder)
    for n in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(folder / "a" / str(n % 2))
    (folder / "b" / "1").unlink()
    copy.restore(str(folder))
    assert events.overflows and listing(folder) == first


def test_folders_of_any_depth_are_removed(tmp_path):
    here = os.open(tmp_path, os.O_RDONLY)
    for _ in range(1200):
        os.mkdir("level", dir_fd=here)
        above, here = here, os.open("level", os.O_RDONLY, dir_fd=here)
        os.close(above)
    os.fchmod(here, 0)
    os.close(here)
    remove(str(tmp_path / "level"))
    assert not os.listdir(tmp_path)


def test_a_restore_that_fails_half_way_forgets_nothing(tmp_path, monkeypatch):
    copy, folder, remove = Copy(FileTree(), None, None), tmp_path / "copy", copies.remove
    copy.restore(str(folder))
    for name in "ab":
        (folder / name).touch()

    def remove_only_one(path):
        if len(list(folder.iterdir())) == 1:
            raise OSError("another has just written there")
        remove(path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="just written"):
        patch.setattr(copies, "remove", remove_only_one)
        copy.restore(str(folder))
    copy.restore(str(folder))
    assert not os.listdir(folder)
