"""What the profilers have in common."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from measurer.shared.stored.profiles import Stack

Samples = Iterable[tuple[Stack, float]]

_MOST_STACKS = 2000
_MOST_FRAMES = 100
_MOST_NAME_CHARS = 400
# Compilers give these to copies and parts of a function, and they change from build to build.
_SUFFIX = re.compile(
    r"(\.(isra|constprop|part|cold|lto_priv|llvm)(\.\d+)?| \[clone [^]]*\]|::h[0-9a-f]{16})+$"
)
_DIGEST = re.compile(r"-[0-9a-f]{16}\b")


class Recording(NamedTuple):
    folder: Path  # an empty one, for the profiler's files
    expected_s: float
    run: Callable[[Sequence[str]], None]  # for work after the command; it raises if that fails
    counts_waits: bool = False  # if the profiler can


class Profiler(Protocol):
    """A module of this package."""

    def arguments(self, recording: Recording, command: Sequence[str]) -> list[str]:
        """The process keeps the command's standard output and exit status."""

    def read(self, recording: Recording) -> Samples:
        """Raises `OSError` or `ValueError` if there is no whole profile."""


def rate_hz(recording: Recording, most: int) -> int:
    """A long run is sampled less often, so that its profile stays small."""
    return int(min(most, max(10, 20_000 / max(recording.expected_s, 1e-3))))


def native_name(symbol: str | None, program: str) -> str:
    """Code without a symbol is known by its file, as in `[libz.so.1]`."""
    if symbol:
        return _SUFFIX.sub("", symbol)
    return f"[{_DIGEST.sub('', os.path.basename(program)).strip('[]')}]"


def merged(samples: Samples) -> list[tuple[Stack, float]]:
    """The rarest stacks lose their callers, so each function keeps all of its own time."""
    totals: dict[Stack, float] = defaultdict(float)
    for stack, amount in samples:
        totals[(*stack[:-1][:_MOST_FRAMES], stack[-1])] += amount
    kept: dict[Stack, float] = defaultdict(float)
    for place, stack in enumerate(sorted(totals, key=totals.__getitem__, reverse=True)):
        frames = stack if place < _MOST_STACKS else stack[-1:]
        kept[tuple(name[:_MOST_NAME_CHARS] for name in frames)] += totals[stack]
    return list(kept.items())
