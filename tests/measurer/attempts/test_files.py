"""A real worker's builds, outputs and snapshots, as each kind of user."""

import os
import tarfile

import pytest

from measurer.files.inputs import LINK_FROM_BYTES
from measurer.shared.messages import Abandoned, Captured, Ended
from measurer.shared.stored.filestore import FolderStore
from measurer.shared.tasks import BuildTask
from tests.measurer.attempts.test_endings import as_root, works
from tests.measurer.stand_in import trial
from tests.support.projects import needs_compilers, write_projects
from tests.support.users import ORDINARY, as_ordinary

PYTHON = "/usr/bin/python3"


@needs_compilers
@pytest.mark.skipif(not works(PYTHON, "-m", "pip"), reason="needs Debian's python3-pip")
@pytest.mark.parametrize(
    ("prefix", "options"),
    [
        pytest.param(ORDINARY, (), marks=as_ordinary),
        pytest.param((), ("--trial-user=nobody",), marks=as_root),
    ],
)
def test_what_one_worker_built_works_on_another(boss, tmp_path, prefix, options):
    keys = write_projects(tmp_path, PYTHON)
    steps = tuple(step if isinstance(step, str) else step["command"] for step in keys["build"])
    inputs = {name: tmp_path / name for name in keys["inputs"]}
    boss.write_setup(build=steps, command=keys["command"], inputs=inputs)
    worker, made = boss.start_worker(*options, prefix=prefix), []
    for step in range(3):
        over = tuple(made[:1])
        built = boss.run(
            BuildTask(id=f"b{step}", number=1, params={"v": "a"}, step=step, builds=over)
        )
        assert built.failure is None, built.stderr
        made.append(built.archive)
    worker.terminate()
    worker.wait(30)
    boss.start_worker(*options, prefix=prefix)
    outcome = boss.run(trial("a", v="a", builds=tuple(made)))
    assert outcome.failure is None, outcome.stderr


def test_a_build_is_used_where_it_was_made_and_what_a_step_removes_stays_away(boss):
    steps = ('touch "$BUILD/old" "$BUILD/kept"', 'rm "$BUILD/old"; echo "$BUILD"')
    boss.start(build=steps, command='echo "$BUILD"; ls "$BUILD"')
    first = boss.run(BuildTask(id="b0", number=1, params={}, step=0)).archive
    second = boss.run(BuildTask(id="b1", number=1, params={}, step=1, builds=(first,)))
    assert boss.run(trial("a", builds=(first, second.archive))).stdout == f"{second.stdout}kept\n"


@as_ordinary
def test_awkward_outputs_are_kept_or_noted(boss):
    script = """mkdir -p out/shut; touch out/shut/f "out/a\N{NO-BREAK SPACE}b"; chmod 0 out/shut
    deep=out$(printf '/d%.0s' {1..1200}); mkdir -p $deep; touch $deep/f"""
    boss.write_setup(command=script, outputs=("out",))
    boss.start_worker("--slots=1", prefix=ORDINARY)
    for name in "ab":
        assert boss.run(trial(name)).failure is None
        assert boss.files_of(name) == ["outputs/out/a\N{NO-BREAK SPACE}b", "stderr"]
    notes = boss.read("b", "stderr").decode()
    assert "'out/shut' is not kept, since it cannot be read" in notes and "too long" in notes


@pytest.mark.skipif(not works("unshare", "--mount", "true"), reason="needs a mount namespace")
def test_a_disk_that_sort_fills_and_frees_fails_no_trial(boss):
    (small := boss.folder / "work").mkdir()
    mount = f'mount -t tmpfs -o size=4m tmpfs {small} && exec "$@"'
    boss.write_setup(command="seq 2000000 | sort -S 1M > /dev/null")
    worker = boss.start_worker(prefix=["unshare", "--mount", "sh", "-c", mount, "sh"])
    boss.submit(trial("a"))
    assert worker.wait(60) == 2
    assert boss.first(Ended | Abandoned).cause == "stopped"


def test_a_trial_that_fails_by_its_own_doing_still_fails(boss, tmp_path):
    (tmp_path / "input").touch()
    boss.start(command="rm -f input; seq 9 > /dev/full", inputs={"input": tmp_path / "input"})
    assert boss.run(trial("a")).failure == "exit code 1"


def test_a_snapshot_holds_one_instant(boss):
    # The files lie at the two ends of the walk, and the trial keeps them within one of each other.
    script = """mkdir s; (cd s; touch m{1..2000}); n=0
    while :; do n=$((n + 1)); echo a $n >> s/a; echo z $n >> s/z; done"""
    boss.start(command=script, snapshot=("s",), snapshot_period_s=0.25, max_total_time_s=1.5)
    assert boss.run(trial("a")).paused_s == 0
    gaps = []
    for archive in filter(None, (event.archive for event in boss.all(Captured))):
        with tarfile.open(f"{boss.store.url}/{archive}") as tar:
            lines = {file.name: len(tar.extractfile(file).readlines()) for file in tar}
        if lines.keys() >= {"s/a", "s/z"}:
            gaps.append(lines["s/a"] - lines["s/z"])
    assert gaps and set(gaps) <= {0, 1}


def test_an_archive_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    synced, target = [], tmp_path / "store" / "attempts" / "build.tar"

    def sync(file):
        synced.append((os.readlink(f"/proc/self/fd/{file}"), target.exists()))

    monkeypatch.setattr(os, "fsync", sync)
    (tmp_path / "source").touch()
    FolderStore(tmp_path / "store").upload("attempts/build.tar", tmp_path / "source")
    assert not synced[0][1]
    assert synced[1:] == [(str(folder), True) for folder in target.parents[:2]]


def test_a_relative_link_to_the_working_folder_holds_in_a_later_step(boss):
    script = "echo -n 1 > a; echo 2 > $BUILD/b; mkdir $BUILD/bin; ln -sr a $BUILD/b $BUILD/bin"
    steps = (script, "echo 3 > $BUILD/b")
    boss.start(build=steps, command="cat $BUILD/bin/a $BUILD/bin/b")
    first = boss.run(BuildTask(id="b0", number=1, params={}, step=0)).archive
    second = boss.run(BuildTask(id="b1", number=1, params={}, step=1, builds=(first,))).archive
    assert boss.run(trial("a", builds=(first, second))).stdout == "13\n"


def test_a_pattern_searches_folders_of_any_depth(boss):
    script = "touch f; mkdir -p out$(printf '/d%.0s' {1..1200})"
    boss.start(command=script, outputs=("**/f",))
    assert boss.run(trial("a")).failure is None
    assert boss.files_of("a") == ["outputs/f"]


@as_root
def test_trials_of_another_user_share_a_large_input_that_they_cannot_change(boss, tmp_path):
    (large := tmp_path / "large").write_bytes(bytes(LINK_FROM_BYTES))
    script = "chmod u+w large || stat -c %i large; rm -f large"
    boss.start("--trial-user=nobody", command=script, inputs={"large": large})
    boss.submit(trial("a"), trial("b"))
    assert boss.outcome("a").stdout == boss.outcome("b").stdout != ""
