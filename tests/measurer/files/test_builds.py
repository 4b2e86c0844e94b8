"""A worker's builds: shared with other workers, bounded, and safe in a folder open to all."""

import os
from pathlib import Path

import pytest

from measurer.errors import Unfit
from measurer.files import build_folders
from measurer.files.build_archives import pack_step
from measurer.files.builds import Builds, DamagedBuild
from measurer.files.copies import Copy
from measurer.files.inputs import Inputs
from measurer.files.layouts import Layout
from measurer.files.visits import Visit
from measurer.files.watching import Watcher
from measurer.shared.archives import Archive
from measurer.shared.removal import remove


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.fetched = []
        self.workers = []

    def build(self, name, files=20):
        folder, copies = build_folders.path_for(name), []
        os.makedirs(folder)
        for top in ("/build", "/work"):
            copies.append(Copy(Layout(), None, None))
            copies[-1].restore(folder + top)
        for n in range(files):
            Path(folder, "build", str(n)).write_text(f"{name} content")
        pack_step(folder, *copies, (), None, self.folder / name)
        remove(folder)
        return (name,)

    def fetch(self, name):
        self.fetched.append(name)
        return Archive(self.folder / name)

    def worker(self, most_bytes=None):
        self.workers.append(Builds(self.fetch, Inputs(self.fetch, ""), Watcher(), None, most_bytes))
        return self.workers[-1]

    def on_disk(self):
        return list((self.folder / "builds").iterdir())


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv(build_folders.VARIABLE, str(tmp_path / "builds"))
    yield (machine := Machine(tmp_path))
    for worker in machine.workers:
        worker.close()


def use(worker, archives):
    worker.give_back(build := worker.take(archives, visit := Visit()), visit)
    return Path(build.product)


def test_many_builds_in_turn_are_each_laid_out_once(machine):
    builds, worker = [machine.build(f"b{n}", files=3) for n in range(40)], machine.worker()
    rounds = [[(use(worker, b) / "0").stat().st_ctime_ns for b in builds] for _ in range(2)]
    assert rounds[0] == rounds[1] and len(machine.fetched) == 40
    assert len({len(str(path)) for path in machine.on_disk()}) == 1


def test_the_disk_is_bounded_and_a_build_in_use_stays(machine):
    builds, worker = [machine.build(f"b{n}") for n in range(12)], machine.worker(500_000)
    held = worker.take(builds[0], Visit())
    for build in builds[1:] * 2:
        assert (use(worker, build) / "0").read_text() == f"{build[0]} content"
        assert len(machine.on_disk()) <= 4
    assert Path(held.product, "0").exists()


def test_two_workers_share_one_copy_and_the_last_removes_it(machine):
    build, first, second = machine.build("b"), machine.worker(), machine.worker()
    file = use(first, build) / "0"
    placed = file.stat()
    assert use(second, build) == file.parent and file.stat().st_ctime_ns == placed.st_ctime_ns
    for worker in (first, second):
        file.unlink()
        file.write_text("changed")
        assert (use(worker, build) / "0").read_text() == "b content"
    first.close()
    assert file.exists()
    second.close()
    assert machine.on_disk() == []


def test_a_build_that_trials_write_to_is_no_longer_shared(machine):
    build, worker = machine.build("b"), machine.worker()
    (use(worker, build) / "__pycache__").mkdir()
    both = worker.take(build, Visit()), worker.take(build, Visit())
    assert both[0] is both[1]
    Path(both[0].product, "scratch").touch()
    for taken in both:
        worker.give_back(taken, Visit())
    paths = [worker.take(build, Visit()).product for _ in range(3)]
    assert paths[0] == both[0].product and len(set(paths)) == 3
    assert {(len(path), len(os.listdir(path))) for path in paths} == {(len(paths[0]), 20)}


def test_a_removed_copy_is_made_again_with_no_fetch(machine):
    build, worker = machine.build("b"), machine.worker()
    remove(str(use(worker, build).parent))
    assert len(os.listdir(use(worker, build))) == 20 and machine.fetched == ["b"]


@pytest.mark.parametrize("trap", ["link", "open to all"])
def test_a_folder_that_another_user_could_have_made_is_refused(machine, tmp_path, trap):
    build, path = machine.build("b"), Path(build_folders.path_for("b"))
    (elsewhere := tmp_path / "elsewhere").mkdir(0o700)
    if trap == "link":
        path.symlink_to(elsewhere)
    else:
        path.mkdir()
        path.chmod(0o777)
    with pytest.raises(Unfit, match=path.name):
        machine.worker().take(build, Visit())
    assert not os.listdir(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: data[: len(data) // 1024 * 512],
        lambda data: data.replace(b"b content", b"b CONTENT", 1),
    ],
)
def test_a_damaged_archive_is_never_used(machine, tmp_path, damage):
    build = machine.build("b")
    (tmp_path / "b").write_bytes(damage((tmp_path / "b").read_bytes()))
    with pytest.raises(DamagedBuild):
        machine.worker().take(build, Visit())


@pytest.mark.parametrize("files", [3, 20])
def test_a_file_that_came_and_went_counts_as_written_and_a_cache_does_not(machine, files):
    archives, worker = machine.build("b", files), machine.worker()
    build = worker.take(archives, Visit())
    for _ in range(2):
        Path(build.product, "__pycache__").mkdir()
        assert not worker.was_written_to(build)
    assert not worker.was_written_to(build)
    (scratch := Path(build.product, "scratch")).touch()
    scratch.unlink()
    assert worker.was_written_to(build)
    other = machine.build("other")
    assert worker.take(other, Visit()) is not worker.take(other, Visit())
