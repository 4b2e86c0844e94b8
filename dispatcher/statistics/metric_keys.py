"""Which key of the file's `metrics` stands for a metric.

`*` and `?` are the only special characters, since benchmarks have names such as `test_x[1]`.
"""

import fnmatch
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

MEMORY = ("max_rss_bytes", "peak_memory_bytes")
BUILT_IN = ("wall_s", "cpu_s", *MEMORY)


def is_glob(key: str) -> bool:
    return "*" in key or "?" in key


def matches(key: str, name: str) -> bool:
    """No glob matches what is measured of every trial: `"*": higher` is not about wall time."""
    return key == name or (is_glob(key) and name not in BUILT_IN and bool(_regex(key).match(name)))


def is_chosen(benchmark: str, only: Iterable[str]) -> bool:
    """A glob of `only` may leave out what tables do: a package or target, or pytest's file."""
    names = (benchmark, benchmark.rsplit(" (", 1)[0], benchmark.partition("::")[2] or benchmark)
    return any(_regex(glob).match(name) for glob in only for name in names)


def unmatched(keys: Iterable[str], names: Collection[str]) -> list[str]:
    return [
        key
        for key in keys
        if key not in names and not (is_glob(key) and any(matches(key, name) for name in names))
    ]


class Keys:
    def __init__(self, keys: Collection[str]) -> None:
        self._keys = keys
        self._globs = sorted(filter(is_glob, keys), key=lambda key: key.count("*") - len(key))

    def of(self, name: str) -> str | None:
        """The name itself, or else the glob that spells out most of it, or else the first."""
        if name in self._keys:
            return name
        return next((key for key in self._globs if matches(key, name)), None)


@lru_cache(maxsize=4096)
def _regex(key: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(key.replace("[", "[[]")))
