"""The forms of the keys that a value of an axis may set for its cells."""

from typing import Any

import msgspec

from dispatcher.config.findings import Refused, Scope
from dispatcher.config.forms import cloud_names, quantities
from dispatcher.config.forms.basic import (
    ANY_SCALAR,
    IGNORED_KEYS,
    TEXT,
    Form,
    among,
    as_typed,
    named,
    scalar,
    several,
    table_of,
)
from dispatcher.config.forms.work import COMMAND, ENV
from dispatcher.config.model import CellSettings
from dispatcher.config.syntax.nodes import Node, Place, is_null, listed

_MOST_CORES = 4096
_MACHINE_TYPES = several(scalar(cloud_names.machine_type))


def _machine_types(node: Node, scope: Scope) -> tuple[str, ...]:
    if not listed(node):
        raise Refused("the list is empty", "name a machine type, or remove the key")
    return _MACHINE_TYPES.read(node, scope)


# An axis of one of these names sets that key.
SIZE_FORMS: dict[str, Form[Any]] = {
    "runner_num_cpu_cores": scalar(
        lambda text: quantities.whole_number(text, 1, _MOST_CORES),
        {"type": ["integer", "string"], "minimum": 1, "maximum": _MOST_CORES},
    ),
    "runner_memory": scalar(
        quantities.size_bytes,
        {"type": ["number", "string"], "minimum": 0, "examples": ["512 MiB", "12GB"]},
    ),
    "runner_machine_type": Form(
        _machine_types, {"anyOf": [TEXT, {"type": "array", "items": ANY_SCALAR, "minItems": 1}]}
    ),
}
_FORMS: dict[str, Form[Any]] = {
    "env": ENV,
    "command": COMMAND,
    "timeout": scalar(quantities.duration_s, {"type": ["number", "string"], "minimum": 0}),
    **SIZE_FORMS,
}


class NamedValue(msgspec.Struct, frozen=True):
    place: Place
    name: str
    settings: CellSettings


def _named_value(node: Node, scope: Scope) -> NamedValue:
    example = "{name: gcc-O2, env: {CC: gcc, CFLAGS: -O2}}"
    entries = table_of(node, example).settings()
    if "name" not in entries:
        raise Refused(
            "expected one value, found a mapping with no `name`",
            f"write a named value as in `{example}`, or put text in quotes",
        )
    given = dict(named(entries, scope, among("name", *_FORMS)))
    if not (name := as_typed(given["name"], scope)):
        raise Refused("the name is empty", f"write a named value as in `{example}`")
    read: dict[str, Any] = {
        key: (scope / name / key).read(form.read, given[key])
        for key, form in _FORMS.items()
        if key in given and not is_null(given[key])
    }
    return NamedValue(node.place, name, CellSettings(**{k: v for k, v in read.items() if v}))


NAMED_VALUE = Form(
    _named_value,
    {
        "type": "object",
        "properties": {
            "name": ANY_SCALAR,
            **{key: {"anyOf": [form.schema, {"type": "null"}]} for key, form in _FORMS.items()},
        },
        "required": ["name"],
        "additionalProperties": False,
        **IGNORED_KEYS,
    },
)
