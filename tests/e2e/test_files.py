"""Trials see their files as in the user's shell, and the machine's faults fail none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, dispatcher
from tests.support.lab import CPUS, HOLD, MARK, ONE_CPU
from tests.support.projects import needs_compilers, write_projects
from tests.support.users import USERS

PYTHON = Path(sys.base_prefix, "bin", "python3")


@needs_compilers
def test_make_decides_as_in_the_users_shell(lab):
    (source := lab.folder / "src").mkdir()
    (source / "Makefile").write_text("stale fresh: source\n\tcp source $@\n")
    for tenths, name in enumerate(["stale", "source", "fresh"]):
        (source / name).write_text(name)
        os.utime(source / name, ns=(0, 1_700_000_000 * 10**9 + tenths * 10**8))
    lab.write(
        inputs=["src"],
        build='make -C src stale fresh; cp src/stale src/fresh "$BUILD"',
        command='test "$(cat $BUILD/stale $BUILD/fresh)" = sourcefresh',
    )
    lab.run()
    os.utime(source / "source")
    lab.run()
    assert [row["attempts"] for row in lab.rows()] == [1]


@needs_compilers
@pytest.mark.parametrize("flags", [(), ("--emulate",)])
def test_a_venv_an_editable_install_and_an_rpath_work(lab, flags):
    keys = write_projects(lab.folder, PYTHON) | {"trials": 2, "max_instances": 2}
    lab.write(**keys)
    lab.run(*flags)
    rows = lab.rows()
    assert [(row["state"], row["attempts"]) for row in rows] == [("done", 1)] * 4
    assert len({row["metrics"]["length"] for row in rows}) == 1
    if not flags:
        lab.write(**keys | {"measure": keys["command"] + """; echo '{"again": 1}'"""})
        dispatcher("remeasure", "lab", lab.file)
        assert [row["metrics"] for row in lab.rows()] == [{"again": 1}] * 4


def test_damaged_archives_are_made_again(lab):
    (lab.folder / "word").write_text("word")
    keys = {
        "inputs": ["word"],
        "build": [
            f'echo {n} >> "$SYNC/builds"; cat word >> "$BUILD/words"' for n in ("first", "second")
        ],
        "command": 'test "$(cat word $BUILD/words)" = wordwordword',
    }
    lab.write(**keys)
    lab.run()
    for pattern in ("inputs/*.tar", "attempts/build-1-*/*/build.tar"):
        (archive,) = lab.filestore.glob(pattern)
        archive.write_bytes(b"")
    lab.write(**keys, trials=4)
    lab.run()
    assert [row["state"] for row in lab.rows()] == ["done"] * 4
    assert lab.lines("builds")[:2] == lab.lines("builds")[-2:] == ["first", "second"]
    assert lab.lines("builds").count("first") == 2


@pytest.mark.parametrize("cleaner", ["find . -type f -mtime +7 -delete", "rm -rf measure-*"])
def test_a_cleaned_disk_fails_no_trial_and_bends_no_number(lab, cleaner):
    (scratch := lab.folder / "scratch").mkdir()
    (data := lab.folder / "data").mkdir()
    for n in range(20):
        (data / str(n)).touch()
        os.utime(data / str(n), (10**9, 10**9))
    count = 'find data $BUILD -type f | wc -l > n; test -S "$MEASURE_WORKER_SOCKET"'
    lab.write(
        inputs=["data"],
        trials=4,
        build='cp -rp data "$BUILD"',
        command=f"{MARK}; {HOLD}; {count}",
        measure="""printf '{"files": %d}' "$(cat n)" """,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        patch.setenv("MEASURE_WORKER_BUILD_DIR", str(scratch))
        run = lab.start(*ONE_CPU)
    lab.wait_for_starts(1)
    subprocess.run(cleaner, shell=True, cwd=scratch, check=True)
    lab.open_gate()
    assert run.wait() == 3 and "something deleted its files" in lab.output_of(run)
    lab.run()
    assert [row["metrics"] for row in lab.rows()] == [{"files": 40}] * 4
    assert not list(scratch.glob("measure-*"))


def test_only_what_remeasure_needs_is_kept(lab):
    keys = {
        "snapshot": ["f"],
        "checkpoint": ["f"],
        "snapshot_period": "0.2s",
        "command": "echo > f; sleep 0.7",
    }
    lab.write(**keys, measure="echo >> $STATE/s; echo {}")
    lab.run()
    assert [path.name for path in lab.filestore.rglob("*.tar")] == ["snapshot-1.tar"]
    lab.write(**keys, measure="""echo >> $STATE/s; printf '{"n": %d}' $(wc -l < $STATE/s)""")
    dispatcher("remeasure", "lab", lab.file)
    (row,) = lab.rows()
    assert row["metrics"] == {"n": len(row["snapshots"])}
    assert [path.name for path in lab.filestore.rglob("*.tar")] == ["snapshot-1.tar"]


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two cores")
def test_a_trial_on_a_spare_copy_of_a_build_takes_no_file_from_one_on_the_first(lab):
    lab.write(
        matrix={"n": list(range(1, 61))},
        trials=1,
        build="true",
        command="echo $n > $BUILD/out; sleep 0.0$((n % 7))",
        measure="""printf '{"n": %d}' "$(cat $BUILD/out)" """,
    )
    lab.run()
    assert sorted(row["metrics"]["n"] for row in lab.rows()) == list(range(1, 61))


LEADS_TO_WORK = "mkdir src; ln -sr $BUILD src/back; echo $PWD/src > $BUILD/src; touch $BUILD/first"
LEADS_TO_PRODUCT = "echo $BUILD > prefix; ln -s $PWD/prefix $BUILD"
LATER_STEP = {"per": ["n"], "command": "touch $BUILD/own"}


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("build", "folder", "also", "trials"),
    [
        ("true", "$BUILD", "true", 1),
        ([LEADS_TO_WORK], "$(cat $BUILD/src)", "test -e back/first", 2),
        ([LEADS_TO_WORK, LATER_STEP], "$(cat $BUILD/src)", "test -e back/first", 2),
        ([LEADS_TO_PRODUCT, LATER_STEP], "$(cat $BUILD/prefix)", "true", 1),
    ],
    ids=["product", "working folder", "earlier working folder", "earlier product"],
)
def test_trials_that_write_to_one_build_at_once_never_report_each_others_numbers(
    lab, build, folder, also, trials
):
    lab.write(
        matrix={"n": [1, 2]},
        trials=trials,
        build=build,
        command=f"cd {folder}; {also}; echo $n > out; {MARK}; {HOLD}",
        measure=f"""printf '{{"n": %d}}' "$(cat {folder}/out)" """,
    )
    run = lab.start()
    lab.wait_for_starts(2)
    lab.open_gate()
    assert run.wait() == 0, lab.output_of(run)
    assert {row["attempts"] for row in lab.rows()} == {1}
    found = sorted((row["params"]["n"], row["metrics"]["n"]) for row in lab.rows())
    assert found == [("1", 1)] * trials + [("2", 2)] * trials


@pytest.mark.parametrize("prefix", USERS)
def test_a_later_step_that_patches_the_sources_is_measured_patched(lab, prefix):
    (lab.folder / "src").write_text("100")
    makefile = """printf 'all:\\n\\tcp %s/src %s/cost\\n' $PWD $BUILD > $BUILD/Makefile"""
    patch = '[ $v = old ] || echo 200 > src; make -f "$BUILD/Makefile"'
    lab.write(
        matrix={"v": ["old", "new"]},
        trials=2,
        inputs=["src"],
        build=[makefile, {"per": ["v"], "command": patch}],
        command="true",
        measure="""printf '{"cost": %d}' "$(cat $BUILD/cost)" """,
    )
    subprocess.run([*prefix, *COMMAND, "run", lab.file], check=True)
    found = {(row["params"]["v"], row["metrics"]["cost"]) for row in lab.rows()}
    assert found == {("old", 100), ("new", 200)}


@pytest.mark.parametrize("prefix", USERS)
def test_pytest_writes_in_its_build_with_no_loss_and_no_caution(lab, prefix, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn the timing off
    (lab.folder / "test_sum.py").write_text("def test_sum(benchmark): benchmark(sum, range(99))")
    pytest_command = (
        "cd $BUILD && pytest -q -p pytest_benchmark.plugin --benchmark-only "
        "--benchmark-max-time=0.01 --benchmark-json=/dev/stdout"
    )
    lab.write(
        matrix={"v": ["old", "new"]},
        trials="auto",
        max_trials=2,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1},
        inputs=["test_sum.py"],
        build='cp test_sum.py "$BUILD"',
        command=f"test ! -e $BUILD/.pytest_cache; {pytest_command}",
        harness="pytest-benchmark",
    )
    printed = subprocess.check_output([*prefix, *COMMAND, "run", lab.file])
    assert [(row["state"], row["lost_attempts"]) for row in lab.rows()] == [("done", 0)] * 4
    cautions = [line for line in printed.decode().splitlines() if "Caution" in line]
    # The tests beside this one may take its cores.
    assert [line for line in cautions if "core" not in line] == []


def test_a_step_whose_values_all_get_the_same_build_is_named(lab):
    steps = ["touch $BUILD/tool", {"per": ["v"], "command": "echo $v > conf"}]
    lab.write(matrix={"v": [1, 2]}, trials=1, build=steps, command="true")
    assert "step 2 changed nothing in $BUILD" in " ".join(lab.run().stdout.split())


def test_touch_mends_a_build_that_failed_by_its_dates(lab):
    for seconds, name in enumerate(["made", "source"]):
        (lab.folder / name).touch()
        os.utime(lab.folder / name, (10**9 + seconds,) * 2)
    lab.write(inputs=["made", "source"], trials=1, build="test made -nt source", command="true")
    assert lab.start().wait() == 1
    (lab.folder / "made").touch()
    lab.run("--retry-failed")
    assert [row["state"] for row in lab.rows()] == ["done"]
