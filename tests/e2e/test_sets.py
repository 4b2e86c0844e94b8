"""Sets and events, from `measure` to the report."""

import json

from dispatcher.store.ledger.records import CheckpointStored
from dispatcher.store.ledger.segments import Listing
from measurer.shared.stored.filestore import FolderStore
from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK
from tests.support.waiting import wait_until


def measure(prefix=""):
    return f"""
        at=null; [ ! -e "$SNAPSHOT/found/early" ] || at=$SNAPSHOT_TIME_S
        names=$(find "$SNAPSHOT" -type f -printf '"{prefix}%f", ')
        printf '{{"seen": [%s"always"], "early_s": %s}}' "$names" $at
    """


def test_a_set_counts_each_name_once_across_a_lost_attempt_and_remeasure(lab):
    keys = {
        "setup": "mkdir -p found; echo seed > found/seed",
        "command": f"echo 1 > found/early; {MARK}; {HOLD}; echo 2 > found/late",
        "snapshot": ["found"],
        "checkpoint": ["found"],
        "snapshot_period": "1s",
        "metrics": {"seen": "set", "early_s": "time-to-event"},
    }
    lab.write(measure=measure(), **keys)
    run = lab.start()
    lab.wait_for_starts(1)
    records = lambda: Listing.of(FolderStore(lab.filestore)).records()  # noqa: E731
    wait_until(lambda: any(isinstance(record, CheckpointStored) for record in records()))
    lab.workers()[0].kill()
    lab.wait_for_starts(2)
    lab.open_gate()
    assert run.wait() == 0
    assert "seen (late)" in lab.output_of(run)
    (row,) = lab.rows()
    sizes = [each["metrics"]["seen"] for each in row["snapshots"]]
    assert [each["time_s"] for each in row["snapshots"]].count(0) == 1
    assert (row["restored"], sizes[:2], sizes[-1]) == (True, [2, 3], 4)

    lab.write(measure=measure("new-"), **keys)
    dispatcher("remeasure", "lab", lab.file)
    report = json.loads(dispatcher("report", "lab", "--json").stdout)
    times = {each["name"]: each["restricted_mean_s"] for each in report["elements"]}
    assert times.pop("new-late") > times.pop("new-early") == report["events"][0]["curve"][0][0] > 0
    assert times == {"always": 0, "new-seed": 0}


def test_without_snapshots_a_large_set_is_stored_and_a_wrong_value_is_named(lab):
    lab.write(
        matrix={"tool": ["many", "wrong"]},
        command="true",
        measure="""[ $tool = wrong ] && echo '{"x": 3}' || echo '{"x": ['$(seq -s, 200000)']}'""",
        metrics={"x": "set"},
    )
    lab.run(exit_status=1)
    rows = {row["params"]["tool"]: row for row in lab.rows()}
    assert rows["many"]["metrics"] == {"x": 200_000}
    assert "it printed 3 for the set 'x', which needs a list of names" in rows["wrong"]["reason"]
