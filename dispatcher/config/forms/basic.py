"""A form is a way to write a value: how it is read, and how it is described to editors."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

import msgspec

from dispatcher.config import limits
from dispatcher.config.findings import Refused, Scope, choose_from, quoted
from dispatcher.config.syntax.nodes import Items, Node, Place, Scalar, Table, TableEntry, listed

_Value = TypeVar("_Value")
Schema = dict[str, Any]

# An editor gives `3.10`, `no` and `null` their YAML types. Here they are all text.
ANY_SCALAR: Schema = {"type": ["string", "number", "boolean", "null"]}
TEXT: Schema = {"type": ["string", "number", "boolean"]}
IGNORED_KEYS: Schema = {"patternProperties": {"^x-": {}}}
# Web pages and word processors put these in place of a space.
SPECIAL_SPACES = "\u00a0\u2002-\u200b\u202f\u3000\ufeff"
_PASTED = f"^[\u2018\u201c\u201e{SPECIAL_SPACES}]|[{SPECIAL_SPACES}]$"


class Form(msgspec.Struct, Generic[_Value], frozen=True, eq=False):
    read: Callable[[Node, Scope], _Value]
    schema: Schema


def blank() -> Refused:
    return Refused("the value is blank", "fill it in, or remove the line")


def as_typed(node: Node, scope: Scope) -> str:
    if isinstance(node, Items):
        raise Refused("expected one value, found a list", "give one, in quotes if it starts with [")
    if isinstance(node, Table):
        raise Refused(
            "expected one value, found a mapping",
            "put it in quotes if it starts with { or holds a colon and a space",
        )
    if node.blank:
        raise Refused("the value is blank", 'fill it in, remove the line, or write "" for no text')
    if "\0" in node.text:
        raise Refused("holds a NUL character, which no command or variable can", "remove it")
    if not node.text.isascii() and node.plain and (pasted := re.search(_PASTED, node.text)):
        code = f"U+{ord(pasted[0]):04X}"
        scope.warn(
            node.place, f"{code} is not a plain quote or space, and stays in {quoted(node.text)}"
        )
    return node.text


AS_TYPED = Form(as_typed, TEXT)


def scalar(parse: Callable[[str], _Value], schema: Schema = TEXT) -> Form[_Value]:
    """One value, which may not be empty. Spaces at its ends are dropped."""

    def read(node: Node, scope: Scope) -> _Value:
        if isinstance(node, Scalar):
            node = Scalar(node.place, node.text.strip(), node.plain)
            if not node.text:
                raise blank()
        return parse(as_typed(node, scope))

    return Form(read, schema)


def choice(*words: str, **synonyms: str) -> Form[str]:
    meanings = {word: word for word in words} | synonyms

    def parse(text: str) -> str:
        if text.lower() not in meanings:
            raise Refused(f"{quoted(text)} is not {' or '.join(words)}", choose_from(text, words))
        return meanings[text.lower()]

    any_case = "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in meanings)
    spelt = {"type": "string", "pattern": f"^ *({any_case}) *$"}
    return scalar(parse, {"anyOf": [{"enum": list(words)}, spelt]})


def one_or_list(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def one_or_more(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": ANY_SCALAR, "minItems": 1}]}


def object_with(properties: dict[str, Schema], *required: str) -> Schema:
    """The schema of a mapping that has no other keys than these, and those that start with x-."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | IGNORED_KEYS | ({"required": list(required)} if required else {})


def several(form: Form[_Value]) -> Form[tuple[_Value, ...]]:
    """One value or a list. A value that is repeated counts once."""

    def read(node: Node, scope: Scope) -> tuple[_Value, ...]:
        if len(listed(node)) > limits.PATHS:
            raise Refused(
                f"has more items than the limit of {limits.PATHS:,}",
                "shorten it; a folder or a glob stands for many files",
            )
        values = (scope.read(form.read, item) for item in listed(node))
        return tuple(dict.fromkeys(value for value in values if value is not None))

    return Form(read, one_or_list(ANY_SCALAR))


def words(form: Form[str]) -> Form[tuple[str, ...]]:
    """Like `several`, but spaces and commas also separate values."""
    each = several(form)

    def split(node: Node) -> Iterator[Node]:
        for item in listed(node):
            if isinstance(item, Scalar) and item.text.strip(" ,\t\n"):
                words = re.finditer(r"[^ ,\t\n]+", item.text)
                yield from (Scalar(item.place, word[0]) for word in words)
            else:
                yield item

    def read(node: Node, scope: Scope) -> tuple[str, ...]:
        items = list(islice(split(node), limits.WORDS + 1))
        if len(items) > limits.WORDS:
            raise Refused(f"has more items than the limit of {limits.WORDS:,}", "shorten it")
        return each.read(Items(node.place, items), scope)

    return Form(read, each.schema)


class WrittenPath(msgspec.Struct, frozen=True):
    place: Place
    text: str


PATHS = several(
    Form(lambda node, scope: WrittenPath(node.place, scalar(str).read(node, scope)), TEXT)
)


def table_of(node: Node, example: str) -> Table:
    if isinstance(node, Table):
        return node
    if isinstance(node, Scalar) and node.blank:
        raise blank()
    found = "a list" if isinstance(node, Items) else quoted(node.text)
    raise Refused(f"expected a mapping, found {found}", f"write it as in `{example}`")


def named(
    entries: dict[str, TableEntry], scope: Scope, check: Callable[[str], str]
) -> Iterator[tuple[str, Node]]:
    """Yield every entry, and report each key that fails the check."""
    for key, entry in entries.items():
        try:
            check(key)
        except Refused as refused:
            (scope / key).add(entry.place, refused.problem, refused.remedy)
        yield key, entry.value


def among(*keys: str) -> Callable[[str], str]:
    def check(key: str) -> str:
        if key not in keys:
            raise Refused("unknown key", choose_from(key, keys))
        return key

    return check
