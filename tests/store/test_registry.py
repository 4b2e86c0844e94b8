import json

import pytest

from dispatcher.errors import UsageError
from dispatcher.fleets.choose import backend_of
from dispatcher.store import registry
from dispatcher.store.place import ComputeEngine, ThisMachine


@pytest.mark.parametrize(
    ("project", "place"), [(None, ThisMachine()), ("lab", ComputeEngine("lab"))]
)
def test_an_entry_of_format_1_keeps_its_place_when_it_is_written_again(project, place):
    path = registry.home() / "names" / "old.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"format": 1, "name": "old", "filestore": "/x", "project": project}))

    registry.register(registry.locate("old"))

    assert json.loads(path.read_text())["format"] == 2
    assert registry.locate("old").place == place
    assert backend_of(registry.locate("old")).runs_trials_here == (project is None)


def test_a_name_does_not_move_on_from_a_place_that_may_still_have_machines():
    cloud = registry.RunEntry(name="a", filestore="gs://bucket/a", place=ComputeEngine("lab"))
    local = registry.RunEntry(name="a", filestore="/elsewhere/a")
    registry.register(cloud)

    with pytest.raises(UsageError, match="may still have VMs in lab"):
        registry.check_reuse(local)
    registry.note_cleared(cloud)
    assert registry.check_reuse(local) == cloud.filestore
