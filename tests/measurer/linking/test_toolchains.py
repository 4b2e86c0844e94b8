"""A real worker records real builds, and gives each trial the layout that it asks for."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from measurer.shared.causes import AsBuilt
from measurer.shared.messages import Abandoned, Ended
from measurer.shared.suite_builds import DEFAULT_BUILDS
from measurer.shared.tasks import BlockTask, BuildTask, TaskSettings, TrialTask
from tests.examples.running import needs
from tests.measurer.attempts.test_endings import as_root, works
from tests.support.suites import OFFLINE, write
from tests.support.users import ORDINARY, USERS, as_ordinary
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.timeout(300), needs("gcc", "make")]
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

# Each program prints its answer, and where in their pages two functions lie.
C = {
    "main.c": """#include <stdio.h>
long one(void), two(void), place_of_two(void);
int main(void) { printf("%ld %ld %ld\\n", one() + two(), (long)main % 4096, place_of_two()); }
""",
    "one.c": "long one(void) { return 40; }\n",
    "two.c": """long two(void) { return 2; }
long place_of_two(void) { return (long)two % 4096; }
""",
    "Makefile": """CFLAGS = -O2 -g
prog: main.o libparts.a
\t$(CC) $(CFLAGS) -o $@ main.o -L. -lparts
libparts.a: one.o two.o
\t$(AR) rcs $@ $^
""",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.13)
project(demo C)
add_library(two SHARED two.c)
add_library(one SHARED one.c)
add_executable(prog main.c)
target_link_libraries(prog one two)
set_target_properties(prog PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
set_target_properties(one PROPERTIES BUILD_RPATH /nowhere)
install(TARGETS prog one two)
""",
}
SHARED = (
    "gcc -O2 -shared -fPIC one.c two.c -o $BUILD/libparts.so; "
    "gcc -O2 main.c -o $BUILD/prog -L$BUILD -lparts -Wl,-rpath,"
)
ALL = "main.c one.c two.c"


class Built:
    def __init__(self, boss, folder, files, *steps, prefix=(), options=(), **recipe):
        write(folder, files)
        recipe |= {} if "suite" in recipe else {"command": "$BUILD/prog"}
        inputs = {path.name: path for path in folder.iterdir()}
        boss.write_setup(inputs=inputs, build=steps, env=OFFLINE, **recipe)
        self.worker = boss.start_worker(*options, prefix=prefix)
        self.boss, self.archives, self._numbers = boss, (), itertools.count()
        first = BuildTask(id="", number=1, params={}, step=0, records_links=True)
        for step in range(len(steps)):
            task = replace(first, id=f"b{step}", step=step, builds=self.archives)
            self.outcome = self.run(replace(task, lists="suite" in recipe))
            self.archives += (self.outcome.archive,)

    def task(self, seed, command=None, **fields):
        fields |= {"layout": seed, "layout_seed": seed, "builds": self.archives, "params": {}}
        fields |= {"id": f"t{next(self._numbers)}", "settings": TaskSettings(command=command)}
        return TrialTask(number=1, repetition=1, seed=1, **fields)

    def run(self, task):
        self.boss.submit(task)
        return self.ended(task)

    def ended(self, task):
        wait_until(lambda: self.boss.all(Ended | Abandoned, task.id), timeout_s=240)
        outcome = self.boss.outcome(task.id)
        assert outcome.failure is None, outcome.stderr
        return outcome

    def prints(self, seed, command=None):
        outcome = self.run(self.task(seed, command))
        assert outcome.layout == seed
        return outcome.stdout

    def check_that_it_varies(self, *relinked, command=None):
        assert (self.outcome.relinked, self.outcome.why_as_built) == (relinked, {})
        assert self.outcome.link_s > 0
        lines = [self.prints(seed, command).split() for seed in (None, 1, 2, 3, 1, None)]
        answers, *places = zip(*lines, strict=True)
        assert set(answers) == {"42"}
        assert all(len(set(each)) > 2 for each in places), lines
        assert (lines[0], lines[1]) == (lines[5], lines[4])


@pytest.mark.parametrize("prefix", USERS)
def test_a_program_that_a_later_step_copies_varies_alike_on_any_worker(boss, tmp_path, prefix):
    built = Built(boss, tmp_path, C, "make", "cp prog $BUILD", prefix=prefix)
    built.check_that_it_varies("prog")
    content = built.prints(7, "cksum < $BUILD/prog")
    built.worker.terminate()
    built.worker.wait()
    boss.start_worker()
    assert built.prints(7, "cksum < $BUILD/prog") == content


