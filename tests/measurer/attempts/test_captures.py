"""Builds, snapshots, checkpoints, and measuring what was stored."""

import fcntl
import os
import signal
import subprocess
import sys
import tarfile
import time

import msgspec

from measurer.shared.causes import Cause
from measurer.shared.messages import Abandoned, Captured, Checkpointed
from measurer.shared.recipe import Recipe
from measurer.shared.results import Outcome
from measurer.shared.tasks import BuildTask, Checkpoint, MeasureTask
from tests.measurer.stand_in import trial
from tests.support.waiting import wait_until


def measurement(name, **fields):
    return MeasureTask(id=name, number=1, params={}, trial="a", repetition=1, seed=7, **fields)


def files_in(boss, captures):
    names = []
    for archive in filter(None, (event.archive for event in captures)):
        with tarfile.open(f"{boss.store.url}/{archive}") as tar:
            names += [member.name for member in tar if not member.name.startswith(".")]
    return names


def test_builds_stack_up_and_trials_cannot_change_them(boss):
    steps = (
        'printf "#!/bin/sh\\necho $cc" > "$BUILD/tool"; chmod +x "$BUILD/tool"',
        '"$BUILD/tool" > "$BUILD/notes"; ln -s notes "$BUILD/link"',
        "echo broken >&2; exit 2",
    )
    boss.start(build=steps, command='"$BUILD/tool"; cat "$BUILD/link"; rm -f "$BUILD/notes"')
    products = {}
    for cc in ("gcc", "clang"):
        first = boss.run(BuildTask(id=f"{cc}0", number=1, params={"cc": cc}, step=0)).archive
        second = BuildTask(id=f"{cc}1", number=1, params={}, step=1, builds=(first,))
        products[cc] = (first, boss.run(second).archive)
    for n, cc in enumerate(["gcc", "clang", "gcc", "gcc"]):
        assert boss.run(trial(f"t{n}", builds=products[cc])).stdout == f"{cc}\n{cc}\n"
    failed = boss.run(BuildTask(id="bad", number=1, params={}, step=2))
    assert (failed.failure, failed.stderr, failed.archive) == ("exit code 2", "broken\n", None)


def test_snapshots_hold_what_is_new_by_content_and_are_measured_in_a_chain(boss):
    fuzz = """echo 1 > seed; mkdir corpus; mv seed corpus/one
until [ -e $SHARED/go ]; do sleep 0.02; done
mv corpus/one corpus/renamed; echo 2 > seed; mv seed corpus/two"""
    count = """find "$SNAPSHOT" -type f >> "$STATE/all"
printf '{"files": %d, "of": "%s"}' "$(wc -l < "$STATE/all")" "$TRIAL_ID\""""
    boss.start(command=fuzz, snapshot=("corpus",), snapshot_period_s=0.2, measure=count)
    boss.submit(trial("a"))
    wait_until(lambda: files_in(boss, captures := boss.all(Captured)) and not captures[-1].archive)
    boss.touch("go")
    outcome, captures = boss.outcome("a"), boss.all(Captured)
    assert outcome.measured == {} and files_in(boss, captures) == ["corpus/one", "corpus/two"]
    assert [event.index for event in captures] == list(range(len(captures)))
    times = [event.time_s for event in captures]
    assert times == sorted(times) and times[0] >= 0.19 and times[-1] == outcome.wall_s

    state, curve = None, []
    for n, archive in enumerate([None, *filter(None, (e.archive for e in captures)), None]):
        result = boss.run(measurement(f"m{n}", snapshot=archive, state=state))
        state = result.archive
        curve.append(result.measured)
    assert curve == [{"files": files, "of": "a"} for files in (0, 1, 2, 2)]


def test_a_file_that_returns_to_an_earlier_content_is_captured_again(boss):
    command = """for step in 1 2 3; do
    echo $((step % 2)) > next; mv next state
    until [ -e $SHARED/$step ]; do sleep 0.02; done
done"""
    boss.start(command=command, snapshot=("state",), snapshot_period_s=0.1)
    boss.submit(trial("a"))
    for step in (1, 2, 3):
        wait_until(lambda step=step: len(files_in(boss, boss.all(Captured))) == step)
        boss.touch(str(step))
    assert boss.outcome("a").failure is None
    assert files_in(boss, boss.all(Captured)) == ["state"] * 3


def test_a_period_that_ends_with_the_trial_gives_one_snapshot(boss):
    boss.start(command="sleep 600", snapshot=("x",), snapshot_period_s=0.3, max_total_time_s=0.3)
    assert boss.run(trial("a")).failure is None and len(boss.all(Captured)) == 1


