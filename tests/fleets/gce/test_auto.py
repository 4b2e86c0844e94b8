import json
import subprocess

from tests.fleets.gce.world import experiment_file, workers
from tests.support.cli import dispatcher, results
from tests.support.layouts import NEEDS_CC, check_layouts, keys_with
from tests.support.repositories import Repo
from tests.support.suites import GO, NEEDS, OFFLINE, write
from tests.support.waiting import wait_until

# Each VM's first block is held in its second trial.
COMMAND = """
block=$SYNC/${TRIAL_ID#*-}
if [ ! -e "$SYNC/open" ] && ! mkdir "$block"; then touch "$block/held"; sleep 600; fi
"""


def test_with_every_vm_preempted_in_mid_block_the_verdict_is_right(emulator, start, tmp_path):
    sync = tmp_path / "sync"
    sync.mkdir()
    file = experiment_file(
        tmp_path,
        matrix={"cost": [100, 120]},
        trials="auto",
        gate=True,
        command=COMMAND,
        measure='echo "BenchmarkA 1 $cost ns/op"',
        harness="go",
        env={"SYNC": str(sync)},
        expected_duration="1h",
        max_instances=2,
    )
    run = start("run", file)
    wait_until(lambda: len(list(sync.glob("*/held"))) == 2, 180)
    (sync / "open").touch()
    warned, unwarned = (vm.name for vm in workers(emulator))
    emulator.preempt(warned)
    emulator.preempt(unwarned, notice=False)

    assert run.wait(180) == 4
    (found,) = json.loads(dispatcher("report", "exp", "--json").stdout)["comparisons"]
    assert (found["verdict"], found["gate"], found["pairs"]) == ("worse", "fail", 8)
    rows = [row for row in results("exp") if row["repetition"] <= 8]
    assert len(results("exp")) <= 18  # a round is of two blocks by then, so a ninth may have run
    assert sorted(row["lost_attempts"] for row in rows) == [0] * 12 + [1] * 4
    assert len({(row["repetition"], row["host"]) for row in rows}) == 8
    assert {row["host"] for row in rows}.isdisjoint({warned, unwarned})
    assert all(row["kernel"] and row["host_memory_bytes"] for row in rows)
    assert emulator.inventory() == []


@NEEDS_CC
def test_a_vm_that_replaces_a_preempted_one_links_the_same_layouts(emulator, start, tmp_path):
    sync = tmp_path / "sync"
    sync.mkdir()
    # The fifth block is the second to run its layouts.
    hold = 'if [ "${TRIAL_ID#*-}" = 5 ] && mkdir "$SYNC/held"; then sleep 600; fi'
    file = experiment_file(tmp_path, **keys_with(hold), env={"SYNC": str(sync)}, max_instances=1)
    run = start("run", file)
    wait_until((sync / "held").exists, 180)
    emulator.preempt(workers(emulator)[0].name)

    assert run.wait(180) == 4
    rows = results("exp")
    check_layouts(rows, json.loads(dispatcher("report", "exp", "--json").stdout))
    assert len({row["host"] for row in rows}) == 2
    assert emulator.inventory() == []


@NEEDS["go"]
def test_a_suite_finds_an_uncommitted_slowdown(emulator, start, tmp_path):
    repo = Repo(tmp_path / "shop")
    write(repo.path, GO)
    repo.commit("first")
    write(repo.path, {"queue/work.go": GO["queue/work.go"].replace(" = 1", " = 8")})
    file = experiment_file(
        tmp_path,
        command=None,
        repository=str(repo.path),
        matrix={"revision": ["HEAD", "working-tree"]},
        suite="go",
        layouts="as-built",
        trials="auto",
        max_trials=12,
        gate=True,
        env=OFFLINE | {"GOCACHE": subprocess.getoutput("go env GOCACHE")},
        max_instances=1,
    )

    assert start("run", file).wait(300) == 4
    tests = json.loads(dispatcher("report", "exp", "--json").stdout)["comparisons"]
    failed = [each["metric"] for each in tests if each["gate"] == "fail"]
    assert "BenchmarkWait (example.com/shop/queue) ns/op" in failed
    assert emulator.inventory() == []
