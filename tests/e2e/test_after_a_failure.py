"""`logs`, `replay`, `outputs` and `rm` on real runs."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from dispatcher.errors import UsageError
from dispatcher.store import registry
from tests.support.cli import COMMAND, dispatcher
from tests.support.hook import hook  # noqa: F401
from tests.support.in_process import command, files_in, listing
from tests.support.lab import CPUS, HOLD, MARK
from tests.support.waiting import wait_until


@pytest.fixture
def replay(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
    monkeypatch.setenv("SHELL", "/bin/sh")

    def replay(*words, **options):
        done = dispatcher("replay", "lab", *words, **options)
        kept = re.search("Its folder is kept: (.*)", done.stderr)
        done.folder = kept and Path(kept[1])
        return done

    return replay


def titles(*flags):
    lines = command("logs", "lab", *flags).stdout.splitlines()
    return sorted(line.split(" ", 2)[2] for line in lines if line.startswith("==> "))


def dates_in(folder):
    return {path: path.lstat().st_ctime_ns for path in folder.rglob("*")}


def test_a_failed_cell_is_found_replayed_copied_out_and_removed(lab, replay, hook, monkeypatch):  # noqa: F811
    monkeypatch.setenv("KEY", "open-sesame")
    monkeypatch.setenv("HOOK", hook.url)
    (lab.folder / "word").write_text("stored")
    values = [{"name": "ok", "env": {"CODE": 10}}, {"name": "bad", "env": {"CODE": 7}}]
    lab.write(
        matrix={"v": [*values, "unbuilt", {"name": "flaky", "env": {"CODE": 10}}]},
        inputs=["word"],
        build={"per": "v", "command": 'echo "made $v" | tee "$BUILD/made"; [ $v != unbuilt ]'},
        setup="echo $TRIAL_PORT > port",
        teardown="touch torn-down",
        command='echo "$(cat word $BUILD/made) $TRIAL_SEED" | tee out; echo "no $v $KEY" >&2; '
        '[ $v != flaky ] || ! mkdir "$SYNC/once" || { echo first > out; exit 1; }; exit $CODE',
        success_codes=[10],
        outputs=["out"],
        retries=1,
        secrets=["KEY", "HOOK"],
        notify="$HOOK",
    )
    said = lab.run(exit_status=1).stderr
    rows = {row["params"]["v"]: row for row in lab.rows()}
    assert "`dispatcher logs lab --failed`" in said
    assert f"`dispatcher replay lab {rows['bad']['trial']}`" in said

    assert titles("--failed") == [
        "v=bad, attempt 1: failed: exit code 7",
        "v=bad, attempt 2: failed: exit code 7",
        "v=unbuilt, attempt 1: failed: exit code 1",
        "v=unbuilt, attempt 2: failed: build 1 v=unbuilt failed: exit code 1",
        "v=unbuilt, attempt 2: failed: exit code 1",
    ]
    assert command("logs", "lab", "--failed").stdout.count("made unbuilt") == 2
    assert titles("build", "--where", "v=ok") == ["v=ok, attempt 1: done"]
    assert len(titles("--where", "v=flaky")) == 3
    assert titles("--where", "v=flaky", "--failed") == []

    (lab.folder / "word").write_text("edited")
    monkeypatch.delenv("HOOK")
    before, bad = files_in(lab.filestore), rows["bad"]
    done = replay(bad["trial"][:8], exit_status=1)
    assert done.stdout == f"storedmade bad {bad['seed']}\n"
    assert (
        done.stderr.count("no bad ***") == done.stderr.count("no bad") == 1
        and ": exit code 7" in done.stderr
    )
    assert sorted(files_in(done.folder)) == ["out", "port", "torn-down", "word"]
    script = 'echo "$v $CODE $(cat $BUILD/made) $PWD"; [ "$(cat port)" = $TRIAL_PORT ] && echo same'
    done = replay(rows["ok"]["trial"], "--shell", input=script)
    assert done.stdout.splitlines()[1:] == [f"ok 10 made ok {done.folder}", "same"]
    for trial, problem in ((rows["unbuilt"]["trial"], "has nothing to run"), ("", "several")):
        with pytest.raises(UsageError, match=problem):
            command("replay", "lab", trial)
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="KEY is not set"):
        patch.delenv("KEY")
        command("replay", "lab", bad["trial"])
    assert files_in(lab.filestore) == before

    command("outputs", "lab", lab.folder / "kept")
    assert {name: text.split()[1] for name, text in files_in(lab.folder / "kept").items()} == {
        "v=ok/1/out": b"ok",
        "v=flaky/1/out": b"flaky",
        "v=bad/1-failed/out": b"bad",
    }

    for archive in lab.filestore.glob("attempts/build-*/*/build.tar"):
        archive.write_bytes(b"damaged")
    assert "makes that build again" in replay(bad["trial"], exit_status=3).stderr
    (lab.folder / "word").write_text("stored")
    monkeypatch.setenv("HOOK", hook.url)
    flags = ("--set", "measure=echo {}")
    said = dispatcher("remeasure", "lab", lab.file, *flags, exit_status=1).stderr
    assert "build.tar is damaged" in said and "makes that build again" in said

    store = lab.filestore
    command("rm", "lab")
    assert not store.exists() and listing() == []


def test_a_replay_runs_a_worker_and_reads_its_harness(lab, replay):
    (lab.folder / "w.py").write_text(
        "class W:\n"
        "    def run(self, params):\n"
        "        print('BenchmarkX-2 100 12.5 ns/op')\n"
        "        return {'n': 3}\n"
    )
    lab.write(worker="w:W", inputs=["w.py"], harness="go")
    lab.run()
    (row,) = lab.rows()
    metrics = json.loads(replay(row["trial"]).stderr.partition("Metrics: ")[2].splitlines()[0])
    assert metrics == row["metrics"] == {"n": 3, "BenchmarkX ns/op": 12.5}


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_a_live_run_says_why_measure_fails_and_is_left_alone(lab, replay):
    lab.write(
        build='echo built > "$BUILD/file"',
        command=f"""
            mkdir found; echo 1 > found/1; echo "$BUILD" >> "$SYNC/builds"
            if [ -n "${{REPLAYED-}}" ]; then rm -f "$BUILD/file"; exit; fi
            {MARK}; {HOLD}; cat "$BUILD/file"
        """,
        snapshot=["found"],
        snapshot_period="0.5s",
        measure='echo "at $SNAPSHOT_TIME_S" >&2; cat "$SYNC/metrics"',
        retries=0,
    )
    run = lab.start()
    wait_until(lambda: "first failure: measure failed: exit code 1 (cat: " in lab.output_of(run))
    wait_until(lambda: lab.status()["trials"]["running"] == 1)  # its file lags the live line
    with pytest.raises(UsageError, match="lab is running"):
        command("rm", "lab")

    # Paused, since the run's own measurements would put its `$BUILD` right too.
    command("pause", "lab")
    (trial,), (live,) = lab.lines(), lab.lines("builds")
    before = dates_in(Path(live).parent)
    (lab.sync / "metrics").write_text('{"n": 1}')
    done = replay(trial, env=os.environ | {"REPLAYED": "1"})
    assert 'Metrics: {"n":1}' in done.stderr
    assert dates_in(Path(live).parent) == before and Path(live, "file") in before
    assert not os.path.exists(lab.lines("builds")[1])
    command("resume", "lab")

    with subprocess.Popen([*COMMAND, "replay", "lab", trial], stderr=subprocess.PIPE) as hanging:
        lab.wait_for_starts(2)
        hanging.send_signal(signal.SIGINT)
        assert b"Its folder is kept" in hanging.stderr.read() and hanging.wait() == 130

    lab.open_gate()
    assert run.wait() == 1
    assert re.search(r"on a snapshot\n  such as .*\n(  \| .*\n)+  \| cat: ", lab.output_of(run))
    (row,) = lab.rows()
    assert (row["attempts"], row["exit_code"]) == (1, 0)
    log = command("logs", "lab", trial).stdout
    assert "running" not in log
    assert f"==> {trial}, attempt 1: failed: measure failed: " in log and ", on a snapshot" in log
    assert len(re.findall(r"(?m)^at [\d.]+$", log)) == len(row["snapshots"]) > 1
    assert re.search(r"==> measure-\S+ attempt 1: done", log)


def test_a_rehearsal_takes_no_results_off_the_list_and_a_parent_replays_alone(lab, replay):
    lab.write(
        matrix={"role": ["parent"]},
        command=f"{MARK}; [ $role = child ] || "
        "measure-worker wait $(measure-worker spawn role=child)",
    )
    lab.run()
    lab.run("--emulate", "--here")
    rehearsal, real = listing()
    assert [(each["emulated"], each["superseded"]) for each in (rehearsal, real)] == [
        (True, False),
        (False, True),
    ]
    assert command("results", real["filestore"]).stdout.count('"emulated":false') == 2
    assert titles("--where", "role=child") == ["role=child, attempt 1: done"]
    done = replay(lab.lines()[0])
    assert '"role": "child"' in done.stdout and len(lab.lines()) == 5

    command("rm", "lab")
    assert listing() == [real] and files_in(registry.home() / "emulated") == {}
    with pytest.raises(UsageError, match=f"an earlier one is {real['filestore']}"):
        command("rm", "lab")


def test_files_of_equal_content_are_all_named_to_measure_and_given_by_outputs(lab):
    count = """printf '{"names": %d, "files": %d}' \\
