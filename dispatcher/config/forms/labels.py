"""The `labels` of a cloud run's VMs and disks, by Compute Engine's rules."""

import re

from dispatcher.config.findings import Refused, Scope, quoted
from dispatcher.config.forms.basic import TEXT, Form, as_typed
from dispatcher.config.syntax.nodes import Node, Table

_OURS = "measure-dispatcher"
# Compute Engine allows 64, and one is ours.
_MOST = 63
_RULE = "use at most 63 lower-case letters, digits, `_` and `-`"


def _is_plain(text: str) -> bool:
    return bool(re.fullmatch(r"[-\w]{0,63}", text)) and text == text.lower()


def _read(node: Node, scope: Scope) -> dict[str, str]:
    if not isinstance(node, Table):
        raise Refused("must map names to values", "write it as `labels: {team: compilers}`")
    labels = {name: as_typed(entry.value, scope) for name, entry in node.entries.items()}
    if len(labels) > _MOST:
        raise Refused(f"has {len(labels)} labels", f"use at most {_MOST}")
    for name, value in labels.items():
        if not (name[:1].isalpha() and _is_plain(name)):
            raise Refused(f"{quoted(name)} is not a label's name", f"{_RULE}, a letter first")
        if name.startswith(_OURS):
            raise Refused(f"names that start with {_OURS} say whose a VM is", "choose another")
        if not _is_plain(value):
            raise Refused(f"{quoted(value)} is not a label's value", _RULE)
    return labels


LABELS = Form(_read, {"type": "object", "additionalProperties": TEXT})
