"""The form of a named value of an axis, which sets keys for its cells."""

from typing import Any

import msgspec

from dispatcher.config.findings import Refused, Scope
from dispatcher.config.forms import basic, cloud, quantities, work
from dispatcher.config.syntax.nodes import Node, Place, is_null

_EXAMPLE = "{name: gcc-O2, env: {CC: gcc, CFLAGS: -O2}}"
# One for each field of `CellSettings`.
CELL_FORMS: dict[str, basic.Form[Any]] = {
    "env": work.ENV,
    "command": work.COMMAND,
    "timeout": quantities.DURATION,
    "cpu_timeout": quantities.DURATION,
    "runner_num_cpu_cores": quantities.CORES,
    "runner_memory": quantities.MEMORY,
    "runner_machine_type": cloud.MACHINE_TYPES,
}


class NamedValue(msgspec.Struct, frozen=True):
    place: Place
    name: str
    settings: dict[str, Any]


def _named_value(node: Node, scope: Scope) -> NamedValue:
    entries = basic.table_of(node, _EXAMPLE).settings()
    if "name" not in entries and (key := next((k for k in ("tags", "glob") if k in entries), None)):
        raise Refused(
            f"`{{{key}: ...}}` stands for a whole list, and cannot be an item of one",
            "write it in place of the list, or list each value by name",
        )
    if "name" not in entries:
        raise Refused(
            "expected one value, found a mapping with no `name`",
            f"write a named value as in `{_EXAMPLE}`, or put text in quotes",
        )
    given = dict(basic.named(entries, scope, basic.among("name", *CELL_FORMS)))
    if not (name := basic.as_typed(given["name"], scope)):
        raise Refused("the name is empty", f"write a named value as in `{_EXAMPLE}`")
    read = {
        key: (scope / name / key).read(form.read, given[key])
        for key, form in CELL_FORMS.items()
        if key in given and not is_null(given[key])
    }
    return NamedValue(node.place, name, {key: value for key, value in read.items() if value})


_SCHEMAS = {key: {"anyOf": [form.schema, {"type": "null"}]} for key, form in CELL_FORMS.items()}
NAMED_VALUE = basic.Form(
    _named_value, basic.object_with({"name": basic.ANY_SCALAR, **_SCHEMAS}, "name")
)
