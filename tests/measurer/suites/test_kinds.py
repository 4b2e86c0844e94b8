"""A real worker lists each kind's benchmarks, and runs just those that it is given."""

import re
import subprocess

import pytest

from measurer.shared.causes import Cause
from measurer.shared.messages import Abandoned, Ended
from measurer.shared.suite_builds import DEFAULT_BUILDS
from measurer.shared.tasks import BuildTask, TaskSettings, TrialTask
from measurer.suites.python_constraints import locked_versions, own_packages
from measurer.suites.python_project import chosen
from tests.examples.running import needs
from tests.support.suites import CARGO, CRATES, NEEDS, OFFLINE, write
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(900)
FILES = 'find "$BUILD" -printf "%p %T@\\n"'
COPY = 'cp -a . "$BUILD"'


class Built:
    def __init__(self, boss, folder, kind, files, build=None, **recipe):
        write(folder, files)
        boss.start(
            inputs={path.name: path for path in folder.iterdir()},
            suite=kind,
            harness="pytest-benchmark" if kind == "pytest" else kind,
            build=(build or DEFAULT_BUILDS[kind],),
            env=OFFLINE,
            # A trial that writes in the build makes all others take turns with it.
            setup=f"{FILES} > before",
            teardown=f"{FILES} | diff before -",
            **recipe,
        )
        self.boss, self.count = boss, 0
        self.outcome = self._run(BuildTask(id="build", number=1, params={}, step=0, lists=True))
        self.names = list(self.outcome.benchmarks)

    def trial(self, *names):
        assert self.outcome.failure is None, self.outcome.stderr
        self.count += 1
        given = {"builds": (self.outcome.archive,), "benchmarks": names, "params": {}}
        return self._run(TrialTask(id=f"t{self.count}", number=1, repetition=1, seed=1, **given))

    def results(self, *names):
        """For each benchmark, `time` or else its note."""
        outcome = self.trial(*names)
        assert outcome.failure is None, outcome.stderr
        parts = [(*metric.rsplit(" ", 1), value) for metric, value in outcome.measured.items()]
        return {
            name: "time" if unit == "ns/op" else f"{unit}: {value}"
            for name, unit, value in parts
            if unit in ("ns/op", "error", "skipped")
        }

    def _run(self, task):
        self.boss.submit(task)
        wait_until(lambda: self.boss.all(Ended | Abandoned, task.id), timeout_s=800)
        return self.boss.outcome(task.id)


def check(results, expected):
    assert results.keys() == expected.keys()
    assert {name: each for name, each in results.items() if expected[name] not in each} == {}


GO = {
    "go.mod": "module example.com/m/v2\n\ngo 1.19\n",
    "a/data": "",
    "a/a_test.go": """package a

import ("os"; "testing"; "time")

func work(b *testing.B) { time.Sleep(time.Duration(b.N) * time.Millisecond) }

func BenchmarkTable(b *testing.B) {
	for _, name := range []string{"a.c", "abc", "x (y|z) [", "sha-256", "p/q", "p", "p"} {
		b.Run(name, work)
	}
}
func BenchmarkFails(b *testing.B) {
	b.Run("one", func(b *testing.B) { b.Fatal("wrong answer") })
	b.Run("other", work)
}
func BenchmarkSkips(b *testing.B) { b.Skip("no network") }
func BenchmarkPanics(b *testing.B) {
	b.Run("now", func(b *testing.B) { panic("out of cheese") })
	b.Run("never", work)
}
func BenchmarkData(b *testing.B) {
	if _, err := os.Stat("data"); err != nil { b.Fatal(err) }
	work(b)
}
""",
    "a/windows/w_windows_test.go": "package w\n\nfunc BenchmarkElsewhere() {}\n",
    "b/go.mod": "module example.com/b\n\ngo 1.19\n",
    "b/b_test.go": """package b

import ("testing"; "time")

func BenchmarkData(b *testing.B) { time.Sleep(time.Duration(b.N) * time.Millisecond) }
func BenchmarkChecks(b *testing.B) {
	b.Run("part", BenchmarkData)
	b.Fatal("wrong total")
}
""",
}


@NEEDS["go"]
def test_go(boss, tmp_path):
    built = Built(boss, tmp_path, "go", GO)

    parts = ("a.c", "abc", "x_(y|z)_[", "sha-256", "p/q", "p", "p#01")
    expected = {f"Table/{part}": "time" for part in parts} | {"Data": "time", "Fails/other": "time"}
    expected |= {"Fails/one": "error: wrong answer", "Skips": "skipped: no network"}
    expected["Panics/now"] = "panic: out of cheese"
    if int(re.search(r"go1\.(\d+)", subprocess.getoutput("go version"))[1]) >= 20:
        expected["Panics/never"] = "time"
    expected = {f"Benchmark{name} (example.com/m/a)": each for name, each in expected.items()}
    *names, part = built.names
    check(built.results(*names), expected | {"BenchmarkData (example.com/b)": "time"})
    assert "BenchmarkChecks: wrong total" in built.trial(part).failure
    assert built.trial("BenchmarkTable/a.c (example.com/m/a)").stdout.count("ns/op") == 1
    assert built.results() == {}