def test_a_snapshot_that_takes_several_periods_makes_none_late_or_skipped(boss):
    recipe = {"snapshot": ("slow",), "snapshot_period_s": 0.75, "max_total_time_s": 2.25}
    boss.start(command="ln $SHARED/slow slow; sleep 600", **recipe)
    with (boss.shared / "slow").open("w") as slow:
        # Whoever opens a leased file waits until the lease is given up.
        fcntl.fcntl(slow, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(slow, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        boss.submit(trial("a"))
        wait_until(lambda: fcntl.fcntl(slow, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        held_at = time.monotonic()
        wait_until(lambda: time.monotonic() - held_at > recipe["max_total_time_s"])
    assert boss.outcome("a").failure is None
    assert [int(event.time_s / 0.75 + 0.1) for event in boss.all(Captured)] == [1, 2, 3]


def test_a_trial_that_is_slow_to_start_has_no_early_snapshot(boss):
    command = "echo $PPID; until [ -e $SHARED/$TRIAL_ID ]; do sleep 0.02; done"
    boss.start("--slots", "1", command=command, snapshot=("x",), snapshot_period_s=0.2)
    boss.touch("first")
    keeper = int(boss.run(trial("first")).stdout)
    boss.events.clear()
    os.kill(keeper, signal.SIGSTOP)
    try:
        boss.submit(trial("a"))
        boss.heartbeat_where(lambda beat: any(each.elapsed_s > 0.3 for each in beat.running))
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert boss.first(Captured, "a").time_s >= 0.199


def test_a_restored_trial_goes_on_with_its_clock_and_its_curve(boss):
    fuzz = """mkdir -p corpus; ls corpus; echo $step > seed; mv seed corpus/$step
echo > $SHARED/$step; sleep 600"""
    recipe = {"command": fuzz, "snapshot": ("corpus",), "checkpoint": ("corpus/",)}
    worker = boss.start(**recipe, snapshot_period_s=0.1)
    boss.submit(trial("a", step="one"))
    wait_until(lambda: files_in(boss, boss.all(Captured)) and len(boss.all(Checkpointed)) >= 6)
    wait_until(lambda: not boss.store.exists(boss.first(Checkpointed).checkpoint.archive))
    worker.terminate()
    boss.first(Abandoned)
    saved = boss.all(Checkpointed)[-1].checkpoint
    assert saved.snapshots == len(boss.all(Captured)) and saved.time_s >= 0.6
    worker.wait(30)
    boss.events.clear()

    total_s = saved.time_s + 1.5
    boss.start(**recipe, snapshot_period_s=600, max_total_time_s=total_s)
    outcome = boss.run(trial("a", number=2, step="two", restore=saved))
    (last,) = boss.all(Captured)
    assert (outcome.failure, outcome.stdout) == (None, "one\n")
    assert last.index == saved.snapshots and files_in(boss, [last]) == ["corpus/two"]
    assert outcome.wall_s == last.time_s >= total_s - 1e-6 and outcome.cpu_s > saved.cpu_s
    assert outcome.wall_s - saved.time_s < outcome.slot_s


def test_a_damaged_checkpoint_is_named_and_the_worker_goes_on(boss):
    boss.start(command="true", checkpoint=("state",))
    boss.store.write("damaged.tar", b"not an archive" * 100)
    boss.store.write("zeros.tar", bytes(10240))
    for name, problem in {"damaged": "damaged", "zeros": "damaged", "gone": "missing"}.items():
        saved = Checkpoint(archive=f"{name}.tar", time_s=1.0, snapshots=0)
        boss.submit(trial(name, restore=saved))
        lost = boss.first(Abandoned, name)
        assert f"{name}.tar is {problem}" in lost.detail and lost.damaged_checkpoint
    assert boss.run(trial("b")).failure is None


def test_stored_outputs_are_measured_again_without_redis(boss, tmp_path):
    boss.kill_redis()
    boss.store.write("attempts/a/1/outputs/deep/out", b"12345")
    recipe = Recipe(
        experiment="test", measure="""printf '{"n": %d}' "$(wc -c < deep/out)"; ls deep >&2"""
    )
    (tmp_path / "recipe.json").write_bytes(msgspec.json.encode(recipe))
    tasks = [measurement("m1", outputs="attempts/a/1/outputs"), measurement("m2", outputs="none")]
    arguments = ["measure", "--filestore", boss.store.url, "--recipe", tmp_path / "recipe.json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "measurer", *arguments],
        input=msgspec.json.Encoder().encode_lines(tasks),
    )
    good, bad = msgspec.json.Decoder(Outcome).decode_lines(printed)
    assert good.measured == {"n": 5} and bad.cause is Cause.MEASURE
