"""From a Python dict to the nodes that a file would have given."""

import os
import re
from collections.abc import Mapping
from numbers import Number
from typing import Any

import msgspec

from dispatcher.config import limits
from dispatcher.config.findings import Findings
from dispatcher.config.syntax.nodes import Items, Node, Scalar, Table, TableEntry
from dispatcher.config.syntax.tree import TOO_DEEP

PLACE = "the dict's"


def read_dict(keys: Mapping[str, Any], findings: Findings) -> tuple[Table, str]:
    """Its nodes, and the text of a file that says the same."""
    root = _Reader(findings).table(keys, (), 1)
    findings.raise_any()
    return root, msgspec.json.format(msgspec.json.encode(_as_json(root)), indent=2).decode()


class _Reader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._values = self._characters = 0

    def table(self, keys: Mapping[Any, Any], path: tuple[str, ...], depth: int) -> Table:
        entries = {}
        for key, value in keys.items():
            if isinstance(key, str):
                node = self._node(value, (*path, key), depth + 1)
                entries[self._text(key, path)] = TableEntry(PLACE, node)
            else:
                self._refuse((*path, repr(key)), "this key is not a str", "put it in quotes")
        return Table(PLACE, entries)

    def _node(self, value: object, path: tuple[str, ...], depth: int) -> Node:
        self._count(1, 0)
        if depth > limits.NESTING:  # as is one that holds itself
            self._findings.stop(None, *TOO_DEEP)
        if isinstance(value, Mapping):
            return self.table(value, path, depth)
        if isinstance(value, list | tuple | range):
            return Items(PLACE, [self._node(item, path, depth + 1) for item in value])
        if isinstance(value, str | os.PathLike):
            return Scalar(PLACE, self._text(os.fsdecode(value), path), plain=False)
        if isinstance(value, bool):
            return Scalar(PLACE, str(value).lower())
        if isinstance(value, Number):
            return Scalar(PLACE, self._text(str(value), path))
        if value is not None:
            remedy = "use a str, path, number, bool, None, list, tuple, range or dict"
            self._refuse(path, f"cannot use a value of type {type(value).__name__}", remedy)
        return Scalar(PLACE, "null")

    def _text(self, text: str, path: tuple[str, ...]) -> str:
        self._count(0, len(text))
        if re.search("[\ud800-\udfff]", text):
            self._refuse(path, "is not valid UTF-8", "rename or decode what it came from")
        return text

    def _count(self, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > limits.VALUES or self._characters > limits.CHARACTERS:
            self._findings.stop(
                None,
                f"passes the limit of {limits.VALUES:,} values or {limits.CHARACTERS:,} characters",
                "spread the values over several axes, or use a `glob`",
            )

    def _refuse(self, path: tuple[str, ...], problem: str, remedy: str) -> None:
        self._findings.add(PLACE, ".".join(path), problem, remedy)


def _as_json(node: Node) -> object:
    if isinstance(node, Table):
        return {key: _as_json(entry.value) for key, entry in node.entries.items()}
    if isinstance(node, Items):
        return [_as_json(item) for item in node.items]
    is_bare = node.plain and re.fullmatch(r"null|true|false|-?\d+(\.\d+)?(e[-+]\d+)?", node.text)
    return msgspec.Raw(node.text) if is_bare else node.text
