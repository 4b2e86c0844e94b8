import re
from concurrent.futures import ThreadPoolExecutor

from tests.examples.running import needs, run_example
from tests.support.cli import dispatcher
from tests.support.emulator import emulator  # noqa: F401
from tests.support.waiting import wait_until

pytestmark = needs("clang", "llvm-cov", "llvm-profdata", "afl-fuzz", "/usr/include/stb/stb_image.h")

SEEDS = 5
ON_THE_EMULATOR = (
    "cloud_project=example",
    "cloud_compute_zone=us-central1-a",
    "docker_registry=us-central1-docker.pkg.dev/example/tools",
    "experiment_filestore=gs://example/experiments",
    "runner_machine_type=n2-standard-4",
    "max_instances=1",
)


def assert_coverage_rises(rows, total_s):
    assert sorted(row["params"]["fuzzer"] for row in rows) == ["aflplusplus", "libfuzzer"]
    for row in rows:
        times_s = [snapshot["time_s"] for snapshot in row["snapshots"]]
        branches = [snapshot["metrics"]["branches"] for snapshot in row["snapshots"]]
        assert times_s == sorted(times_s)
        assert times_s[-1] >= total_s
        assert branches == sorted(branches)
        assert 0 < branches[0] < branches[-1] == row["metrics"]["branches"]


def test_both_fuzzers_gain_coverage_on_this_machine(tmp_path):
    rows = run_example("fuzzers", "trials=1", "max_total_time=3s", "snapshot_period=0.5s")

    assert_coverage_rises(rows, total_s=3)
    dispatcher("report", "fuzzers", "-o", tmp_path / "report.html")
    assert "over trial time" in (tmp_path / "report.html").read_text()


def test_a_preempted_fuzzer_goes_on_from_its_checkpoint(emulator):  # noqa: F811
    small = ("trials=1", "max_total_time=6s", "snapshot_period=1s")
    bucket = emulator.bucket_folder("example")

    with ThreadPoolExecutor() as background:
        run = background.submit(run_example, "fuzzers", *small, *ON_THE_EMULATOR, flags=["--here"])
        wait_until(lambda: run.done() or any(bucket.rglob("checkpoint-2.tar")), timeout_s=180)
        for vm in emulator.vms():
            emulator.preempt(vm.name)
        rows = run.result()

    assert_coverage_rises(rows, total_s=6)
    restored = [row for row in rows if row["restored"]]
    assert restored
    for row in restored:
        assert (row["attempts"], row["lost_attempts"]) == (2, 1)
        log = dispatcher("logs", "fuzzers", row["trial"]).stdout.partition("attempt 2")[2]
        if row["params"]["fuzzer"] == "aflplusplus":
            assert "will attempt session resume" in log
        else:
            assert int(re.search(r"(\d+) files found", log)[1]) > SEEDS
    assert emulator.inventory() == []
