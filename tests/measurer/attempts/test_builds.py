"""Steps behave as in one shell, and no attempt's number rests on what another wrote."""

import os
import sys

import pytest
from msgspec.structs import replace

from measurer.files.inputs import LINK_FROM_BYTES
from measurer.shared.messages import Abandoned, Captured, Checkpointed, Spawned, Started
from measurer.shared.results import Row
from measurer.shared.tasks import BuildTask
from tests.measurer.stand_in import trial
from tests.support.projects import needs_compilers
from tests.support.users import USERS

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
each_user = pytest.mark.parametrize("prefix", USERS)

NAMES_ITS_PATH = "echo $BUILD > $BUILD/path"
# Tells that it has started, and waits for the test.
HOLD = "echo > $SHARED/$TRIAL_ID; until [ -e $SHARED/go ]; do sleep 0.02; done"


def start(boss, prefix=(), **recipe):
    boss.write_setup(**recipe)
    return boss.start_worker(prefix=prefix)


def first_step(boss):
    outcome = boss.run(BuildTask(id="first", number=1, params={}, step=0))
    assert outcome.failure is None, outcome.stderr
    return (outcome.archive,)


def both_steps(boss, *values):
    """The archives for each value of the axis `v`, which only the second step is `per`."""
    first, task = first_step(boss), BuildTask(id="first", number=1, params={}, step=0)
    for v in values:
        boss.submit(
            replace(task, id=f"b-{v}", params={"v": v}, step=1, builds=first, earlier=(task,))
        )
    assert [boss.outcome(f"b-{v}").failure for v in values] == [None] * len(values)
    return {v: (*first, boss.outcome(f"b-{v}").archive) for v in values}


def run_at_once(boss, **builds):
    """What each prints. They have to be in `HOLD` together."""
    for name, archives in builds.items():
        boss.submit(trial(name, v=name, builds=archives))
    for name in builds:
        boss.line(name)
    boss.touch("go")
    return [boss.outcome(name).stdout for name in builds]


@two_cores
@each_user
@pytest.mark.parametrize("build", ["true", NAMES_ITS_PATH], ids=["anywhere", "at its path"])
def test_two_trials_that_write_one_file_each_report_their_own_value(boss, prefix, build):
    script = "until [ -e $SHARED/a -a -e $SHARED/b ]; do echo > $SHARED/$v; sleep 0.02; done"
    script += f"; echo $v >> $BUILD/out; {HOLD}; cat $BUILD/out"
    start(boss, prefix, build=(build,), command=script)
    built = first_step(boss)
    assert run_at_once(boss, a=built, b=built) == ["a\n", "b\n"]


@two_cores
@each_user
def test_long_trials_that_write_start_again_without_running_to_their_end(boss, prefix):
    script = """echo >> $SHARED/$v; until [ -e $SHARED/a -a -e $SHARED/b ]; do sleep 0.02; done
    echo $v > $BUILD/out
    until [ $(cat $SHARED/{a,b} | wc -l) = 4 ]; do sleep 0.02; done; cat $BUILD/out"""
    start(boss, prefix, build=("true",), command=script)
    built = first_step(boss)
    assert run_at_once(boss, a=built, b=built) == ["a\n", "b\n"]


@two_cores
def test_a_disturbed_trial_drops_its_outputs_and_starts_again_in_another_folder(boss):
    script = f"echo $PWD $TMPDIR >> $SHARED/paths; touch $BUILD/$v; {HOLD}; cp $BUILD/? ."
    script = f"echo > $SHARED/$v; until [ -e $SHARED/a -a -e $SHARED/b ]; do :; done; {script}"
    script += "; cp $TRIAL_PARAMS $TMPDIR"
    start(boss, build=("true",), command=script, outputs=("?",))
    built = first_step(boss)
    run_at_once(boss, a=built, b=built)
    assert [boss.files_of(name) for name in "ab"] == [["outputs/a"], ["outputs/b"]]
    assert len(set(boss.line("paths").split())) == 8


@two_cores
@pytest.mark.parametrize("key", ["snapshot", "checkpoint"])
def test_a_trial_that_is_disturbed_before_its_first_capture_is_not_lost(boss, key):
    script = f"{HOLD}; echo $v >> $BUILD/out; tee seen < $BUILD/out"
    start(boss, build=("true",), command=script, **{key: ("seen",)})
    built = first_step(boss)
    assert run_at_once(boss, a=built, b=built) == ["a\n", "b\n"]
    assert len(boss.all(Captured)) == (2 if key == "snapshot" else 0)


