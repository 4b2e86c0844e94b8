"""The forms of `compare` and `baseline`."""

from dispatcher.config.findings import Refused, Scope
from dispatcher.config.forms import basic
from dispatcher.config.syntax.nodes import Node, Table
from dispatcher.config.variants import Compare

_AXES = basic.several(basic.scalar(str))


def _compare(node: Node, scope: Scope) -> Compare:
    if not (axes := _AXES.read(node, scope)):
        raise Refused("names no axis", "name one or more, or remove the line")
    return axes[0] if len(axes) == 1 else axes


def _baseline(node: Node, scope: Scope) -> str | dict[str, str]:
    """A mapping becomes its variant's name once the axes are known."""
    if not isinstance(node, Table):
        return basic.as_typed(node, scope)
    return {axis: basic.as_typed(entry.value, scope) for axis, entry in node.entries.items()}


COMPARE = basic.Form(_compare, basic.one_or_more(basic.TEXT))
BASELINE = basic.Form(
    _baseline,
    {"anyOf": [basic.TEXT, {"type": "object", "additionalProperties": basic.ANY_SCALAR}]},
)
