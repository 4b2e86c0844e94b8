import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from dispatcher.config import Experiment, fuzzbench, json_schema
from dispatcher.config.model import FORMS

ROOT = Path(__file__).parents[2]
EDITOR = Draft7Validator(json_schema())


class EditorLoader(yaml.SafeLoader):
    """Editors read YAML 1.2, which has no dates."""


EditorLoader.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_scalar)


def test_the_published_schema_is_current():
    """Renew it with the command in docs/experiment-file.md."""
    assert json.loads((ROOT / "docs/experiment.schema.json").read_bytes()) == json_schema()
    Draft7Validator.check_schema(json_schema())


def test_every_field_is_a_key_with_a_description():
    derived = ("bisect_steps", "folder", "revisions", "tags", "settings", "machine_prices")
    derived += ("profiling",)
    assert list(FORMS) == [key for key in Experiment.__struct_fields__ if key not in derived]
    assert all(each["description"] for each in json_schema()["properties"].values())


def test_every_key_is_in_the_docs():
    manual = (ROOT / "docs/experiment-file.md").read_text(encoding="utf-8")
    assert [key for key in FORMS if f"`{key}`" not in manual] == []
    guide = (ROOT / "docs/fuzzbench.md").read_text(encoding="utf-8")
    theirs = [*fuzzbench.WITHOUT_A_JOB, *fuzzbench.RENAMED, *fuzzbench.AXES]
    assert [key for key in theirs if f"`{key}`" not in guide] == []


@pytest.mark.parametrize(
    "text",
    [
        (ROOT / "tests/config/files/everything.yaml").read_text(encoding="utf-8"),
        "command: true\nexperiment: 2020\ndescription: null\nx-any: [{a: 1}]\nprivate: false",
        "command: [sleep, 1]\ntrials: '10'\nproject: p\nlocal_experiment: 'yes'\nbuild: make",
        "worker: a:B\nmatrix: {a: 1, b: [null, 1.5], c: {glob: ['*.yaml']}}\nexclude: {b: [1.5]}",
        "command: x\nprices: {n2d-standard-4: {on_demand: $1}}\non_demand_fallback: 10%",
        "command: x\nsnapshot: [null, 1]\nbuild: [null]",
    ],
    ids=range(6),
)
def test_editors_accept_what_the_reader_accepts(load, text):
    load(text)
    EDITOR.validate(yaml.load(text, EditorLoader))


@pytest.mark.parametrize(
    "text",
    ["trails: 1", "trials: 0", "matrix: {a-b: [1]}", "metrics: {a: less}", "build: [{per: [a]}]"],
)
def test_editors_flag_mistakes(text):
    assert not EDITOR.is_valid(yaml.safe_load(text))