LIBTEST = CARGO | {
    "Cargo.toml": '[workspace]\nmembers = ["queue", "other"]\nresolver = "2"\n',
    "other/Cargo.toml": '[package]\nname = "other"\nversion = "0.1.0"\nedition = "2021"\n',
    "side/Cargo.toml": '[package]\nname = "side"\nversion = "0.1.0"\n[workspace]\n',
    "side/src/lib.rs": "#![feature(test)]\nextern crate test;\n"
    "#[bench] fn apart(_: &mut test::Bencher) {}",
    "other/data": "",
    "other/src/main.rs": 'fn main() { panic!("this is no benchmark") }',
    "other/benches/speed.rs": """#![feature(test)]
extern crate test;
use test::Bencher;

#[bench] fn aborts(_: &mut Bencher) { std::process::abort() }
#[bench] #[ignore] fn ignored(_: &mut Bencher) {}
#[bench] fn panics(_: &mut Bencher) { panic!() }
#[bench] fn wait(b: &mut Bencher) { std::fs::read("data").unwrap(); b.iter(|| 1) }
#[bench] fn wait_more(b: &mut Bencher) { b.iter(|| 1) }
#[test] fn unit_test() {}
""",
}


@NEEDS["cargo"]
def test_libtest(boss, tmp_path):
    built = Built(boss, tmp_path, "cargo", LIBTEST)

    expected = {"aborts": "SIGABRT", "ignored": "skipped", "panics": "panicked", "wait": "time"}
    expected = {f"{name} (other/speed)": each for name, each in expected.items()}
    others = ("wait_more (other/speed)", "wait (queue/speed)", "apart (side)")
    assert built.names == [*expected, *others]
    check(built.results(*expected), expected)


LONG = "long_" * 25
CRITERION = {
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "debian"\n'
    f'[source.debian]\ndirectory = "{CRATES}"\n',
    "Cargo.toml": """
[package]
name = "shop"
version = "0.1.0"
edition = "2021"

[dev-dependencies]
criterion = { version = "*", default-features = false }

[[bench]]
name = "speed"
harness = false

[profile.bench]
opt-level = 0
""",
    "src/lib.rs": "",
    "benches/speed.rs": """use std::time::Duration;

fn all(c: &mut criterion::Criterion) {
    let mut group = c.benchmark_group("g");
    group.warm_up_time(Duration::from_millis(5)).measurement_time(Duration::from_millis(5));
    for name in ["a.c", "abc", "panics", "x (y|z) [", &"long_".repeat(25)] {
        group.bench_function(name, |b| b.iter(|| assert_ne!(name, "panics")));
    }
}
criterion::criterion_group!(benches, all);
criterion::criterion_main!(benches);
""",
}


@NEEDS["cargo"]
@needs(next(map(str, CRATES.glob("criterion-[0-9]*")), "librust-criterion-dev"))
def test_criterion(boss, tmp_path):
    built = Built(boss, tmp_path, "cargo", CRITERION)

    names = ("a.c", "abc", "panics", "x (y|z) [", f"{LONG[:98]}...")
    expected = {f"g/{name} (speed)": "panicked" if name == "panics" else "time" for name in names}
    check(built.results(*built.names), expected)
    assert built.trial("g/a.c (speed)").stdout.count("time: ") == 1


PYTEST = {
    "pytest.ini": "[pytest]\naddopts = --benchmark-disable --benchmark-autosave -n 2 -x\n",
    "src/shop.py": "",
    "tests/test_broken.py": "import is_nowhere\ndef test_a(benchmark): pass",
    "tests/test_speed.py": """import os, pytest, shop

def test_fails(benchmark):
    benchmark(int)
    assert 1 == 2

def test_dies(benchmark):
    os._exit(3)

def test_skips(benchmark):
    pytest.skip("no network")

@pytest.mark.parametrize("text", ["a - b] ::c", __file__])
def test_prints(benchmark, text):
    os.stat("pytest.ini")
    benchmark.pedantic(print, args=('["]',))

def test_unit():
    pass
""",
}


