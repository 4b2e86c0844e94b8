"""A worker's builds: shared with other workers, bounded, and safe in a folder open to all."""

import contextlib
import functools
import mmap
import os
import subprocess
from pathlib import Path

import pytest

from measurer.errors import Unfit
from measurer.files import build_archives, build_folders, copies
from measurer.files.build_archives import pack_step
from measurer.files.builds import Builds, DamagedBuild
from measurer.files.inputs import Inputs
from measurer.files.trees import FileTree
from measurer.files.turns import Turn
from measurer.files.watching import FileEvents
from measurer.shared.removal import remove
from measurer.shared.stored.archives import Archive


class WouldWait(Exception):
    pass


def would_wait():
    raise WouldWait


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.fetched = []
        self.workers = []

    def build(self, name, files=20, *, names_path=False):
        folder = build_folders.build_path(name)
        empty = {top: copies.Copy(FileTree(), None, None) for top in ("/build", "/work")}
        os.makedirs(f"{folder}/build")
        for n in range(files):
            Path(folder, "build", str(n)).write_text(f"{name} content" + folder * names_path)
        pack_step(folder, empty, self.folder / name, over=(), inputs=None, keeps_work=False)
        remove(folder)
        return (name,)

    def step(self, name, script, *, version, over=()):
        folder = build_folders.build_path(name)
        empty = {top: copies.Copy(FileTree(), None, None) for top in ("/build", "/work")}
        for top in empty:
            os.makedirs(folder + top)
        subprocess.run(["sh", "-ec", script], cwd=f"{folder}/work", check=True)
        with pytest.MonkeyPatch.context() as patch:
            header = functools.partial(build_archives.Header, version=version)
            patch.setattr(build_archives, "Header", header)
            pack_step(folder, empty, self.folder / name, over=over, inputs=None, keeps_work=False)
        remove(folder)
        return name

    def fetch(self, name):
        self.fetched.append(name)
        return Archive(self.folder / name)

    def worker(self, most_bytes=None):
        inputs = Inputs(self.fetch, "")
        self.workers.append(Builds(self.fetch, inputs, FileEvents(), None, most_bytes))
        return self.workers[-1]

    def on_disk(self):
        return list((self.folder / "builds").iterdir())


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv(build_folders.VARIABLE, str(tmp_path / "builds"))
    yield (machine := Machine(tmp_path))
    for worker in machine.workers:
        worker.close()


@contextlib.contextmanager
def using(worker, archives):
    with contextlib.ExitStack() as held:
        use = worker.take(archives, Turn(), would_wait, held)
        yield Path(use.copy.path, "build"), functools.partial(use.is_disturbed, True)


def use(worker, archives):
    with using(worker, archives) as (product, _):
        return product


def test_many_builds_in_turn_are_each_laid_out_once(machine):
    builds, worker = [machine.build(f"b{n}", files=3) for n in range(40)], machine.worker()
    rounds = [[(use(worker, b) / "0").stat().st_ctime_ns for b in builds] for _ in range(2)]
    assert rounds[0] == rounds[1] and len(machine.fetched) == 40
    assert len({len(str(path)) for path in machine.on_disk()}) == 1


def test_the_disk_is_bounded_and_a_build_in_use_stays(machine):
    builds, worker = [machine.build(f"b{n}") for n in range(12)], machine.worker(500_000)
    with using(worker, builds[0]) as (held, _):
        for build in builds[1:] * 2:
            assert (use(worker, build) / "0").read_text() == f"{build[0]} content"
            assert len(list(machine.folder.glob("builds/*/build"))) <= 4
        assert (held / "0").exists()


@pytest.mark.parametrize("names_path", [False, True])
def test_two_workers_share_one_copy_and_the_last_removes_it(machine, names_path):
    build = machine.build("b", names_path=names_path)
    first, second = machine.worker(), machine.worker()
    with using(first, build) as (one, is_disturbed), using(second, build) as (other, _):
        assert one == other and not is_disturbed()
    first.close()
    assert (one / "0").exists()
    second.close()
    assert machine.on_disk() == []


