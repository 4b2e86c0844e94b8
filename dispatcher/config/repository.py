"""The address in `repository`, and the values of the axis `revision`."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dispatcher.config.findings import Refused

AXIS = "revision"
WORKING_TREE = "working-tree"
LAST_RUN = "last-run"
LAST_CHANGE = "last-change"
# The values whose commits a series chooses.
MOVING = (LAST_RUN, LAST_CHANGE)

_HTTP = re.compile(r"(https?://)(?:([^/]*)@)?([^/@]+)(.*)", re.DOTALL)


class Location(NamedTuple):
    address: str  # what git is given, and what is shown
    site: str | None = None  # the scheme and host of an http URL
    login: str | None = None  # what stood before its @


def location_of(repository: str) -> Location:
    if not (found := _HTTP.fullmatch(repository)):
        return Location(repository)
    scheme, login, host, path = found.groups()
    return Location(scheme + host + path, scheme + host, login)


def is_path(repository: str) -> bool:
    """By git's own rule: a URL has a colon before its first slash."""
    return ":" not in repository.partition("/")[0]


def repository_address(text: str) -> str:
    if text.startswith("-") or not text.isprintable() or re.match(r"\w+::", text):
        raise Refused("is no URL or path", "write https://..., user@host:path or ./folder")
    if "$" in location_of(text).address and not text.startswith("/"):
        raise Refused(
            "a variable may stand only before the @ of an http URL",
            "write it as in https://user:$TOKEN@example.com/project.git",
        )
    return text


def moving_among(values: Iterable[str]) -> str | None:
    return next((value for value in values if value in MOVING), None)


def candidate_among(values: Sequence[str], baseline: str | None) -> str | None:
    """The revision that a series follows: the last one that is not there to be compared with."""
    others = [value for value in values if value not in ("", *MOVING)]
    others = [value for value in others if value != baseline] or others
    return others[-1] if others else None
