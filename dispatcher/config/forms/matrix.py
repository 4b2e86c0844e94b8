"""The forms of `matrix`, `include` and `exclude`, and the checks of one against another."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod

import msgspec

from dispatcher.config import limits, names
from dispatcher.config.findings import Refused, Scope, choose_from, quoted, some
from dispatcher.config.forms import basic
from dispatcher.config.forms.basic import ANY_SCALAR, PATHS, Form, WrittenPath, named, table_of
from dispatcher.config.forms.named_values import NAMED_VALUE, NamedValue
from dispatcher.config.forms.work import by_variable
from dispatcher.config.syntax.nodes import Items, Node, Place, Scalar, Table, listed

Axes = Mapping[str, tuple[str, ...]]


class Glob(msgspec.Struct, frozen=True):
    patterns: tuple[WrittenPath, ...]


class Tags(msgspec.Struct, frozen=True):
    patterns: tuple[str, ...]


class Listed(msgspec.Struct, frozen=True):
    """An axis of which some values are named."""

    values: tuple[str, ...]
    named: dict[str, NamedValue]


class Pattern(msgspec.Struct, frozen=True):
    """An entry of `include` or `exclude`."""

    place: Place
    axes: Axes


def _values(node: Node, scope: Scope) -> tuple[str, ...]:
    if isinstance(node, Scalar) and node.blank:
        raise basic.blank()
    if not listed(node):
        raise Refused("has no values", "list at least one, or remove it")
    values: dict[str, None] = {}
    for item in listed(node):
        value = scope.read(basic.as_typed, item)
        if value in values:
            scope.add(
                item.place,
                f"{quoted(value)} is listed twice",
                "keep one; `trials` is the way to repeat a cell",
            )
        elif value is not None:
            values[value] = None
    return tuple(values)


def _with_names(node: Items, scope: Scope) -> Listed:
    items: list[Node] = []
    found = {}
    for item in node.items:
        if not isinstance(item, Table):
            items.append(item)
        elif value := scope.read(NAMED_VALUE.read, item):
            items.append(Scalar(item.place, value.name, plain=False))
            found[value.name] = value
    return Listed(_values(Items(node.place, items), scope) if items else (), found)


def _axis(node: Node, scope: Scope) -> tuple[str, ...] | Glob | Tags | Listed:
    if isinstance(node, Items) and any(isinstance(item, Table) for item in node.items):
        return _with_names(node, scope)
    if isinstance(node, Table):
        given = dict(named(node.settings(), scope, basic.among("glob", "tags")))
        if len(given) > 1:
            raise Refused("has both `glob` and `tags`", "keep one of them")
        if "tags" in given:
            return Tags(_values(given["tags"], scope))
        if not given or not listed(given.get("glob", node)):
            raise Refused("has no values", 'write a list, or {glob: "corpus/*"}')
        return Glob(PATHS.read(given["glob"], scope) if "glob" in given else ())
    if isinstance(node, Scalar) and node.plain and set(node.text) & set(",*"):
        meant = f'{{glob: "{node.text}"}}' if "*" in node.text else f"[{node.text}]"
        raise Refused(
            f"{quoted(node.text)} could be one value or several",
            f"write {quoted(meant)} for several, or put it in quotes for one",
        )
    return _values(node, scope)


def _matrix(node: Node, scope: Scope) -> dict[str, tuple[str, ...] | Glob | Tags | Listed]:
    entries = table_of(node, "matrix: {level: [1, 6]}").settings()
    for key in ("include", "exclude"):
        entry = entries.get(key)
        if entry and any(
            isinstance(i, Table) and "glob" not in i.entries for i in listed(entry.value)
        ):
            (scope / key).add(
                entry.place, "is not an axis", "move it out, to stand beside `matrix`"
            )
            del entries[key]
    check_axis_count(len(entries))
    return {
        axis: (scope / axis).read(_axis, values) or ()
        for axis, values in named(entries, scope, names.axis_name)
    }


def check_axis_count(count: int) -> None:
    if count > limits.AXES:
        raise Refused(
            f"{count:,} axes pass the limit of {limits.AXES}", "move fixed values into `env`"
        )


def _pattern(node: Node, scope: Scope) -> Pattern:
    entries = table_of(node, "- {codec: xz, level: 9}").settings()
    if not entries:
        raise Refused("this entry names no axis", "write it as in `- {codec: xz, level: 9}`")
    axes = named(entries, scope, names.axis_name)
    return Pattern(node.place, {a: (scope / a).read(_values, each) or () for a, each in axes})


def _patterns(node: Node, scope: Scope) -> tuple[Pattern, ...]:
    _check_size(len(listed(node)))
    return tuple(found for item in listed(node) if (found := scope.read(_pattern, item)))


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text):
        raise Refused(f"{quoted(text)} is no full id of a commit", "`git rev-parse` prints it")
    return text


def _commits(node: Node, scope: Scope) -> dict[str, str]:
    entries, read = table_of(node, "commits: {main: ID}").entries, basic.scalar(_commit).read
    return {value: (scope / value).read(read, each.value) or "" for value, each in entries.items()}


COMMITS = Form(_commits, {"type": "object", "additionalProperties": basic.TEXT})
_GLOB = basic.object_with({"glob": PATHS.schema}, "glob")
_TAGS = basic.object_with({"tags": basic.one_or_more(ANY_SCALAR)}, "tags")
_ITEMS = {"type": "array", "items": {"anyOf": [ANY_SCALAR, NAMED_VALUE.schema]}, "minItems": 1}
_AXIS = {"anyOf": [ANY_SCALAR, _ITEMS, _GLOB, _TAGS]}
MATRIX = Form(_matrix, by_variable(_AXIS))
PATTERNS = Form(_patterns, basic.one_or_list(by_variable(basic.one_or_more(ANY_SCALAR))))


def included(patterns: Sequence[Pattern], matrix: Axes, scope: Scope) -> tuple[dict[str, str], ...]:
    """An axis of the matrix that an entry leaves out takes each of its values."""
    known = {axis: set(values) for axis, values in matrix.items()} if patterns else {}
    for pattern in patterns:
        new = [axis for axis in pattern.axes if axis not in matrix]
        left_out = [axis for axis in matrix if axis not in pattern.axes]
        old = all(known[a].issuperset(each) for a, each in pattern.axes.items() if a in known)
        # A misspelt axis looks like this, and so does an attempt to decorate existing cells.
        if new and left_out and old:
            scope.add(
                pattern.place,
                f"names the new axis {quoted(new[0])} but leaves out {some(left_out)}",
                "`include` adds cells and changes none: check the spelling, or name every axis",
            )
    return _spelt_out({**matrix, **pattern.axes} for pattern in patterns)


def excluded(
    patterns: Sequence[Pattern], matrix: Axes, scope: Scope, *, matrix_overridden: bool
) -> tuple[dict[str, str], ...]:
    """Whoever narrows the matrix with --set should not have to rewrite `exclude` as well."""
    known = {axis: set(values) for axis, values in matrix.items()} if patterns else {}
    for pattern in patterns:
        for axis, values in pattern.axes.items():
            if axis not in matrix:
                remedy = choose_from(axis, matrix) if matrix else "remove it, or add a `matrix`"
                problem = f"matches nothing: the matrix has no axis {quoted(axis)}"
                scope.add(pattern.place, problem, remedy)
                continue
            for value in (value for value in values if value not in known[axis]):
                problem = f"matches nothing: {axis} is never {quoted(value)}"
                if matrix_overridden:
                    scope.warn(pattern.place, problem)
                else:
                    scope.add(pattern.place, problem, choose_from(value, matrix[axis][:1000]))
    rules = _spelt_out(pattern.axes for pattern in patterns)
    cells = prod(map(len, matrix.values()))
    matched = sum(cells // prod(len(matrix[a]) for a in rule if a in matrix) for rule in rules)
    if cells <= limits.TRIALS and matched > limits.EXCLUSIONS:
        raise Refused(
            f"its entries make {matched:,} matches, past the limit of {limits.EXCLUSIONS:,}",
            "use entries that overlap less, or list the cells that you want in `include`",
        )
    return rules


def _spelt_out(patterns: Iterable[Axes]) -> tuple[dict[str, str], ...]:
    entries: list[dict[str, str]] = []
    values = 0
    for axes in patterns:
        count = prod(map(len, axes.values()))
        values += count * len(axes)
        _check_size(len(entries) + count, values)
        entries += (dict(zip(axes, each, strict=True)) for each in product(*axes.values()))
    return tuple(entries)


def _check_size(entries: int, values: int = 0) -> None:
    if entries > limits.ENTRIES or values > limits.VALUES:
        raise Refused(
            f"spelt out, it passes the limit of {limits.ENTRIES:,} entries "
            f"or {limits.VALUES:,} values",
            "let `matrix` make the combinations, or split the experiment",
        )