@pytest.mark.parametrize("has_looked_before", [False, True])
def test_a_worker_never_uses_what_another_workers_trial_wrote(machine, has_looked_before):
    build, first, second = machine.build("b"), machine.worker(), machine.worker()
    if has_looked_before:
        use(second, build)
    with using(first, build) as (product, is_disturbed):
        (product / "0").write_text("changed")
        assert not is_disturbed()
    assert [(use(each, build) / "0").read_text() for each in (second, first)] == ["b content"] * 2


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_that_came_and_went_disturbs_all_that_overlapped(machine, workers):
    build, first = machine.build("b"), machine.worker()
    second = first if workers == 1 else machine.worker()
    with using(first, build) as (product, one), using(second, build) as (_, other):
        (product / "scratch").touch()
        (product / "scratch").unlink()
        assert one() and other()
    with using(first, build) as (one, _), using(second, build) as (other, _):
        assert one != other and len(str(one)) == len(str(other)) == len(str(product))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_write_through_a_map_that_is_still_open_disturbs_a_reader(machine, workers):
    build, first = machine.build("b"), machine.worker()
    second = first if workers == 1 else machine.worker()
    with using(first, build) as (product, _), (product / "0").open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
        with using(second, build) as (_, is_disturbed):
            (product / "0").read_text()
            assert not is_disturbed()
        with using(second, build) as (_, is_disturbed), mapped:
            mapped[:1] = b"c"
            assert (product / "0").read_text() == "c content" and is_disturbed()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_writer_is_not_disturbed_by_an_attempt_that_takes_another_copy(machine, workers):
    build, first = machine.build("b"), machine.worker()
    with using(first, build) as (product, is_disturbed):
        (product / "new").touch()
        assert use(first if workers == 1 else machine.worker(), build) != product
        assert not is_disturbed()


@pytest.mark.parametrize("workers", [1, 2])
def test_trials_that_write_take_turns_with_a_build_that_names_its_path(machine, workers):
    build, first = machine.build("b", names_path=True), machine.worker()
    second = first if workers == 1 else machine.worker()
    (use(first, build) / "new").touch()
    for one, other in [(first, second), (second, first)] * 2:
        with using(one, build) as (product, _):
            assert str(product.parent) in (product / "0").read_text()
            (product / "new").touch(exist_ok=False)
            with pytest.raises(WouldWait):
                use(other, build)


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("names_path", [False, True])
def test_an_attempt_looks_at_few_of_many_files(machine, monkeypatch, writes, names_path):
    build, worker = machine.build("b", files=500, names_path=names_path), machine.worker()
    looked, mark_of = [], copies.mark_of
    monkeypatch.setattr(copies, "mark_of", lambda path: looked.append(path) or mark_of(path))
    for _ in range(3):
        looked.clear()
        with using(worker, build) as (product, is_disturbed):
            if writes:
                (product / "0").write_text("changed")
            assert not is_disturbed()
    assert len(looked) < 10


def test_steps_of_format_2_keep_their_own_working_folders_beside_a_newer_step(machine):
    script = "echo {0} > n; touch {0}; ln -s {1}/n ../build/{0}"
    one = machine.step(
        "one", script.format("one", "$PWD") + "; ln -s ../work ../build/up", version=2
    )
    two = machine.step("two", script.format("two", "$PWD"), version=2)
    new = machine.step("new", "ln -s $PWD ../build/new", version=3, over=(one,))
    for archives in [(one, two), (one, new, two)]:
        with using(machine.worker(), archives) as (product, _):
            texts = [(product / name).read_text() for name in ("one", "up/n", "two")]
            assert texts == ["one\n", "one\n", "two\n"]
    assert sorted(os.listdir(product / "new")) == ["n", "one"]


@pytest.mark.parametrize("trap", ["link", "open to all"])
def test_a_folder_that_another_user_could_have_made_is_refused(machine, tmp_path, trap):
    build, worker, path = machine.build("b"), machine.worker(), Path(build_folders.build_path("b"))
    (elsewhere := tmp_path / "elsewhere").mkdir(0o700)
    if trap == "link":
        path.symlink_to(elsewhere)
    else:
        path.mkdir()
        path.chmod(0o777)
    with pytest.raises(Unfit, match=path.name):
        use(worker, build)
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
        use(machine.worker(), build)
