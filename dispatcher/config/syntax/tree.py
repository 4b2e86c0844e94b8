"""Builds nodes from YAML's events.

PyYAML's own composer recurses, loses a key that is given twice, and lets aliases multiply without
bound. Its parser does none of that, so only the parser is used.
"""

from typing import Any

import msgspec
import yaml

from dispatcher.config import limits
from dispatcher.config.findings import Findings, quoted
from dispatcher.config.syntax.nodes import Items, Node, Place, Scalar, Table, TableEntry, listed

TOO_DEEP = (f"nested deeper than the limit of {limits.NESTING} levels", "flatten it")

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD = "tag:yaml.org,2002:"
_HARMLESS_TAGS = {None} | {
    _STANDARD + name for name in ("str", "int", "float", "bool", "null", "timestamp", "seq", "map")
}


def build_tree(text: str, findings: Findings, *, option: str | None = None) -> Node | None:
    """None for a text with no content. Raises `yaml.MarkedYAMLError` at bad syntax."""
    builder = _Builder(findings)
    for event in yaml.parse(text, Loader=_PARSER):
        builder.take(event, option or (event.start_mark.line + 1 if event.start_mark else 1))
    return builder.root


class _Open(msgspec.Struct):
    """A list or mapping whose end has not come yet."""

    node: Items | Table
    anchor: str | None
    values_before: int
    characters_before: int
    key: Node | None = None
    merged: list[Table] = []


class _Builder:
    def __init__(self, findings: Findings) -> None:
        self.root: Node | None = None
        self._findings = findings
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = 0
        self._characters = 0

    def take(self, event: Any, place: Place) -> None:
        if isinstance(event, yaml.ScalarEvent):
            self._check_tag(event.tag, place)
            self._count(1, len(event.value), place)
            scalar = Scalar(place, event.value, not event.style and event.tag != _STANDARD + "str")
            if event.anchor:
                self._name(event.anchor, scalar, 1, len(event.value))
            self._attach(scalar)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._start(event, place)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._end()
        elif isinstance(event, yaml.AliasEvent):
            self._alias(str(event.anchor), place)

    def _start(self, event: Any, place: Place) -> None:
        self._check_tag(event.tag, place)
        if len(self._open) >= limits.NESTING:
            self._findings.stop(place, *TOO_DEEP)
        node = Items(place, []) if isinstance(event, yaml.SequenceStartEvent) else Table(place, {})
        self._open.append(_Open(node, event.anchor, self._values, self._characters))
        # In memory a mapping weighs as much as a few scalars.
        self._count(2, 0, place)

    def _end(self) -> None:
        done = self._open.pop()
        if isinstance(done.node, Table) and done.merged:
            inherited: dict[str, TableEntry] = {}
            for table in done.merged:
                for key, entry in table.entries.items():
                    inherited.setdefault(key, entry)
            done.node.entries = inherited | done.node.entries
        if done.anchor:
            values = self._values - done.values_before
            self._name(done.anchor, done.node, values, self._characters - done.characters_before)
        self._attach(done.node)

    def _name(self, anchor: str, node: Node, values: int, characters: int) -> None:
        self._count(2, 0, node.place)
        self._anchors[anchor] = (node, values, characters)

    def _alias(self, anchor: str, place: Place) -> None:
        if anchor not in self._anchors:
            self._findings.stop(
                place,
                f"{quoted('*' + anchor)} is an alias of no anchor that ends before it",
                f"define {quoted('&' + anchor)} above, or put the value in quotes if it is text",
            )
        node, values, characters = self._anchors[anchor]
        self._count(values, characters, place)
        self._attach(node)

    def _count(self, values: int, characters: int, place: Place) -> None:
        self._values += values
        self._characters += characters
        if self._values > limits.VALUES or self._characters > limits.CHARACTERS:
            self._findings.stop(
                place,
                f"with its aliases expanded, the file passes the limit of {limits.VALUES:,} values "
                f"or {limits.CHARACTERS:,} characters",
                "use fewer aliases, or spread the values over several axes or a `glob`",
            )

    def _check_tag(self, tag: str | None, place: Place) -> None:
        if tag not in _HARMLESS_TAGS:
            self._findings.add(
                place,
                "",
                f"YAML reads {quoted(str(tag).replace(_STANDARD, '!!'))} as an unknown tag",
                "remove it, or put the whole value in quotes if it is text",
            )

    def _attach(self, node: Node) -> None:
        if not self._open:
            self._set_root(node)
            return
        parent = self._open[-1]
        if isinstance(parent.node, Items):
            parent.node.items.append(node)
        elif parent.key is None:
            parent.key = node
        else:
            self._enter(parent.node, parent.key, node, parent.merged)
            parent.key = None

    def _set_root(self, node: Node) -> None:
        if isinstance(node, Scalar) and node.blank:
            return
        if self.root is not None:
            self._findings.stop(
                node.place,
                "a second YAML document starts here, and a file holds one experiment",
                "remove the `---` above, or move the rest to a file of its own",
            )
        self.root = node

    def _enter(self, table: Table, key: Node, value: Node, merged: list[Table]) -> None:
        if not isinstance(key, Scalar):
            self._findings.add(
                key.place,
                "",
                "a list or mapping stands where a key should",
                "there are no {{templates}}: write an axis as $name, and put other text in quotes",
            )
        elif key.plain and key.text == "<<":
            tables = [each for each in listed(value) if isinstance(each, Table)]
            merged.extend(tables)
            if len(tables) != len(listed(value)):
                self._findings.add(key.place, "<<", "only mappings merge", "write `<<: *anchor`")
        elif earlier := table.entries.get(key.text):
            path = [each.key.text for each in self._open if isinstance(each.key, Scalar)]
            first = f", first on line {earlier.place}" if isinstance(earlier.place, int) else ""
            self._findings.add(key.place, ".".join(path), f"given twice{first}", "keep one of them")
        else:
            table.entries[key.text] = TableEntry(key.place, value)
