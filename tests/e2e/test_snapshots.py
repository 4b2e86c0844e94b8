"""Builds, snapshots, checkpoints and measuring again."""

import json

from dispatcher.store.ledger.records import CheckpointStored
from dispatcher.store.ledger.segments import Listing
from measurer.shared.stored.filestore import FolderStore
from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK, ONE_CPU
from tests.support.waiting import wait_until

COUNT_FILES = """
    find "$SNAPSHOT" -type f -exec cat {} + >> "$STATE/seen"
    printf '{"files": %d}' "$(wc -l < "$STATE/seen")"
"""


def test_a_build_runs_once_for_its_axes_and_fails_only_the_trials_that_need_it(lab):
    lab.write(
        matrix={"cc": ["good", "bad"], "size": ["1", "2"]},
        trials=2,
        build=[
            {"command": 'echo source >> "$SYNC/builds"; echo base > "$BUILD/base"'},
            {
                "per": ["cc"],
                "command": 'echo $cc >> "$SYNC/builds"; [ $cc = good ] || '
                '{ echo "syntax error" >&2; exit 1; }; cat "$BUILD/base" > "$BUILD/$cc"',
            },
        ],
        command='grep -qx base "$BUILD/$cc"',
    )
    assert "syntax error" in lab.run(exit_status=1).stderr
    assert sorted(lab.lines("builds")) == ["bad", "good", "source"]
    rows = lab.rows()
    assert sorted((row["params"]["cc"], row["state"]) for row in rows) == (
        [("bad", "failed")] * 4 + [("good", "done")] * 4
    )
    failed = next(row for row in rows if row["state"] == "failed")
    assert failed["reason"].startswith("build 2 cc=bad failed")
    assert "syntax error" in dispatcher("logs", "lab", failed["trial"]).stdout


def test_on_one_core_snapshots_wait_and_are_then_measured_in_order(lab):
    grow = "mkdir found; for n in 1 2 3 4 5 6; do echo $n > found/$n; sleep 0.3; done"
    lab.write(command=grow, snapshot=["found"], snapshot_period="0.5s", measure=COUNT_FILES)
    lab.run(*ONE_CPU)
    (row,) = lab.rows()
    times = [snapshot["time_s"] for snapshot in row["snapshots"]]
    counts = [snapshot["metrics"]["files"] for snapshot in row["snapshots"]]
    assert len(times) >= 2
    assert (times, counts) == (sorted(times), sorted(counts))
    assert (counts[-1], row["metrics"]) == (6, {"files": 6})


def test_a_lost_trial_goes_on_from_its_checkpoint(lab):
    command = f"""
        mkdir -p found; [ ! -e found/1 ] || echo restored >> "$SYNC/notes"
        echo 1 > found/1; {MARK}; {HOLD}; echo 2 > found/2
    """
    lab.write(
        command=command,
        snapshot=["found"],
        checkpoint=["found"],
        snapshot_period="1s",
        measure=COUNT_FILES,
    )
    run = lab.start()
    lab.wait_for_starts(1)

    def checkpoints():
        records = Listing.of(FolderStore(lab.filestore)).records()
        return [record.checkpoint for record in records if isinstance(record, CheckpointStored)]

    before = len(checkpoints())
    wait_until(lambda: len(checkpoints()) > before + 1)
    saved_s = checkpoints()[-1].time_s
    lab.workers()[0].kill()
    lab.wait_for_starts(2)
    lab.open_gate()
    assert run.wait() == 0
    (row,) = lab.rows()
    times = [snapshot["time_s"] for snapshot in row["snapshots"]]
    assert lab.lines("notes") == ["restored"]
    assert (row["restored"], row["lost_attempts"], row["metrics"]) == (True, 1, {"files": 2})
    assert times == sorted(times)
    assert row["wall_s"] >= saved_s


def test_remeasure_mends_a_broken_measure_and_runs_no_trial(lab):
    keys = {"trials": 2, "command": f"{MARK}; mkdir found; echo 1 > found/1", "snapshot": ["found"]}
    lab.write(measure="echo not json", **keys)
    lab.run(exit_status=1)
    for row in lab.rows():
        start, snapshot = row["snapshots"]
        assert (start["time_s"], start["error"]) == (0, None)  # it had no files to fail on
        assert (row["metrics"], snapshot["metrics"]) == ({}, None)
        assert row["reason"].startswith("measure failed")

    lab.write(measure=COUNT_FILES, **keys)
    assert "remeasure" in lab.run(exit_status=2).stderr
    dispatcher("remeasure", "lab", lab.file)
    assert [(row["state"], row["metrics"]) for row in lab.rows()] == [("done", {"files": 1})] * 2
    assert lab.status()["trials"]["done"] == 2
    lab.run()
    assert len(lab.lines()) == 2

    lab.write(measure="""echo '{"at": '$SNAPSHOT_TIME_S'}'""", **keys)
    dispatcher("remeasure", "lab", lab.file)
    for row in lab.rows():
        assert row["metrics"] == {"at": round(row["snapshots"][-1]["time_s"], 6)}


def test_remeasure_keeps_every_earlier_value_unless_all_succeed(lab):
    keys = {"trials": 3, "command": "echo $TRIAL_REPETITION > out", "outputs": ["out"]}
    lab.write(measure="""echo '{"old": 1}'""", **keys)
    lab.run()
    before = lab.rows()
    corrected = """printf '{"new": %d}' $(cat out)"""
    lab.write(measure=f"! grep -q 3 out && {corrected}", **keys)
    dispatcher("remeasure", "lab", lab.file, exit_status=1)
    assert lab.rows() == before
    lab.write(measure=corrected, **keys)
    dispatcher("remeasure", "lab", lab.file)
    assert lab.rows() == [{**row, "metrics": {"new": row["repetition"]}} for row in before]


def test_the_summary_the_json_and_the_stored_page_give_one_verdict(lab):
    lab.write(
        matrix={"v": ["tiny", "enormous"]},
        trials=8,
        command="true",
        measure="""printf '{"size": %d}' $((${#v} * 10 + TRIAL_REPETITION))""",
        metrics={"size": "lower"},
        report_filestore="reports",
    )
    sentence = "tiny is better than enormous"
    assert sentence in lab.run().stdout
    assert sentence in (lab.folder / "reports" / "lab" / "report.html").read_text()
    comparisons = json.loads(dispatcher("report", "lab", "--json").stdout)["comparisons"]
    (size,) = [found for found in comparisons if found["metric"] == "size"]
    assert (size["a"], size["a12"], size["verdict"]) == ("tiny", 0, "better")
