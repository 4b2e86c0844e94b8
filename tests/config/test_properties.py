"""Whatever is in a file, it is read faithfully or refused clearly."""

from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from dispatcher.config import Cells, Experiment, json_schema, load_experiment
from dispatcher.errors import ConfigError

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
SAMPLE = (Path(__file__).parent / "files" / "everything.yaml").read_bytes()
EDITOR = Draft7Validator(json_schema())

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
scalars = (
    st.sampled_from(["a", "1h", "2GB", "lower", "10%", "a:B", "us-east1-b", "gs://b/c", "", "."])
    | st.sampled_from([None, True, False, 0, 1, 3, -1, 0.5, 2.0, 1e300])
    | st.text("ab1 -.:\\\n$", max_size=6)
)
inner_keys = st.sampled_from(["a", "b", "glob", "command", "per", "spot", "x-y", "PATH", ""])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(inner_keys, inner, max_size=2),
    max_leaves=4,
)
keys = st.sampled_from(list(Experiment.__struct_fields__))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "experiment.yaml"


def read_or_refuse(path, content, overrides=()):
    path.write_bytes(content)
    try:
        experiment = load_experiment(path, overrides=overrides).experiment
    except ConfigError as error:
        assert error.problems
        assert all(f"{p.where}{p.problem}{p.remedy}".isprintable() for p in error.problems)
        return None
    assert msgspec.json.decode(msgspec.json.encode(experiment), type=Experiment) == experiment
    assert len(Cells(experiment)) > 0
    return experiment


@quick
@given(
    st.lists(texts, min_size=1, max_size=4, unique=True),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_text_survives_as_a_value(path, axis, encoding, newline):
    text = yaml.safe_dump({"command": "x", "matrix": {"a": axis}, "env": {"A": axis[0]}})
    experiment = read_or_refuse(path, text.replace("\n", newline).encode(encoding))
    if axis[0].startswith("~/"):
        assert experiment is None
    else:
        assert (experiment.matrix, experiment.env) == ({"a": tuple(axis)}, {"A": axis[0]})


@quick
@given(
    st.integers(0, len(SAMPLE)),
    st.integers(0, 8),
    st.binary(max_size=3) | st.text("\t\n :-[]{}&*!|>'\"#%@,?<", max_size=4).map(str.encode),
)
def test_a_damaged_file_is_read_or_refused(path, at, cut, inserted):
    read_or_refuse(path, SAMPLE[:at] + inserted + SAMPLE[at + cut :])


@settings(quick, max_examples=400)
@given(keys, values)
def test_the_schema_takes_whatever_the_reader_takes(path, key, value):
    content = {"command": "x", key: value}
    if read_or_refuse(path, yaml.safe_dump(content).encode()):
        EDITOR.validate(content)


@quick
@given(
    keys, st.sampled_from(["", ".a", ".a.b", "."]), st.text("a1,:[]{}'\"&*\0\udcff ", max_size=6)
)
def test_any_override_is_read_or_refused(path, key, within, value):
    read_or_refuse(path, b"command: x", [f"{key}{within}={value}"])
