"""The form of `success_codes`, and the commands that it would cut short."""

import re

from dispatcher.config.findings import Refused, Scope
from dispatcher.config.forms import quantities
from dispatcher.config.forms.basic import Form, one_or_list, scalar
from dispatcher.config.forms.work import Command
from dispatcher.config.syntax.nodes import Node, listed

_CODE = scalar(
    lambda text: quantities.whole_number(text, 0, 255),
    {"type": ["integer", "string"], "minimum": 0, "maximum": 255},
)
_NOT_CODE = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*|\|\s*\n""", re.S)
_HARMLESS = re.compile(r"\s*((cd|set|export|ulimit)\s.*|\w+=\S*)?\s*")
# With these, the author has decided what follows a code that is not 0.
_TAKES_CARE = re.compile(r"\|\||\bset\s+\+e|\b(?:case|if|exec)\s")


def _codes(node: Node, scope: Scope) -> tuple[int, ...]:
    if not listed(node):
        raise Refused("the list is empty", "name the codes, as in [10, 20], or remove the key")
    return tuple(sorted({scope.read(_CODE.read, item) or 0 for item in listed(node)}))


SUCCESS_CODES = Form(_codes, one_or_list(_CODE.schema))


def may_stop_early(command: Command | None) -> bool:
    """Whether it is text of several commands, of which `set -e` could skip some."""
    if not isinstance(command, str):
        return False
    code = _NOT_CODE.sub(" ", command)
    commands = [part for part in re.split(r"[;\n]|&&", code) if not _HARMLESS.fullmatch(part)]
    return len(commands) > 1 and not _TAKES_CARE.search(code)
