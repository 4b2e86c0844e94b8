"""The wall clock of every process of a run is stepped while the run goes on."""

import os

import pytest

from dispatcher.store.ledger.records import Lost
from dispatcher.store.ledger.segments import Listing
from measurer.shared.stored.filestore import FolderStore
from tests.conftest import GUARD_FOLDER
from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK, ONE_CPU

STEPPED_CLOCK = """
import os, runpy, time

runpy.run_path({guard!r})
true_time = time.time
time.time = lambda: true_time() + ({step_s} if os.path.exists({switch!r}) else 0)
"""


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_results_are_stored_and_stop_is_obeyed(lab, tmp_path, monkeypatch, step_s):
    switch, guard = tmp_path / "stepped", GUARD_FOLDER / "sitecustomize.py"
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        STEPPED_CLOCK.format(guard=str(guard), switch=str(switch), step_s=step_s)
    )
    monkeypatch.setenv("PYTHONPATH", os.fspath(tmp_path / "site"))
    last_hangs = '[ "$(wc -l < "$SYNC/starts")" -lt 4 ] || sleep 600'
    lab.write(command=f"{MARK}; {HOLD}; {last_hangs}", trials=4, deadline="30m")
    run = lab.start(*ONE_CPU)
    lab.wait_for(running=1)

    switch.touch()
    lab.open_gate()
    lab.wait_for(done=3, running=1)
    assert all(0 < row["wall_s"] < 600 for row in lab.rows())

    dispatcher("stop", "lab")
    assert run.wait(60) == 3
    assert "stopped on request" in lab.output_of(run)
    records = Listing.of(FolderStore(lab.filestore)).records()
    assert [record.cause for record in records if isinstance(record, Lost)] == ["stopped"]
