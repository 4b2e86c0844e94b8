import json

import pytest

from dispatcher.store.status import read_status
from measurer.shared.stored.filestore import FolderStore


@pytest.mark.parametrize(
    ("state", "reason", "stage"),
    [
        ("running", "starting", "starting"),
        ("paused", "max_instances reached", "working"),
        ("running", "ending", "ending"),
        ("stopped", "stopped on request", "ended"),
    ],
)
def test_a_status_of_the_first_release_gets_its_stage(tmp_path, state, reason, stage):
    released = {"format": 1, "experiment": "old", "state": state, "reason": reason}
    (tmp_path / "status.json").write_text(json.dumps(released))
    assert read_status(FolderStore(tmp_path)).stage == stage
