"""The benchmarks still run. Their figures are not judged here."""

import subprocess
import sys
from pathlib import Path

from tests.support.repositories import Repo
from tests.support.suites import GO, NEEDS, OFFLINE, write


def benchmark(name, *arguments):
    command = [sys.executable, "-m", name, *arguments]
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])


def test_the_fault_benchmark_counts_its_seeds():
    assert "3 seeds, 0 violations" in benchmark("tests.faults", "--seeds", "5-7")


def test_the_scale_benchmark_runs_at_a_small_size():
    printed = benchmark(
        "benchmarks.scale", "--share=0.005", "--only=tick", "--only=resume", "--only=summary"
    )
    assert "a tick at 5 VMs and 5,000 trials" in printed
    assert "a tick at 5 VMs and 50 open comparisons" in printed
    assert "the summary of 10 cells" in printed
    assert "streaming 5,000 results" in printed


def test_the_benchmark_of_auto_on_a_fleet_runs_one_seed():
    printed = benchmark("benchmarks.auto_fleet", "--first-seed=1", "--runs=1", "--only=cost")
    assert "1 seeds on at most 50 VMs" in printed


def test_the_benchmark_of_files_runs_at_a_small_size():
    assert "a trial each of 100 files" in benchmark(
        "benchmarks.files", "--share=0.02", "--only=each"
    )


def test_the_benchmark_of_history_runs_at_a_small_size():
    printed = benchmark("benchmarks.history", "--nights=1", "--benchmarks=2", "--repeats=1")
    assert "1 nights of 2 benchmarks" in printed


def test_the_benchmark_of_a_ranking_runs_one_seed():
    assert "The best is among them" in benchmark("benchmarks.ranking", "--runs=1")


def test_the_benchmark_of_a_suite_runs_one_seed():
    assert "benchmark runs:" in benchmark("benchmarks.suite", "--runs=1", "--only=noisy-pytest")


@NEEDS["go"]
def test_the_benchmark_of_a_real_suite_times_both_ways(tmp_path, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    write(tmp_path, GO)
    Repo(tmp_path).commit("first")
    assert "ratio: " in benchmark("benchmarks.real_suite", tmp_path, "--max-trials=1")


def test_the_benchmark_of_recorded_layouts_reads_its_file(tmp_path):
    (file := tmp_path / "times.csv").write_text("script,layout,times\nloop,0,1.0,1.01,1.02\n")
    assert "loop, unchanged: 1 pass" in benchmark("benchmarks.recorded_layouts", file, "--runs=1")
