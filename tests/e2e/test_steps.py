"""`setup`, `teardown`, `success_codes` and the variables that go with them, in whole runs."""

from tests.support.cli import dispatcher


def test_setup_mends_a_warm_up_in_every_trial_of_a_block(lab):
    (lab.folder / "data.txt").write_text("data")
    keys = {"matrix": {"level": [1, 9]}, "trials": "auto", "max_trials": 2, "warmup": 1}
    keys |= {"inputs": ["data.txt"], "command": ["gzip", "-$level", "-k", "data.txt"]}
    lab.write(**keys)
    lab.run(exit_status=1)
    assert "already exists" in dispatcher("logs", "lab", "--failed").stdout

    lab.write(**keys, setup="rm -f data.txt.gz; sleep 600 &")
    lab.run()
    assert [(row["state"], row["killed_processes"]) for row in lab.rows()] == [("done", 0)] * 4


def test_they_work_on_the_emulator(lab):
    keys = {
        "setup": 'sleep 600 & echo $! > server; echo "$TRIAL_PORT" > port',
        "command": 'kill -0 "$(cat server)" && grep -qx "$TRIAL_PORT" port && sleep 0.3 && exit 10',
        "teardown": 'kill -0 "$(cat server)"; echo torn down',
        "success_codes": [10, 20],
        "snapshot": ["port"],
        "snapshot_period": "0.2s",
    }
    lab.write(**keys, measure="""echo '{"at": '$SNAPSHOT_TIME_S'}'""")
    lab.run("--emulate")
    assert "torn down" in dispatcher("logs", "lab").stdout
    (row,) = lab.rows()
    assert (row["state"], row["exit_code"], row["emulated"]) == ("done", 10, True)
    assert row["snapshots"]
    for snapshot in row["snapshots"]:
        assert snapshot["metrics"] == {"at": round(snapshot["time_s"], 6)}