def test_pytest_with_a_build_of_the_users_own(boss, tmp_path):
    built = Built(boss, tmp_path, "pytest", PYTEST, COPY)

    expected = {"fails": "error: assert 1 == 2", "dies": "exit code 3", "skips": "no network"}
    expected |= {"prints[a - b] ::c]": "time", "prints[tests/test_speed.py]": "time"}
    expected = {f"tests/test_speed.py::test_{name}": each for name, each in expected.items()}
    check(built.results(*built.names), expected | {"tests/test_broken.py": "is_nowhere"})


SPEED_CC = """#include <benchmark/benchmark.h>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

int main(int argc, char** argv) {
  using benchmark::State;
  puts("loading");
  for (auto name : {"a.c", "abc", "f<x[1]>({y|z})", "abc"})
    benchmark::RegisterBenchmark(name, [](State& s) { for (auto _ : s) puts("{"); })->Iterations(2);
  benchmark::RegisterBenchmark("aborts", [](State&) { abort(); });
  benchmark::RegisterBenchmark("fails", [](State& s) { s.SkipWithError("wrong answer"); });
  benchmark::RegisterBenchmark("last", [](State& s) { for (auto _ : s) getpid(); });
  benchmark::RegisterBenchmark("hangs", [](State&) { pause(); });
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
"""


@NEEDS["google-benchmark"]
def test_google_benchmark(boss, tmp_path):
    build, files = 'g++ speed.cc -lbenchmark -pthread -o "$BUILD/speed"', {"speed.cc": SPEED_CC}
    built = Built(boss, tmp_path, "google-benchmark", files, build, command=("$BUILD/speed",))

    expected = {f"{name}/iterations:2": "time" for name in ("a.c", "abc", "f<x[1]>({y|z})")}
    expected |= {"abc/iterations:2 #2": "time", "aborts": "SIGABRT", "fails": "wrong answer"}
    assert built.names == [*expected, "last", "hangs"]
    check(built.results(*expected, "last"), expected | {"last": "time"})
    task = {"builds": (built.outcome.archive,), "settings": TaskSettings(timeout_s=0.2)}
    hangs = TrialTask(
        id="h", number=1, params={}, repetition=1, seed=1, benchmarks=("hangs",), **task
    )
    assert boss.run(hangs).cause is Cause.TIMEOUT


@pytest.mark.parametrize(
    ("kind", "remedy"), [("go", "go test -c"), ("cargo", "--no-run"), ("pytest", "cp -a")]
)
def test_a_build_that_leaves_no_benchmarks_fails_and_says_what_it_must_do(
    boss, tmp_path, kind, remedy
):
    assert remedy in Built(boss, tmp_path, kind, {"file": ""}, COPY).outcome.failure


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"tests": ["pytest"], "docs": ["sphinx"], "dev": ["ruff"], "latest": []}, ["tests"]),
        ({"test": ["pytest"], "all": ["pytest_benchmark>=4"]}, ["test", "all"]),
        ({"perf": ["pytest-benchmark"], "dev": ["pytest-benchmark"]}, ["perf"]),
        ({"requirements-dev.txt": ["pytest"], "gpu": ["torch"]}, ["requirements-dev.txt"]),
    ],
)
def test_only_the_dependencies_that_benchmarks_may_need_are_chosen(declared, expected):
    assert chosen(declared) == expected


UV_LOCK = """package = [
  {name = "a", version = "1", source = {registry = "x"}},
  {name = "b", version = "1", source = {registry = "x"}, resolution-markers = ["m", "n"]},
  {name = "b", version = "2", source = {registry = "x"}, resolution-markers = ["o"]},
  {name = "shop", source = {editable = "."}},
]"""
POETRY_LOCK = """package = [
  {name = "a", version = "1", markers = "m"},
  {name = "b", version = "1", markers = {main = "m"}},
  {name = "b", version = "2", markers = "o"},
  {name = "c", version = "1", source = {type = "git"}},
]"""


@pytest.mark.parametrize(
    ("name", "text", "pins"),
    [
        ("uv.lock", UV_LOCK, ["a==1", "b==1; (m) or (n)", "b==2; (o)"]),
        ("poetry.lock", POETRY_LOCK, ["a==1", "b==2; (o)"]),
    ],
)
def test_a_lock_file_gives_the_versions(tmp_path, name, text, pins):
    write(tmp_path, {name: text})
    assert list(locked_versions(tmp_path)) == pins


def test_the_packages_of_the_repository_are_not_taken_from_an_index(tmp_path):
    names = {".": "shop", "libs/a b": "Shop_Core", "tests/sample": "requests", "t": "{{ name }}"}
    write(tmp_path, {f"{at}/pyproject.toml": f'project.name = "{n}"' for at, n in names.items()})
    assert list(own_packages(tmp_path, [tmp_path])) == [f"shop-core @ file://{tmp_path}/libs/a%20b"]