@pytest.mark.parametrize(
    "build",
    [
        pytest.param("make CFLAGS='-O2 -flto' AR=gcc-ar; cp prog $BUILD", id="lto"),
        pytest.param(
            f"gcc -O2 -flto -c {ALL}; echo *.o > list; gcc -O2 -flto @list -o $BUILD/prog",
            id="lto-with-a-response-file",
        ),
        pytest.param("make; install -s prog $BUILD", id="stripped"),
        pytest.param(
            f"gcc -O2 -static -Wl,--gc-sections,-Map=map {ALL} -o $BUILD/prog", id="static"
        ),
        pytest.param(f"clang -O2 {ALL} -o $BUILD/prog", id="clang", marks=needs("clang")),
    ],
)
def test_each_way_to_link_varies(boss, tmp_path, build):
    Built(boss, tmp_path, C, build).check_that_it_varies("prog")


@needs("cmake")
@as_ordinary
def test_what_cmake_installs_varies_and_its_probes_do_not_count(boss, tmp_path):
    build = "cmake -B b -DCMAKE_INSTALL_PREFIX=$BUILD; cmake --build b; cmake --install b --strip"
    Built(boss, tmp_path, C, build, prefix=ORDINARY).check_that_it_varies(
        "bin/prog", "lib/libone.so", "lib/libtwo.so", command="$BUILD/bin/prog"
    )


@as_ordinary
def test_a_library_that_is_found_by_its_full_path_varies(boss, tmp_path):
    built = Built(boss, tmp_path, C, SHARED + "$BUILD", prefix=ORDINARY)
    built.check_that_it_varies("libparts.so", "prog")


def test_a_program_varies_even_if_it_is_reached_by_a_path_that_no_file_shows(boss, tmp_path):
    built = Built(boss, tmp_path, C, "make; cp prog $BUILD; echo $BUILD | base64 > $BUILD/path")
    built.check_that_it_varies("prog", command="$(base64 -d $BUILD/path)/prog")


@as_root
def test_a_program_varies_when_trials_have_a_user_of_their_own(boss, tmp_path):
    if not works("setpriv", "--reuid=nobody", sys.executable, "-ISc", ""):
        pytest.skip("another user cannot run this Python")
    build = "make; install -s prog $BUILD"
    Built(boss, tmp_path, C, build, options=["--trial-user=nobody"]).check_that_it_varies("prog")


@pytest.mark.skipif(not works("unshare", "--mount", "true"), reason="needs a mount namespace")
def test_a_library_that_a_step_installs_is_not_expected_on_other_workers(boss, tmp_path):
    prefix = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /usr/src && exec "$@"', "sh"]
    # A file counts as new from a second after the worker's start, which is known to a second.
    build = """make libparts.a; sleep 2; mv libparts.a /usr/src
    gcc main.c -L/usr/src -lparts -o $BUILD/prog"""
    built = Built(boss, tmp_path, C, build, prefix=prefix)
    assert built.outcome.why_as_built == {"prog": AsBuilt.OWN_LINKER}


def test_all_the_programs_of_a_layout_take_one_open_file(boss, tmp_path):
    build = "make; for n in 1 2 3; do gcc main.o libparts.a -Wl,--defsym=a=$n -o $BUILD/$n; done"
    built = Built(boss, tmp_path, C, f"{build}; cp $BUILD/1 $BUILD/copy")
    symbols = "cd $BUILD; for each in 1 2 3 copy; do nm $each | grep ' A a$'; done"
    assert [int(each) for each in built.prints(1, symbols).split()[::3]] == [1, 2, 3, 1]
    assert subprocess.getoutput(f"ls -l /proc/{built.worker.pid}/fd").count("/link-") == 1


@two_cores
def test_two_layouts_of_a_build_that_names_its_path_run_at_once(boss, tmp_path):
    built = Built(boss, tmp_path, C, SHARED + "'$ORIGIN'; echo $BUILD > $BUILD/path")
    hold = "echo > $SHARED/$TRIAL_ID; until [ -e $SHARED/go ]; do sleep 0.02; done; $BUILD/prog"
    tasks = [built.task(seed, hold) for seed in (1, 2)]
    for task in tasks:
        boss.submit(task)
    for task in tasks:
        boss.line(task.id)
    boss.touch("go")
    assert [built.ended(task).stdout for task in tasks] == [built.prints(1), built.prints(2)]
    assert built.prints(1) != built.prints(2)
    # What a trial writes by one path, it reads by the other.
    assert built.prints(1, "echo new > $BUILD/x; cat $(cat $BUILD/path)/x || true") == "new\n"


