"""The `fields` parameter, which names the parts of a reply that are wanted."""

import re
from typing import Any

from gcp.emulator.errors import ApiError, Json
from gcp.emulator.rest.discovery import Method

# A field's name, and what is wanted of it. An empty selection wants everything.
Selection = dict[str, "Selection"]


def parse_fields(method: Method, text: str) -> Selection:
    root: Selection = {}
    parents, current = [root], root
    for token in re.findall(r"[^,/()\s]+|[,()]", text):
        if token == "(":
            parents.append(current)
        elif token == ",":
            current = parents[-1]
        elif token != ")":
            current = current.setdefault(token, {})
        elif len(parents) > 1:
            parents.pop()
        else:
            raise _refusal(text)
    if len(parents) > 1:
        raise _refusal(text)
    _check(root, method.spec.get("response", {}), method.document["schemas"])
    return root


def select(value: Any, selection: Selection) -> Any:
    if selection and isinstance(value, list):
        return [select(item, selection) for item in value]
    if selection and isinstance(value, dict):
        return {
            name: select(item, wanted)
            for name, item in value.items()
            if (wanted := selection.get(name, selection.get("*"))) is not None
        }
    return value


def _check(selection: Selection, schema: Json, schemas: Json) -> None:
    schema = schema.get("items", schema)
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    for name, below in selection.items():
        spec = schema.get("properties", {}).get(name) or schema.get("additionalProperties")
        if spec:
            _check(below, spec, schemas)
        elif name != "*":
            raise _refusal(name)


def _refusal(text: str) -> ApiError:
    return ApiError(400, f"Invalid field selection {text}", "invalidParameter")
