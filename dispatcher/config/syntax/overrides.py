"""`--set KEY=VALUE`: changes the file's mapping before any of it is read."""

import re
from collections.abc import Sequence

import yaml

from dispatcher.config import limits
from dispatcher.config.draft import ALIASES
from dispatcher.config.findings import Findings, Refused
from dispatcher.config.model import COMMAND_KEYS
from dispatcher.config.syntax.nodes import Items, Node, Scalar, Table, TableEntry, listed
from dispatcher.config.syntax.tree import build_tree
from dispatcher.errors import ConfigError

_OPTION = "--set"
_SHELL_KEYS = (*COMMAND_KEYS, "build", "build.command")


def apply_overrides(root: Table, overrides: Sequence[str], findings: Findings) -> Table:
    for override in overrides:
        key, equals, text = override.partition("=")
        key = key.strip()
        # Only a metric's name may hold dots.
        path = key.split(".", 1 if key.startswith("metrics.") else limits.NESTING)
        try:
            if not equals or not all(path):
                key = key.partition(":")[0]  # What follows may be a password.
                raise Refused("is not KEY=VALUE", "write, for example, --set trials=5")
            value = _value(key, text, findings)
            if len(path) == 2 and path[0] == "matrix":
                value = _with_named_items(value, _axis(root, path[1]), "name")
            elif path == ["hosts"]:
                value = _with_named_items(value, root.entries.get(key), "host")
            root = _with_value(root, path, value)
            for other in [each for each in root.entries if _same_key(each, key)]:
                del root.entries[other]
        except Refused as refused:
            findings.add(_OPTION, key, refused.problem, refused.remedy)
    return root


def _same_key(one: str, other: str) -> bool:
    return ALIASES.get(one) == other or ALIASES.get(other) == one


def _value(key: str, text: str, findings: Findings) -> Node:
    if re.search("[\ud800-\udfff]", key + text):
        raise Refused("is not valid UTF-8", "check the terminal's encoding")
    if key in _SHELL_KEYS:
        # The shell's own `[`, `[[` and `{` are followed by a space.
        structured = re.match(r"""\[(\]|[^\s\[]|\s+["'{].*,)|\{\S""", text)
        parsed = _parse_quietly(text) if structured else None
        if isinstance(parsed, Items) or (key == "build" and isinstance(parsed, Table)):
            return parsed
        return Scalar(_OPTION, text)
    if key.startswith("env.") or key == "description":
        parsed = _parse_quietly(text) if text.startswith(("'", '"')) else None
        return parsed if isinstance(parsed, Scalar) else Scalar(_OPTION, text, plain=text == "null")
    text = text.strip()
    if not text.startswith(("[", "{", "'", '"')) or (key == "redis_host" and text[0] == "["):
        return Scalar(_OPTION, text)
    try:
        return build_tree(text, findings, option=_OPTION) or Scalar(_OPTION, "")
    except yaml.YAMLError as error:
        raise Refused(
            f"not valid YAML: {getattr(error, 'problem', 'it holds a control character')}",
            "close each bracket and quote, and quote the whole option for your shell",
        ) from None


def _parse_quietly(text: str) -> Node | None:
    findings = Findings(_OPTION)
    try:
        node = build_tree(text, findings, option=_OPTION)
        findings.raise_any()
    except (yaml.YAMLError, ConfigError):
        return None
    return node


def _axis(root: Table, axis: str) -> TableEntry | None:
    matrix = root.entries.get("matrix")
    return matrix.value.entries.get(axis) if matrix and isinstance(matrix.value, Table) else None


def _with_named_items(value: Node, old: TableEntry | None, name_key: str) -> Node:
    """A name chooses the file's named value or host, with all that it sets."""
    named: dict[str, Node] = {}
    for item in listed(old.value) if old else ():
        name = item.entries.get(name_key) if isinstance(item, Table) else None
        if name and isinstance(name.value, Scalar):
            named[name.value.text] = item
    if not any(isinstance(item, Scalar) and item.text in named for item in listed(value)):
        return value
    items = [named.get(i.text, i) if isinstance(i, Scalar) else i for i in listed(value)]
    return Items(value.place, items)


def _with_value(table: Table, path: Sequence[str], value: Node) -> Table:
    """Copy the mappings on the way, since an alias may share them with another key."""
    key, *rest = path
    place = value.place
    if rest:
        old = table.entries.get(key)
        inner = Table(_OPTION, {})
        if old and isinstance(old.value, Table):
            place, inner = old.place, old.value
        elif old and isinstance(old.value, Items) and rest != ["glob"]:
            raise Refused(f"`{key}` is a list, which has no keys", f"set the whole of `{key}`")
        value = _with_value(inner, rest, value)
    return Table(table.place, table.entries | {key: TableEntry(place, value)})
