"""Which key of the file's `metrics` stands for a metric.

`*` and `?` are the only special characters, since benchmarks have names such as `test_x[1]`. A key
may leave out what tables do, such as a benchmark's package.
"""

import fnmatch
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from dispatcher.names import forms_of

MEMORY = ("max_rss_bytes", "peak_memory_bytes")
BUILT_IN = ("wall_s", "cpu_s", *MEMORY)

_PART = re.compile(r"[/\[]|::")


def is_glob(key: str) -> bool:
    return "*" in key or "?" in key


def matches(key: str, name: str) -> bool:
    """No glob matches what is measured of every trial: `"*": higher` is not about wall time."""
    if not is_glob(key) or name in BUILT_IN:
        return key in _forms(name)
    return any(map(_regex(key).match, _forms(name)))


def is_chosen(benchmark: str, only: Iterable[str]) -> bool:
    """A glob of `only` may leave out what tables do: a package or target, or pytest's file.

    As in Go and pytest, a name also chooses its parts, such as `Parse/64` and `test_parse[64]`.
    """
    bare = benchmark.rsplit(" (", 1)[0]
    names = {*_forms(benchmark), bare}
    for name in (bare, bare.partition("::")[2]):
        names.update(name[: part.start()] for part in _PART.finditer(name))
    return any(_regex(glob).match(name) for glob in only for name in names)


def unmatched(keys: Iterable[str], names: Collection[str]) -> list[str]:
    left = [key for key in keys if key not in names]
    forms = {form for name in names for form in _forms(name)} if left else set()
    return [
        key
        for key in left
        if key not in forms and not (is_glob(key) and any(matches(key, name) for name in names))
    ]


class Keys:
    def __init__(self, keys: Collection[str]) -> None:
        self._keys = keys
        self._globs = sorted(filter(is_glob, keys), key=lambda key: key.count("*") - len(key))

    def of(self, name: str) -> str | None:
        """The name itself or a short form, or else the first glob that spells out most of it."""
        if not self._keys:
            return None
        for form in _forms(name):
            if form in self._keys:
                return form
        return next((key for key in self._globs if matches(key, name)), None)


@lru_cache(maxsize=16_384)
def _forms(name: str) -> tuple[str, ...]:
    """The longest first."""
    return tuple(dict.fromkeys([name, *reversed(forms_of(name))]))


@lru_cache(maxsize=4096)
def _regex(key: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(key.replace("[", "[[]")))
