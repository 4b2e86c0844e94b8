"""The one check of the version of a stored file or a message."""

import functools
from collections.abc import Callable
from typing import Any

import msgspec


def check_version(
    data: bytes | str,
    key: str,
    known: int,
    refusal: Callable[[int], Exception],
    *,
    exact: bool = False,
) -> None:
    """Raise `refusal(found)` if the JSON's `key` is above `known` or, with `exact`, differs."""
    found = version_of(data, key)
    if found > known or (exact and found != known):
        raise refusal(found)


def version_of(data: bytes | str, key: str) -> int:
    """Read only that key, since another version may have changed all the rest."""
    return int(_decoder(key).decode(data).version)


@functools.cache
def _decoder(key: str) -> "msgspec.json.Decoder[Any]":
    envelope = msgspec.defstruct("Versioned", [("version", int)], rename={"version": key})
    return msgspec.json.Decoder(envelope)