def test_a_block_links_each_of_its_layouts_and_a_failed_trial_names_its_own(boss, tmp_path):
    built = Built(boss, tmp_path, C, "make; cp prog $BUILD")
    trials = (built.task(1), built.task(2, "$BUILD/prog; false"))
    block = built.run(BlockTask(id="block", number=1, params={}, trials=trials))
    first, second = block.trials.values()
    assert (first.layout, second.layout, second.failure) == (1, 2, "exit code 1")
    assert first.stdout != second.stdout


def test_what_cannot_be_linked_again_is_left_as_it_was_built(boss, tmp_path):
    build = f"""make; cp prog $BUILD/appended; echo data >> $BUILD/appended
    COMPILER_PATH= gcc -O1 {ALL} -o $BUILD/unseen
    echo "int key = 1; char hidden[] = \\"$TOKEN\\";" > key.c
    gcc -Os -fdata-sections -Wl,--gc-sections {ALL} key.c -o $BUILD/keyed
    cp prog tool $BUILD; rm key.c"""
    shutil.copy("/bin/true", tmp_path / "tool")
    secret = ("env", "TOKEN=a-long-secret-value")
    built = Built(boss, tmp_path, C, build, prefix=secret, secrets=("TOKEN",))
    assert built.outcome.relinked == ("prog",)
    assert built.outcome.why_as_built == {
        "appended": AsBuilt.CHANGED,
        "keyed": AsBuilt.HOLDS_SECRET,
        "unseen": AsBuilt.UNKNOWN_LINK,
    }
    assert "appended is measured in one layout only" in built.outcome.stderr
    assert b"TOKEN=" not in boss.store.read(built.outcome.archive)
    others = "cd $BUILD; cksum appended unseen keyed"
    assert built.prints(1, others) == built.prints(None, others)


def test_recording_changes_no_byte_of_a_program(boss, tmp_path):
    link = f"gcc -O2 -flto -fuse-ld=gold {ALL} -o"
    build = f"{link} $BUILD/prog; env -u COMPILER_PATH {link} prog; cmp prog $BUILD/prog"
    outcome = Built(boss, tmp_path, C, build).outcome
    assert outcome.relinked == ("prog",), outcome.stderr


def test_a_build_with_no_native_program_stores_nothing_more(boss, tmp_path):
    built = Built(boss, tmp_path, {"a": ""}, "cp a $BUILD")
    assert (built.outcome.relinked, built.outcome.as_built, built.outcome.link_s) == ((), (), None)
    assert b"links" not in boss.store.read(built.outcome.archive)

    # A trial never claims a layout that it did not have.
    boss.submit(task := built.task(1, "true"))
    wait_until(lambda: boss.all(Ended | Abandoned, task.id))
    assert "no program of its build can be linked again" in str(boss.all(Abandoned, task.id))


RUST = {
    "Cargo.toml": '[package]\nname = "prog"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/main.rs": """fn two() -> usize { 2 }
fn main() {
    let place = |function: *const ()| function as usize % 4096;
    println!("{} {} {}", 40 + two(), place(main as _), place(std::process::id as _));
}
""",
}


@needs("cargo")
def test_a_program_of_cargo_varies(boss, tmp_path):
    built = Built(boss, tmp_path, RUST, "cargo build --release; cp target/release/prog $BUILD")
    built.check_that_it_varies("prog")


GO = {
    "go.mod": "module example.com/m\n\ngo 1.19\n",
    **{
        f"{name}/x_test.go": """package x

import ("reflect"; "testing")

func BenchmarkPlace(b *testing.B) {
	b.ReportMetric(float64(reflect.ValueOf(BenchmarkPlace).Pointer()), "address")
}
"""
        for name in "ab"
    },
}


@needs("go")
def test_a_suite_of_go_varies(boss, tmp_path):
    built = Built(boss, tmp_path, GO, DEFAULT_BUILDS["go"], suite="go", harness="go")
    assert built.outcome.relinked == ("a/benchmarks.test", "b/benchmarks.test"), built.outcome
    name = "BenchmarkPlace (example.com/m/b)"
    outcomes = [built.run(built.task(seed, benchmarks=(name,))) for seed in (None, 1, 2)]
    assert len({each.measured[f"{name} address"] for each in outcomes}) == 3