@two_cores
def test_a_disturbed_trial_goes_on_from_a_checkpoint_that_is_older_than_the_write(boss):
    script = f"""[ ! -e saved ] || exec cat saved; echo clean > saved; {HOLD}
    echo $v >> $BUILD/out; cp $BUILD/out saved; sleep 600"""
    start(boss, build=("true",), command=script, checkpoint=("saved",), snapshot_period_s=0.1)
    built = first_step(boss)
    for name in "ab":
        boss.submit(trial(name, v=name, builds=built))
        boss.line(name)
        boss.first(Checkpointed, name)
    boss.touch("go")
    for name in "ab":
        assert not boss.first(Abandoned, name).damaged_checkpoint
        last = boss.all(Checkpointed, name)[-1].checkpoint
        assert boss.run(trial(f"{name}2", v=name, builds=built, restore=last)).stdout == "clean\n"


@two_cores
@each_user
def test_trials_that_import_uncompiled_python_run_at_once(boss, prefix):
    build = f"{NAMES_ITS_PATH}; echo 'print(7)' > $BUILD/seven.py"
    script = f"cd $BUILD; {sys.executable} -S -c 'import seven'; {HOLD}; ls"
    start(boss, ("env", "-u", "PYTHONDONTWRITEBYTECODE", *prefix), build=(build,), command=script)
    built = first_step(boss)
    assert run_at_once(boss, a=built, b=built) == ["7\npath\nseven.py\n"] * 2


def test_a_path_in_compressed_data_still_leads_to_the_build_after_later_steps(boss):
    steps = ("echo $BUILD | gzip > $BUILD/z", "touch $(gunzip < $BUILD/z)/two", "touch $BUILD/x")
    start(boss, build=steps, command="ls $(gunzip < $BUILD/z)")
    tasks = [BuildTask(id=f"s{step}", number=1, params={}, step=step) for step in range(3)]
    built = ()
    for task in tasks:
        outcome = boss.run(replace(task, builds=built, earlier=tuple(tasks[: task.step])))
        assert outcome.failure is None, outcome.stderr
        built += (outcome.archive,)
    assert boss.run(trial("a", builds=built)).stdout == "two\nx\nz\n"


@each_user
def test_a_zip_that_holds_the_path_stays_whole_under_a_later_step(boss, prefix):
    python = f"{sys.executable} -S"
    write = "import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'w').writestr('path', sys.argv[1])"
    read = "import sys, zipfile; print(zipfile.ZipFile(sys.argv[1]).read('path').decode())"
    steps = (f'{python} -c "{write}" $BUILD/z', "touch $BUILD/$v")
    script = f'zip=$({python} -c "{read}" $BUILD/z); ls $(dirname $zip)'
    start(boss, prefix, build=steps, command=script)
    for v, archives in both_steps(boss, "a", "b").items():
        assert boss.run(trial(v, builds=archives)).stdout == f"{v}\nz\n"


@two_cores
@each_user
def test_a_trial_may_lock_and_write_in_a_build_as_cargo_does(boss, prefix):
    build = f"{NAMES_ITS_PATH}; touch $BUILD/.cargo-lock"
    script = """cd $(cat $BUILD/path); exec 9<> .cargo-lock; flock -n 9 || echo blocked
    echo > $SHARED/$v; until [ -e $SHARED/a -a -e $SHARED/b ]; do sleep 0.02; done"""
    start(boss, prefix, build=(build,), command=script)
    built = first_step(boss)
    assert run_at_once(boss, a=built, b=built) == ["", ""]


@two_cores
@each_user
def test_a_large_input_that_one_trial_changes_stays_whole_for_the_others(boss, tmp_path, prefix):
    (large := tmp_path / "large").write_bytes(bytes(LINK_FROM_BYTES))
    hide = "touch -r large date; chmod u+w large; echo z 1<> large; chmod u-w large"
    script = f"if [ $v = b ]; then {hide}; touch -r date large; fi; {HOLD}; tr -d '\\0' < large"
    start(boss, prefix, command=script, inputs={"large": large})
    boss.submit(trial("a", v="a"))
    boss.line("a")
    assert run_at_once(boss, b=()) == ["z\n"] and boss.outcome("a").stdout == ""
    assert [boss.run(trial(name, v=name)).stdout for name in "cd"] == ["", ""]


@each_user
def test_a_file_may_be_larger_than_the_workers_address_space(boss, prefix):
    limited = (
        *prefix,
        "prlimit",
        f"--as={300 * 2**20}",
        "env",
        "TOKEN=not-in-any-file",
        "MALLOC_ARENA_MAX=1",
    )
    build = ("truncate -s 300M $BUILD/large",)
    start(boss, limited, build=build, command="stat -c %s $BUILD/large", secrets=("TOKEN",))
    assert boss.run(trial("a", builds=first_step(boss))).stdout == f"{300 * 2**20}\n"


def test_a_later_step_goes_on_in_the_working_folder_of_the_earlier_one(boss):
    steps = ("mkdir src; echo -n 1 > src/n", "echo $v >> src/n; cp src/n $BUILD")
    start(boss, build=steps, command="cat $BUILD/n")
    for v, archives in both_steps(boss, "a", "b").items():
        assert boss.run(trial(v, builds=archives)).stdout == f"1{v}\n"


RANDOM = "od -An -N16 -tx8 /dev/urandom"


