"""Each example runs at a small size. No check depends on how long anything took."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples.running import EXAMPLES, needs, report, run_arguments, run_example, verdicts
from tests.support.cli import COMMAND, dispatcher, results
from tests.support.slurm import running_cluster, why_no_slurm


def size_by_hand(command, file):
    return len(subprocess.check_output(command, input=Path(file).read_bytes()))


def table_in(summary):
    """The title of the table that opens it, and each line's cells by its first."""
    title, *lines = summary.stdout.partition("\n\n")[0].splitlines()
    return title, {cells[0]: cells[1:] for cells in (re.split(r"  +", line) for line in lines)}


def test_each_example_starts_with_its_description_and_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))

    for folder in EXAMPLES.iterdir():
        assert (folder / "experiment.yaml").read_text().startswith("# ")
        assert f'"{folder.name}"' in tests


@needs("gzip", "xz", "bzip2")
def test_compressors_gives_the_sizes_that_the_tools_give_by_hand():
    summary = dispatcher(*run_arguments("compressors", "max_trials=12", "matrix.file=[/bin/ls]"))

    sizes = {codec: size_by_hand([codec], "/bin/ls") for codec in ("gzip", "xz", "bzip2")}
    found = [(row["params"]["codec"], row["metrics"]["bytes"]) for row in results("compressors")]
    assert set(found) == sizes.items()
    assert verdicts("compressors", "bytes")["xz", "gzip"] == "better"
    assert "xz" in summary.stdout


def test_slurm_runs_on_a_cluster(tmp_path):
    if reason := why_no_slurm():
        pytest.skip(reason)
    with running_cluster(tmp_path) as cluster:
        subprocess.run([*cluster.enter, *COMMAND, *run_arguments("slurm", "trials=2")], check=True)
        assert cluster.queue() == []

    rows = results("slurm")
    assert [row["state"] for row in rows] == ["done"] * 6
    assert {row["host"] for row in rows} <= {"n1", "n2"}


@needs("gcc", "clang", "valgrind")
def test_compilers_builds_each_program_with_each_variants_flags():
    small = ("trials=1", "baseline=gcc-O0", "command=[$BUILD/program, 1]", "instrument=callgrind")
    programs = "matrix.program={glob: [programs/matrix.c, programs/sieve.c]}"
    compilers = "matrix.compiler=[gcc-O0, clang-O2]"

    title, table = table_in(dispatcher(*run_arguments("compilers", *small, programs, compilers)))

    assert title == "Change in instructions against gcc-O0"
    assert table["program"] == ["gcc-O0", "clang-O2"]
    assert [*table][1:4] == ["programs/matrix.c", "programs/sieve.c", "geometric mean"]
    found = report("compilers")
    (overall,) = [test for test in found["overall"] if test["metric"] == "instructions"]
    assert (overall["a"], overall["b"], overall["combinations"]) == ("clang-O2", "gcc-O0", 2)
    assert overall["ratio"] < 0.7
    assert table["geometric mean"][0].startswith(f"{overall['ratio'] - 1:.1%}")


@needs("minisat", "picosat", "cadical", "awk")
def test_solvers_keeps_each_answer_and_names_each_timeout():
    small = ("matrix.instance=[8-in-8, 7-in-6, 14-in-13]", "cpu_timeout=0.5s", "trials=1")

    summary = dispatcher(*run_arguments("solvers", *small), exit_status=1)

    rows = results("solvers")
    assert len(rows) == 9
    assert {(row["params"]["instance"], row["reason"] or row["exit_code"]) for row in rows} == {
        ("8-in-8", 10),
        ("7-in-6", 20),
        ("14-in-13", "cpu_timeout: used 0.5 s of CPU time"),
    }
    assert "warning" not in summary.stderr
    title, table = table_in(summary)
    assert title == "Change in wall_s against minisat"
    assert table["instance"] == ["minisat", "picosat", "cadical"]
    assert table["14-in-13"] == ["failed"] * 3
    for line in ("8-in-8", "7-in-6", "geometric mean"):
        assert "".join(table[line]).count("%") == 2
    solved = re.findall(r"(?m)^(\w+) +2 +[\d.]+\sm?s +1 +0$", summary.stdout.partition("PAR-2")[2])
    assert sorted(solved) == ["cadical", "minisat", "picosat"]
    assert re.search(r"(?m)^\(virtual best\) +2 ", summary.stdout)
    overall = {(test["a"], test["b"]) for test in report("solvers")["overall"]}
    assert overall == {("picosat", "minisat"), ("cadical", "minisat")}


@needs("redis-benchmark", "redis-cli")
def test_server_gives_each_trial_a_server_of_its_own():
    small = ("matrix.durability=[none, each-write]", "matrix.request=[set]", "env.REQUESTS=100")

    title, table = table_in(dispatcher(*run_arguments("server", *small, "max_trials=3")))

    assert (title, table["metric"]) == ("Change against none", ["none", "each-write"])
    assert re.search(r"% +undecided", " ".join(table["wall_s"]))
    rows = results("server")
    assert [row["state"] for row in rows] == ["done"] * 6
    for row in rows:
        filestore = Path(os.environ["DISPATCHER_HOME"], "experiments", "server")
        info = (filestore / row["folder"] / "outputs/info.txt").read_text()
        assert "cmdstat_set:calls=100," in info
        assert f"aof_enabled:{row['params']['durability'] != 'none':d}" in info
    assert verdicts("server", "wall_s") == {("each-write", "none"): "undecided"}


def test_python_worker_returns_its_metrics():
    rows = run_example(
        "python-worker", "trials=5", "matrix={serialiser: [json, pickle], records: [1000]}"
    )

    assert all(row["metrics"]["round_trip_s"] > 0 for row in rows)
    assert verdicts("python-worker", "bytes") == {("json", "pickle"): "worse"}


@needs("gzip", "python3")
def test_nested_chooses_among_its_children():
    rows = run_example("nested", "matrix.file=[/bin/ls]")

    (parent,) = [row for row in rows if row["parent"] is None]
    sizes = {level: size_by_hand(["gzip", f"-{level}"], "/bin/ls") for level in range(1, 10)}
    level = min(level for level in sizes if sizes[level] <= 1.01 * min(sizes.values()))
    assert parent["metrics"] == {"chosen_level": level, "bytes": sizes[level]}
    assert [row["parent"] for row in rows].count(parent["trial"]) == 9


@needs("xz")
def test_spot_runs_on_the_emulator():
    rows = run_example("spot", "trials=1", "matrix.preset=[0, 1]", flags=["--emulate"])

    assert {row["params"]["preset"]: row["metrics"]["bytes"] for row in rows} == {
        preset: size_by_hand(["xz", f"-{preset}"], "/bin/bash") for preset in "01"
    }
    assert {row["machine_type"] for row in rows} == {"n2-standard-4"}
    assert report("spot")["emulated"]


@needs("awk")
def test_the_benchmark_of_verdicts_runs():
    tiny = ["--runs", "1", "--trials", "1", "--seconds", "0.01"]

    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.verdicts", *tiny], cwd=EXAMPLES.parent, text=True
    )

    assert output.count(": 0 of 1 runs") == 2  # one trial can show nothing
