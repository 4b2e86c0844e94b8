"""A run's results, with its machines numbered and its author's names and paths hidden."""

import dataclasses
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dispatcher.analysis.data import RunData
from dispatcher.config.model import Revision
from dispatcher.run.exporting.privacy import Privacy

_Rewrite = Callable[[str], str]

_FREE_TEXT = ("reason", "error", "log", "description")
# These fields hold only words, ids and digests of ours.
_OURS = ("trial", "parent", "state", "launch", "verdict", "sets")


def without_author(data: RunData, privacy: Privacy, renumber: _Rewrite) -> RunData:
    numbers: dict[str, str] = {}
    in_name = lru_cache(2**16)(lambda text: privacy.in_name(renumber(text)))
    in_value = lru_cache(2**16)(lambda text: privacy.in_value(renumber(text)))
    in_log = lru_cache(2**16)(lambda text: privacy.in_log(renumber(text)))
    ways = {"metrics": in_value, "new": in_value, **dict.fromkeys(_FREE_TEXT, in_log)}

    def field(name: str, value: Any) -> Any:
        if name == "host" and value:
            return numbers.setdefault(value, f"machine-{len(numbers) + 1}")
        if name == "kernel" and value:  # whoever built it chose the rest, as in `6.1.0-alice`
            return re.split(r"[^\d.]", value)[0].rstrip(".") or None
        return value if name in _OURS else each(value, ways.get(name, in_name))

    def each(value: Any, rewrite: _Rewrite) -> Any:
        if type(value) is str:
            return rewrite(value)
        if isinstance(value, dict):
            return {each(key, in_name): each(own, rewrite) for key, own in value.items()}
        if type(value) in (list, tuple):
            return type(value)(each(own, rewrite) for own in value)
        if isinstance(value, Struct):
            names = value.__struct_fields__
            return replace(value, **{name: field(name, getattr(value, name)) for name in names})
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = tuple(own.name for own in dataclasses.fields(value))
            return dataclasses.replace(value, **{n: field(n, getattr(value, n)) for n in names})
        return value

    hidden: RunData = each(
        dataclasses.replace(
            data,
            cells=[*data.cells],
            # A commit's subject may name anyone.
            revisions={value: Revision(commit=own.commit) for value, own in data.revisions.items()},
            additions_in=lambda path: each([*data.additions_in(path)], in_name),
            image=None,
            source="",
            overrides=(),
        ),
        in_name,
    )
    return hidden