@two_cores
def test_variants_over_a_step_that_names_its_path_run_at_once_on_the_same_data(boss):
    first = f"{RANDOM} > $BUILD/data; echo $PWD > $BUILD/work; echo ${{v:-none}} $BUILD > seen"
    script = f"{HOLD}; cd $(cat $BUILD/work); cat own seen $BUILD/data"
    start(boss, build=(first, "echo $v > own"), command=script)
    a, b = (text.split() for text in run_at_once(boss, **both_steps(boss, "a", "b")))
    assert (a[:2], b[:2]) == (["a", "none"], ["b", "none"]) and a[3:] == b[3:] != []


@needs_compilers
def test_a_program_with_an_rpath_is_made_again_for_each_variant(boss):
    library = 'echo "int n(void) { return ${v:-0}; }" | cc -shared -x c - -o libn.so'
    main = "echo 'int n(void); int main(void) { return n(); }' > main.c"
    link = "cc main.c -L. -ln -Wl,-rpath,$PWD -o $BUILD/main"
    script = "$BUILD/main || echo $? $BUILD"
    start(boss, build=(f"{library}; {main}; {link}", library), command=script)
    builds = both_steps(boss, "1", "2")
    one, two = (boss.run(trial(v, builds=builds[v])).stdout.split() for v in "12")
    assert (one[0], two[0]) == ("1", "2") and one[1] != two[1]


def test_variants_get_the_same_random_data_from_a_file_that_also_names_its_path(boss):
    steps = (f"echo $BUILD $({RANDOM}) > $BUILD/data", "echo $v > $BUILD/own")
    start(boss, build=steps, command="read path data < $BUILD/data; cat $path/own; echo $data")
    builds = both_steps(boss, "a", "b")
    names = [f"{v}{n}" for n in range(10) for v in "ab"]
    for name in names:
        boss.submit(trial(name, builds=builds[name[0]]))
    printed = [boss.outcome(name).stdout.split("\n") for name in names]
    assert [lines[0] for lines in printed] == ["a", "b"] * 10
    assert len({lines[1] for lines in printed}) == 1
    assert "build/data came out differently" in boss.outcome("b-a").stderr


def test_steps_that_did_not_see_each_other_both_find_the_whole_build_at_their_paths(boss):
    steps = ("echo $BUILD > $BUILD/one", "echo $BUILD > $BUILD/two; echo $v > $BUILD/v")
    start(boss, build=steps, command="cat $(cat $BUILD/one)/v; ls $(cat $BUILD/two)/one >&2")
    first = first_step(boss)
    for v in "ab":
        second = boss.run(BuildTask(id=f"b-{v}", number=1, params={"v": v}, step=1)).archive
        outcome = boss.run(trial(v, builds=(*first, second)))
        assert (outcome.failure, outcome.stdout) == (None, f"{v}\n")


@two_cores
@needs_compilers
def test_debugging_information_ties_a_build_to_no_path(boss):
    build = "echo 'int main(void) {}' > main.c; cc -g -c main.c; cc main.o -o $BUILD/main"
    script = f"$BUILD/main; echo $v > $BUILD/out; {HOLD}; cat $BUILD/out"
    start(boss, build=(build,), command=script)
    built = first_step(boss)
    boss.touch("go")
    boss.run(trial("writer", v="writer", builds=built))
    (boss.shared / "go").unlink()
    assert run_at_once(boss, a=built, b=built) == ["a\n", "b\n"]


def test_a_parent_that_waits_lets_its_child_have_the_path_and_keeps_its_own_files(boss):
    script = """cd $(cat $BUILD/path); echo $v >> out
    [ $v = child ] || measure-worker wait $(measure-worker spawn v=child) > /dev/null
    cat $PWD/out"""
    start(boss, build=(NAMES_ITS_PATH,), command=script, axes=("v",))
    built = first_step(boss)
    boss.run(trial("writer", v="child", builds=built))
    boss.submit(trial("parent", v="parent", builds=built))
    child = boss.first(Spawned, "parent").child
    assert boss.run(trial(child, v="child", builds=built)).stdout == "child\n"
    boss.order(rows=(Row(trial=child, params={}, repetition=1, state="done"),))
    assert boss.outcome("parent").stdout == "parent\n"


@two_cores
def test_a_pause_and_a_resume_are_obeyed_while_a_trial_waits_for_its_turn(boss):
    script = f"echo $v >> $BUILD/out; [ $v = writer ] || {{ {HOLD}; }}; cat $BUILD/out"
    start(boss, build=(NAMES_ITS_PATH,), command=script)
    built = first_step(boss)
    boss.run(trial("writer", v="writer", builds=built))
    for name in "ab":
        boss.submit(trial(name, v=name, builds=built))
        boss.first(Started, name)
        boss.line("a")
    for paused in (True, False, True, False):
        boss.enforce(paused=paused)
    boss.touch("go")
    assert [boss.outcome(name).stdout for name in "ab"] == ["a\n", "b\n"]
