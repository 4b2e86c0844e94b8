"""The JSON Schema of an experiment file, for editors."""

from copy import deepcopy
from typing import Any

from dispatcher.config import fuzzbench
from dispatcher.config.forms import IGNORED_KEYS, Schema
from dispatcher.config.keys import ALIASES, FORMS
from dispatcher.config.model import Experiment

# Their defaults depend on other keys.
_DERIVED = ("local_experiment", "runner_machine_type")


def json_schema() -> dict[str, Any]:
    """It takes whatever the reader takes. The reader refuses more, such as a missing input.

    No key is required, since any may come from `--set`.
    """
    properties: dict[str, Schema] = {}
    for key, field in Experiment.model_fields.items():
        properties[key] = {"description": field.description, **_or_null(FORMS[key].schema)}
        if isinstance(field.default, int | float | str) and key not in _DERIVED:
            properties[key]["default"] = field.default
    for alias, key in ALIASES.items():
        properties[alias] = properties[key] | {"description": f"Another name for {key}."}
    for key in fuzzbench.WITHOUT_A_JOB:
        properties[key] = {"description": "A FuzzBench key that is ignored.", "deprecated": True}
    properties["<<"] = {"description": "Merges other mappings into this one."}
    return deepcopy(
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "measure-dispatcher experiment",
            "type": "object",
            "properties": properties,
            "additionalProperties": False,
            **IGNORED_KEYS,
        }
    )


def _or_null(schema: Schema) -> Schema:
    if "anyOf" in schema:
        return schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}
    kinds = schema["type"]
    return schema | {"type": [*([kinds] if isinstance(kinds, str) else kinds), "null"]}
