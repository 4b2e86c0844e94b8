import pytest
from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.store.manifest import Manifest
from dispatcher.store.resuming.input_changes import added_inputs, beyond_measure

STORED = {"in/": "", "in/a": "1", "data": "1", "score.py": "1"}


def stored(**keys):
    experiment = Experiment(experiment="e", **{"command": "true", **keys})
    return Manifest(experiment=experiment, uid="u", seed=1, input_digests=STORED)


@pytest.mark.parametrize(
    ("before", "after", "names", "refused"),
    [
        (["in/a"], ["in/b"], ["in/b"], []),
        (["in/a"], ["./in/b --fast"], ["in/b"], []),
        (["in/a"], ["in/new/b"], ["in/new/", "in/new/b"], []),
        (["in/a"], ["in/new"], ["in/new/", "in/new/b"], []),
        (["in/a"], [], ["in/b"], ["in/b"]),
        (["in/a"], ["in/b"], ["in/b", "in/c"], ["in/c"]),
        (["in"], ["in/b"], ["in/b"], ["in/b"]),
        (["in/b"], ["other"], ["in/b"], ["in/b"]),
        (["1"], ["2"], ["in/2"], ["in/2"]),
    ],
)
def test_a_new_file_is_accepted_only_as_a_new_cells_value(before, after, names, refused):
    manifest = stored(matrix={"file": tuple(before)})
    new = replace(manifest.experiment, matrix={"file": (*before, *after)})
    assert added_inputs(manifest, new, STORED | dict.fromkeys(names, "2")) == refused


@pytest.mark.parametrize(
    ("name", "measure", "command", "is_accepted"),
    [
        ("score.py", "python3 score.py", "true", True),
        ("score.py", ("./score.py", "-v"), "true", True),
        ("score.py", '"$PWD/score.py"|tail -1', "true", True),
        ("new.py", "python3 new.py", "true", True),
        ("in/a", "cat in/*", "true", True),
        ("in/a", "sh in/a", "true", True),
        ("in/a", "sh in/other", "true", False),
        ("score.py", "python3 score.py", "python3 score.py run", False),
        ("in/a", "sh in/a", "cat in/*", False),
        ("in/b", "true", "true", False),
        ("data", """echo '{"data_bytes": 1}'""", "true", False),
        ("data", """echo '{"data": 1}'""", "true", False),
        ("data", 'echo "{\\"data\\": $data}"', "true", False),
        ("data", "wc -c $SNAPSHOT/data metadata data.out", "true", False),
    ],
)
def test_remeasure_accepts_only_inputs_that_are_the_measures_own(
    name, measure, command, is_accepted
):
    manifest = stored(command=command)
    new = replace(manifest.experiment, measure=measure)
    assert beyond_measure(manifest, new, STORED | {name: "2"}) == ([] if is_accepted else [name])
