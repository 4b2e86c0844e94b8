"""The forms of the keys that a value of an axis may set for its cells."""

from typing import Any

from dispatcher.config import cloud_names, quantities
from dispatcher.config.findings import Refused, Scope
from dispatcher.config.forms import ANY_SCALAR, TEXT, Form, scalar, several
from dispatcher.config.nodes import Node, listed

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
