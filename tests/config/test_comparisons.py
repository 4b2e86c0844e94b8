import json

import pytest

from dispatcher.config import Cells, load_experiment
from dispatcher.errors import ConfigError
from dispatcher.store.manifest import Manifest, read_manifest, write_manifest
from measurer.shared.stored.filestore import FolderStore

GRID = "command: 'true'\nmatrix: {v: [a, b], n: [1, 2]}\n"


@pytest.fixture
def read(tmp_path):
    def reader(text):
        (tmp_path / "e.yaml").write_text(text)
        return load_experiment(tmp_path / "e.yaml")

    return reader


def test_auto_settles_its_defaults(read):
    found = read(GRID + "trials: auto").experiment
    assert (found.baseline, found.max_trials, found.threshold, found.gate) == (
        "a",
        200,
        0.02,
        False,
    )


def test_a_metric_may_be_ignored_or_have_options(read):
    metrics = "{a: max, b: ignore, c: {better: min, threshold: 10%}, d: {threshold: 0}}"

    found = read(f"{GRID}trials: auto\nmetrics: {metrics}").experiment

    assert (found.directions, found.ignored) == ({"a": "higher", "c": "lower"}, ("b",))
    assert found.thresholds == {"c": 0.1, "d": 0}


@pytest.mark.parametrize("text", ["3%", "0.03"])
def test_a_threshold_is_a_share(read, text):
    assert read(f"{GRID}trials: auto\nthreshold: {text}").experiment.threshold == 0.03


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("baseline: c", "baseline: `c` is no value of v"),
        ("gate: true", "gate: needs `trials: auto`"),
        ("trials: auto\nmin_trials: 300", "min_trials: is above `max_trials`"),
        ("trials: auto\nprecision: 0", "precision: no interval"),
        ("metrics: {x: {}}", "the mapping is empty"),
        ("metrics: {x: {treshold: 1%}}", "unknown key"),
        ("metrics: {x: {better: ignore}}", "is not lower or higher"),
        ("trials: automatic", "or `auto`"),
        ("trials: auto\nthreshold: 5", "write 5%"),
        ("trials: auto\nthreshold: 1", "would mean 100%"),
        ("trials: auto\nsnapshot: corpus", "snapshot: cannot be combined with `trials: auto`"),
        ("trials: auto\ncheckpoint: corpus", "checkpoint: cannot be combined"),
        ("trials: auto\nmax_total_time: 1m", "nothing to decide"),
        ("trials: auto\nexclude: [{v: b}]", "no variants to compare"),
        ("trials: auto\nexclude: [{v: a, n: 2}]", "n=2 lacks the baseline `a`"),
        ("trials: auto\nexclude: [{v: b, n: 2}]", "n=2 lacks another variant"),
    ],
)
def test_what_cannot_be_compared_is_refused_by_name(read, keys, problem):
    with pytest.raises(ConfigError) as refusal:
        read(GRID + keys)
    assert problem in str(refusal.value)


def test_a_key_that_a_fixed_count_ignores_is_named(read):
    (warning,) = read(GRID + "trials: 5\nthreshold: 3%").warnings
    assert "threshold: has no effect without `trials: auto`" in warning


@pytest.mark.parametrize("keys", ["trials: 5", "baseline: b"])
def test_every_file_is_stored_in_the_current_format(read, tmp_path, keys):
    experiment, store = read(GRID + keys).experiment, FolderStore(tmp_path)
    write_manifest(store, Manifest(format=1, experiment=experiment, uid="u", seed=1))
    assert json.loads(store.read("experiment.json"))["format"] == 3
    assert read_manifest(store).experiment == experiment


AXES = "command: 'true'\nmatrix: {n: [1, 2], cc: [gcc, cl], flags: ['-O2 -g', -O3]}\n"


def test_compare_may_name_several_axes(read):
    found = read(AXES + "compare: [cc, flags]\nbaseline: {flags: -O3, cc: cl}").experiment

    assert found.baseline == "cc=cl flags=-O3"
    assert Cells(found).variants[:2] == ("cc=gcc flags='-O2 -g'", "cc=gcc flags=-O3")
    assert Cells(found).combinations == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert read(AXES + "compare: [cc]\nbaseline: {cc: cl}").experiment.baseline == "cl"


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("compare: [cc, flag]", "`flag` is not an axis"),
        ("compare: []", "names no axis"),
        ("compare: [cc, flags]\nbaseline: gcc", "as in `baseline: {cc: gcc, flags: -O2 -g}`"),
        ("compare: [cc, flags]\nbaseline: {cc: gcc}", "is no variant"),
        ("compare: [cc, flags]\nbaseline: {cc: gcc, flags: -O1}", "is no variant"),
    ],
)
def test_a_mistake_with_several_axes_is_named(read, keys, problem):
    with pytest.raises(ConfigError) as raised:
        read(AXES + keys)
    assert problem in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("metrics: {bugs: set}", "nothing gives its value"),
        ("measure: m\nmetrics: {'bug*': set}", "it is a glob"),
        ("measure: m\nmetrics: {wall_s: time-to-event}", "every row has that field"),
        ("harness: go\nmetrics: {bugs: set}", "a harness gives only numbers"),
        ("measure: m\ntrials: auto\nmetrics: {t: time-to-event}", "under `trials: auto`"),
    ],
)
def test_a_set_or_event_that_cannot_be_compared_is_refused(read, keys, problem):
    with pytest.raises(ConfigError, match=problem):
        read(GRID + keys)
