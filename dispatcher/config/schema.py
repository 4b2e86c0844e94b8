"""The JSON Schema of an experiment file, for editors."""

import ast
import inspect
from copy import deepcopy
from itertools import pairwise
from typing import Any

from msgspec.structs import fields

from dispatcher.config import fuzzbench
from dispatcher.config.draft import ALIASES
from dispatcher.config.forms.basic import Schema, object_with
from dispatcher.config.model import FORMS, Experiment

# Their defaults depend on other keys.
_DERIVED = ("local_experiment", "runner_machine_type")


def json_schema() -> dict[str, Any]:
    """The schema accepts whatever the reader does. It cannot see all mistakes.

    No key is required, since any may come from `--set`.
    """
    properties: dict[str, Schema] = {}
    descriptions = _docstrings_of_fields()
    for field in fields(Experiment):
        if (key := field.name) not in FORMS:
            continue
        properties[key] = {"description": descriptions[key], **_or_null(FORMS[key].schema)}
        if isinstance(field.default, int | float | str) and key not in _DERIVED:
            properties[key]["default"] = field.default
    for alias, key in ALIASES.items():
        properties[alias] = properties[key] | {"description": f"Another name for {key}."}
    for key in fuzzbench.WITHOUT_A_JOB:
        properties[key] = {"description": "A FuzzBench key that is ignored.", "deprecated": True}
    properties["<<"] = {"description": "Merges other mappings into this one."}
    about = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "measure-dispatcher experiment",
    }
    return deepcopy(about | object_with(properties))


def _docstrings_of_fields() -> dict[str, str]:
    """Python keeps no docstring of a field, so they are read from the source."""
    [model] = ast.parse(inspect.getsource(Experiment)).body
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(after.value).split())
        for field, after in pairwise(ast.iter_child_nodes(model))
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _or_null(schema: Schema) -> Schema:
    if "anyOf" in schema:
        return schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}
    kinds = schema["type"]
    return schema | {"type": [*([kinds] if isinstance(kinds, str) else kinds), "null"]}
