import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.examples.running import EXAMPLES, needs, report
from tests.support.cli import dispatcher, results
from tests.support.emulator import emulator  # noqa: F401
from tests.support.waiting import wait_until

pytestmark = needs("clang", "llvm-cov", "llvm-profdata", "afl-fuzz", "/usr/include/stb/stb_image.h")

SEEDS = 5
PLANTED = "ABRT in choose_shape < LLVMFuzzerTestOneInput"
# A busy machine fuzzes slowly, so the trial ends when the target's own message has shown twice.
UNTIL_TWO_CRASHES = """
declare -A seen
count=0
while (( count < 2 )); do
  sleep 0.1
  for file in findings/crash-* findings/default/crashes/id*; do
    if [[ -s $file && ! ${seen[$file]:-} ]]; then
      seen[$file]=1
      said=$(ASAN_OPTIONS=symbolize=0 "$BUILD/sanitized" "$file" 2>&1 || true)
      if [[ $said == *choose_shape*Assertion* ]]; then count=$((count + 1)); fi
    fi
  done
done
echo two inputs fail in choose_shape
"""
ON_THE_EMULATOR = (
    "cloud_project=example",
    "cloud_compute_zone=us-central1-a",
    "docker_registry=us-central1-docker.pkg.dev/example/tools",
    "experiment_filestore=gs://example/experiments",
    "runner_machine_type=n2-standard-4",
    "max_instances=1",
)


def assert_coverage_rises(rows):
    assert sorted(row["params"]["fuzzer"] for row in rows) == ["aflplusplus", "libfuzzer"]
    for row in rows:
        times_s = [snapshot["time_s"] for snapshot in row["snapshots"]]
        branches = [snapshot["metrics"]["branches"] for snapshot in row["snapshots"]]
        assert times_s == sorted(times_s)
        assert times_s[0] == 0
        assert branches == sorted(branches)
        assert 0 < branches[0] < branches[-1] == row["metrics"]["branches"]


def run_edited(edit, folder, *settings, flags=()):
    path = shutil.copytree(EXAMPLES / "fuzzers", folder / "fuzzers") / "experiment.yaml"
    keys = yaml.safe_load(path.read_text())
    keys["build"][1]["command"] = keys["build"][1]["command"].replace("-O1", "-O0")  # quicker
    edit(keys)
    path.write_text(yaml.safe_dump(keys, sort_keys=False))
    options = [word for setting in settings for word in ("--set", setting)]
    dispatcher("run", path, *options, *flags, timeout=600)
    return results("fuzzers")


def end_at_the_second_crash(keys):
    for fuzzer in keys["matrix"]["fuzzer"]:
        fuzzer["command"] = f"(\n{fuzzer['command']}\n) &\n{UNTIL_TWO_CRASHES}"


def measure_only_branches(keys):
    keys["build"][0]["command"] = keys["build"][0]["command"].partition("clang -g")[0]
    keys["measure"] = keys["measure"].partition(" --crashes")[0]
    del keys["metrics"]["crashes"]


@pytest.mark.timeout(600)
def test_both_fuzzers_find_a_planted_bug_and_it_counts_once(tmp_path):
    small = ("trials=1", "max_total_time=5m", "snapshot_period=20s")

    rows = run_edited(end_at_the_second_crash, tmp_path, *small)

    assert_coverage_rises(rows)
    assert len({row["snapshots"][0]["metrics"]["branches"] for row in rows}) == 1  # the seeds'
    crashes = [each for each in report("fuzzers")["elements"] if each["metric"] == "crashes"]
    for row in rows:
        fuzzer = row["params"]["fuzzer"]
        assert (
            "two inputs fail in choose_shape" in dispatcher("logs", "fuzzers", row["trial"]).stdout
        )
        names = [each["name"] for each in crashes if each["variant"] == fuzzer and each["found"]]
        assert [name for name in names if "choose_shape" in name] == [PLANTED]
        assert (row["snapshots"][0]["metrics"]["crashes"], row["metrics"]["crashes"]) == (
            0,
            len(names),
        )
    dispatcher("report", "fuzzers", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<b>branches</b> <small>over trial time" in page
    assert "Kaplan-Meier estimate" in page and "choose_shape &lt; LLVMFuzzerTestOneInput" in page


@pytest.mark.timeout(600)
def test_a_preempted_fuzzer_goes_on_from_its_checkpoint(emulator, tmp_path):  # noqa: F811
    small = ("trials=1", "max_total_time=6s", "snapshot_period=1s")
    bucket = emulator.bucket_folder("example")

    with ThreadPoolExecutor() as background:
        run = background.submit(
            run_edited, measure_only_branches, tmp_path, *small, *ON_THE_EMULATOR, flags=["--here"]
        )
        wait_until(lambda: run.done() or any(bucket.rglob("checkpoint-2.tar")), timeout_s=500)
        for vm in emulator.vms():
            emulator.preempt(vm.name)
        rows = run.result()

    assert_coverage_rises(rows)
    assert all(row["snapshots"][-1]["time_s"] >= 6 for row in rows)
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
