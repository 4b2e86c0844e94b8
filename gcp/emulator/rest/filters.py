"""The `filter` of a list, in its two styles: comparisons (AIP-160) and regular expressions."""

import operator
import re
from collections import deque
from collections.abc import Callable
from typing import Any

from gcp.emulator.errors import Json, invalid

Predicate = Callable[[Json], bool]

_QUOTED = r"\"(?:[^\"\\]|\\.)*\"|'(?:[^'\\]|\\.)*'"
_BARE_REGEX = re.compile(r"\s*([\w.-]+)\s+(eq|ne)\s+(.+?)\s*")
_REGEX_TERM = re.compile(rf"\s*\(\s*([\w.-]+)\s+(eq|ne)\s+({_QUOTED}|[^()]+?)\s*\)\s*")
_TOKEN = re.compile(rf"{_QUOTED}|!=|<=|>=|[^\s()=<>:!\"']+|\S")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def parse_filter(text: str, known_fields: Json) -> Predicate:
    try:
        return _Parser(text, known_fields).parse()
    except (ValueError, IndexError, re.error) as error:
        raise invalid("filter", text, f"Invalid list filter expression: {error}.") from None


class _Parser:
    def __init__(self, text: str, known_fields: Json) -> None:
        self._text = text.strip()
        self._known_fields = known_fields
        self._tokens = deque(_TOKEN.findall(text))

    def parse(self) -> Predicate:
        if not self._text:
            return lambda _: True
        if bare := _BARE_REGEX.fullmatch(self._text):
            return self._regex(*bare.groups())
        if not _REGEX_TERM.sub("", self._text):
            terms = [self._regex(*term) for term in _REGEX_TERM.findall(self._text)]
            return lambda item: all(term(item) for term in terms)
        predicate = self._conjunction()
        if self._tokens:
            raise ValueError(f"unexpected {self._tokens[0]}")
        return predicate

    def _regex(self, field: str, relation: str, literal: str) -> Predicate:
        path = self._path(field)
        pattern = re.compile(literal[1:-1] if re.fullmatch(_QUOTED, literal) else literal)
        return lambda item: (
            any(pattern.fullmatch(_text(value)) for value in _values(item, path))
            == (relation == "eq")
        )

    def _conjunction(self) -> Predicate:
        # In AIP-160, OR binds more tightly than AND.
        terms = [self._disjunction()]
        while self._tokens and self._tokens[0] != ")":
            self._take("AND")
            terms.append(self._disjunction())
        return lambda item: all(term(item) for term in terms)

    def _disjunction(self) -> Predicate:
        terms = [self._term()]
        while self._take("OR"):
            terms.append(self._term())
        return lambda item: any(term(item) for term in terms)

    def _term(self) -> Predicate:
        if self._take("NOT"):
            negated = self._term()
            return lambda item: not negated(item)
        if not self._take("("):
            return self._comparison()
        inner = self._conjunction()
        if not self._take(")"):
            raise ValueError("a parenthesis is not closed")
        return inner

    def _comparison(self) -> Predicate:
        field, relation, literal = (self._tokens.popleft() for _ in range(3))
        path = self._path(field)
        if (relation, literal) == (":", "*"):
            return lambda item: bool(_values(item, path))
        if re.fullmatch(_QUOTED, literal):
            literal = re.sub(r"\\(.)", r"\1", literal[1:-1])
        elif literal in "()=<>:!\"'":
            raise ValueError(f"unexpected {literal}")
        if relation == "!=":
            return lambda item: literal not in map(_text, _values(item, path))
        if relation not in ("=", ":", *_ORDERINGS):
            raise ValueError(f"{relation} is no operator here")
        return lambda item: any(_holds(value, relation, literal) for value in _values(item, path))

    def _take(self, token: str) -> bool:
        return bool(self._tokens and self._tokens[0] == token and self._tokens.popleft())

    def _path(self, field: str) -> list[str]:
        path = field.split(".")
        if path[0] not in self._known_fields:
            raise ValueError(f"there is no field {path[0]}")
        return path


def _values(value: Any, path: list[str]) -> list[Any]:
    if isinstance(value, list):
        return [found for item in value for found in _values(item, path)]
    if not path:
        return [value]
    if isinstance(value, dict) and path[0] in value:
        return _values(value[path[0]], path[1:])
    return []


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _holds(value: object, relation: str, literal: str) -> bool:
    text = _text(value)
    if relation == "=":
        return text == literal
    if relation == ":":
        return literal in text
    if text.isdecimal() and literal.isdecimal():
        return bool(_ORDERINGS[relation](int(text), int(literal)))
    return bool(_ORDERINGS[relation](text, literal))
