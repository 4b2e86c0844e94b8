"""What stands in an experiment where its file had a secret's value.

A placeholder is `${NAME}` of one of the run's secrets. The name follows from the value, so an
edited value is an edited file, and no two values share a name.
"""

import functools
import hashlib
import os
import re
from collections.abc import Mapping
from typing import TypeVar

import msgspec

PREFIX = "DISPATCHER_SECRET_"
PLACEHOLDER = re.compile(rf"\$\{{({PREFIX}[0-9a-f]+)\}}")

_T = TypeVar("_T")


@functools.cache
def fingerprint(value: bytes) -> str:
    """It is slow on purpose, since it is stored and can confirm a guess."""
    return hashlib.pbkdf2_hmac("sha256", value, PREFIX.encode(), 100_000, 4).hex()


def name_for(value: str) -> str:
    return PREFIX + fingerprint(os.fsencode(value))


def written_among(secrets: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in secrets.items() if name.startswith(PREFIX)}


def listed_among(secrets: Mapping[str, str]) -> dict[str, str]:
    """Those that the file lists. Their values may change, so no input or build can rest on one."""
    return {name: value for name, value in secrets.items() if not name.startswith(PREFIX)}


def filled(value: _T, secrets: Mapping[str, str]) -> _T:
    """Put the values back into a dict or a struct."""

    def in_json(found: re.Match[str]) -> str:
        return msgspec.json.encode(secrets.get(found[1], found[0])).decode()[1:-1]

    text, count = PLACEHOLDER.subn(in_json, msgspec.json.encode(value).decode())
    return msgspec.json.decode(text, type=type(value)) if count else value
