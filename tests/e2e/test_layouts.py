import json

from tests.support.cli import dispatcher
from tests.support.lab import HOLD, ONE_CPU
from tests.support.layouts import NEEDS_CC, check_layouts, keys_with, offset_of
from tests.support.waiting import wait_until


@NEEDS_CC
def test_a_resumed_run_and_a_replay_have_the_same_layouts(lab):
    lab.write(**keys_with(f'if [ "${{TRIAL_ID#*-}}" = 5 ]; then touch "$SYNC/held"; {HOLD}; fi'))
    first = lab.start(*ONE_CPU)
    wait_until((lab.sync / "held").exists)
    dispatcher("stop", lab.name)
    first.wait()
    lab.open_gate()

    assert "How far layout alone moves each benchmark" in lab.run(*ONE_CPU, exit_status=4).stdout
    rows = lab.rows()
    check_layouts(rows, json.loads(dispatcher("report", lab.name, "--json").stdout))
    assert len({row["launch"] for row in rows}) == 2
    replayed = dispatcher("replay", lab.name, rows[-1]["trial"])
    assert f" {offset_of(rows[-1]):.0f} offset" in replayed.stdout
    assert f" in layout {rows[-1]['layout']}." in replayed.stderr