$(wc -l < $SNAPSHOT_NAMES) $(find $SNAPSHOT -type f | wc -l)"""
    lab.write(
        command="mkdir d; for n in {0..9}; do echo same > d/$n; done", snapshot="d", measure=count
    )
    lab.run()

    command("outputs", "lab", lab.folder / "kept")

    assert lab.rows()[0]["metrics"] == {"names": 10, "files": 1}
    assert files_in(lab.folder / "kept") == {f"1/snapshot-1/d/{n}": b"same\n" for n in range(10)}


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_outputs_gives_the_profiles_of_callgrind(lab):
    lab.write(command=["true"], instrument="callgrind")
    lab.run()

    command("outputs", "lab", lab.folder / "kept")

    (profile,) = lab.folder.glob("kept/1/instrument/callgrind.out.*")
    assert "totals:" in profile.read_text()


def test_an_output_does_not_replace_a_snapshot_of_the_same_name(lab):
    script = "echo ours > a; mkdir snapshot-1; echo theirs > snapshot-1/a"
    lab.write(command=script, snapshot="a", outputs="snapshot-1")
    lab.run()

    command("outputs", "lab", lab.folder / "kept")

    kept = files_in(lab.folder / "kept")
    assert kept == {"1/snapshot-1/a": b"theirs\n", "1/_snapshot-1/a": b"ours\n"}
