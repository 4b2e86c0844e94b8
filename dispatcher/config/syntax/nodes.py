"""A file's contents as typed: every scalar is text, and knows where it was written."""

import msgspec

# A line of the file, or an option such as "--set".
Place = int | str


class Scalar(msgspec.Struct):
    place: Place
    text: str
    plain: bool = True  # written without quotes

    @property
    def blank(self) -> bool:
        return self.plain and not self.text


class Items(msgspec.Struct):
    place: Place
    items: list["Node"]


class TableEntry(msgspec.Struct):
    place: Place  # of the key
    value: "Node"


class Table(msgspec.Struct):
    place: Place
    entries: dict[str, TableEntry]

    def settings(self) -> dict[str, TableEntry]:
        """The entries but those of `x-` keys, which are there to hold anchors and notes."""
        return {key: entry for key, entry in self.entries.items() if not key.startswith("x-")}


Node = Scalar | Items | Table


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.plain and node.text in ("null", "Null", "NULL", "~")


def listed(node: Node) -> list[Node]:
    """One value may stand where a list is expected."""
    return node.items if isinstance(node, Items) else [node]
