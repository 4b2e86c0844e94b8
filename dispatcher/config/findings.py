"""Collects what is wrong with a file, so that every problem is reported at once."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import NoReturn, TypeVar

import msgspec

from dispatcher.config import limits
from dispatcher.config.syntax.nodes import Node, Place
from dispatcher.errors import ConfigError, Problem

_Value = TypeVar("_Value")


class Refused(Exception):
    """A value cannot be used. Whoever catches this knows where it was written."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy


class Findings:
    def __init__(self, file: str) -> None:
        self.file = printable(file)
        self.warnings: list[str] = []
        # The top-level keys that have a problem. Checks that need them are skipped.
        self.invalid: set[str] = set()
        self._problems: dict[Problem, int] = {}

    def where(self, place: Place | None, key: str = "") -> str:
        key = printable(clipped(key))
        if isinstance(place, str):
            return f"{place} {key}".rstrip()
        spot = self.file if place is None else f"{self.file}:{place}"
        return f"{spot}: {key}" if key else spot

    def add(self, place: Place | None, key: str, problem: str, remedy: str) -> None:
        self.invalid.add(key.partition(".")[0])
        found = Problem(self.where(place, key), printable(problem), printable(remedy))
        self._problems[found] = place if isinstance(place, int) else limits.FILE_BYTES
        if len(self._problems) >= limits.PROBLEMS:
            enough = f"stopped reading after {limits.PROBLEMS} problems"
            self._problems[Problem(self.file, enough, "mend these first")] = limits.FILE_BYTES
            raise self._error()

    def stop(self, place: Place | None, problem: str, remedy: str) -> NoReturn:
        """Give up at a problem that hides the rest of the file."""
        self.add(place, "", problem, remedy)
        raise self._error() from None

    def warn(self, place: Place | None, key: str, warning: str) -> None:
        line = f"{self.where(place, key)}: {printable(warning)}"
        if len(self.warnings) < limits.PROBLEMS and line not in self.warnings:
            self.warnings.append(line)

    def raise_any(self) -> None:
        if self._problems:
            raise self._error()

    def _error(self) -> ConfigError:
        return ConfigError(sorted(self._problems, key=self._problems.__getitem__))


class Scope(msgspec.Struct, frozen=True):
    """The key, such as `matrix.level`, whose value is being read."""

    findings: Findings
    key: str

    def __truediv__(self, part: str) -> "Scope":
        return Scope(self.findings, f"{self.key}.{part}")

    def add(self, place: Place | None, problem: str, remedy: str) -> None:
        self.findings.add(place, self.key, problem, remedy)

    def warn(self, place: Place | None, warning: str) -> None:
        self.findings.warn(place, self.key, warning)

    def read(self, reader: Callable[[Node, "Scope"], _Value], node: Node) -> _Value | None:
        """The value, or None once its problem is noted."""
        try:
            return reader(node, self)
        except Refused as refused:
            self.add(node.place, refused.problem, refused.remedy)
            return None


def clipped(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def printable(text: str) -> str:
    """Spell out what a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def quoted(text: str) -> str:
    return f"`{clipped(text)}`"


def some(names: Iterable[str]) -> str:
    return clipped(", ".join(names), 200)


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices if len(choice) <= 80}
    matches = get_close_matches(word[:80].casefold(), list(by_folded)[:1000], n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def choose_from(word: str, choices: Iterable[str]) -> str:
    """The remedy for a word that is not among the choices."""
    choices = list(choices)
    guess = closest(word, choices)
    return f"did you mean `{guess}`?" if guess else f"use one of: {some(choices)}"
