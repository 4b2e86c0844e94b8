"""The `filter` of a list: comparisons (AIP-160) or regular expressions, which must all hold."""

import re
from collections.abc import Callable
from typing import Any

from gcp.emulator.errors import Json, invalid, not_emulated

Predicate = Callable[[Json], bool]

_BARE_REGEX = re.compile(r"([\w.-]+)\s+(eq|ne)\s+(.+)")
_TERM = re.compile(
    r"""(?:AND\s+)?(?P<bracket>\()?\s*([\w.-]+)\s*(!=|=|:|\b(?:eq|ne)\b)\s*"""
    r"""("[^"]*"|'[^']*'|[^\s()"']+)\s*(?(bracket)\))\s*"""
)


def parse_filter(text: str, known_fields: Json) -> Predicate:
    text = text.strip()
    if bare := _BARE_REGEX.fullmatch(text):
        terms = [bare.groups()]
    elif rest := _TERM.sub("", text):
        if re.search(r"\b(OR|NOT)\b|[<>]", rest):
            raise not_emulated("OR, NOT, < and > in a filter")
        raise invalid("filter", text, f"Invalid list filter expression at {rest!r}.")
    else:
        terms = [found.groups()[1:] for found in _TERM.finditer(text)]
    if len({relation in ("eq", "ne") for _, relation, _ in terms}) > 1:
        raise invalid("filter", text, "Regular expressions cannot be mixed with comparisons.")
    try:
        tests = [_test(field, relation, value, known_fields) for field, relation, value in terms]
    except (ValueError, re.error) as error:
        raise invalid("filter", text, f"Invalid list filter expression: {error}.") from None
    return lambda item: all(test(item) for test in tests)


def _test(field: str, relation: str, literal: str, known_fields: Json) -> Predicate:
    path = field.split(".")
    if path[0] not in known_fields:
        raise ValueError(f"there is no field {path[0]}")
    if literal[0] in "\"'":
        literal = literal[1:-1]
    if relation == ":":
        literal = ".*" if literal == "*" else f".*{re.escape(literal)}.*"
    elif relation in ("=", "!="):
        literal = re.escape(literal)
    pattern, is_negated = re.compile(literal, re.DOTALL), relation in ("!=", "ne")
    return lambda item: any(map(pattern.fullmatch, _texts(item, path))) != is_negated


def _texts(value: Any, path: list[str]) -> list[str]:
    if isinstance(value, list):
        return [found for item in value for found in _texts(item, path)]
    if not path:
        return [str(value).lower() if isinstance(value, bool) else str(value)]
    if isinstance(value, dict) and path[0] in value:
        return _texts(value[path[0]], path[1:])
    return []
