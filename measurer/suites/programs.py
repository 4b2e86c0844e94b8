"""What the kinds of suite have in common."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from measurer.harnesses.suite import Suite
from measurer.shared.results import Metrics

# Only what needs it, since POSIX leaves a backslash before any other character undefined.
_SPECIAL = re.compile(r"[.^$*+?()\[{|\\]")
_COMPLAINT = re.compile(r"(?i)panic|fatal|error|exception|terminate|assert")


class Program(Struct, frozen=True, kw_only=True):
    """Its paths are relative to `$BUILD`."""

    path: str
    folder: str = "."  # that it runs in
    flags: tuple[str, ...] = ()
    # In the order in which they run: the name that we show, and the one that the program knows.
    benchmarks: dict[str, str] = {}


class Listing(Struct, kw_only=True):
    programs: list[Program] = []
    # `NAME error` or `NAME skipped`, for each program or file whose benchmarks cannot be listed.
    notes: Metrics = {}
    startup_s: float = 0.0


class Output(NamedTuple):
    stdout: str
    stderr: str
    failure: str | None
    wall_s: float

    @property
    def complaint(self) -> str:
        """Why the process failed, in a line."""
        lines = [line.strip() for line in self.stderr.splitlines() if line.strip()]
        said = next(filter(_COMPLAINT.search, lines), lines[-1] if lines else "")
        return f"{self.failure}: {said[:300]}" if said else self.failure or ""


class Length(NamedTuple):
    """How long a benchmark runs under a profiler. Each kind takes the measure that it can."""

    iterations: int
    time_s: float


class Build(NamedTuple):
    folder: Path
    scratch: Path
    variables: Mapping[str, str]  # those that the experiment sets
    command: Sequence[str] = ()
    length: Length | None = None


Run = Callable[[Sequence[str]], Output]


class CannotList(Exception):
    """The message is the build's failure."""


class Kind(Protocol):
    """A module of this package."""

    def find(self, build: Build, run: Run, log: str) -> Listing:
        """List the benchmarks. `log` is what the last step of the build printed."""

    def arguments(self, build: Build, program: Program, ids: Sequence[str]) -> list[str]:
        """The process that runs these benchmarks."""

    def read(self, text: str, suite: Suite) -> None:
        """Read its standard output, which a crash may have cut short."""


def process(
    folder: str | Path,
    arguments: Sequence[str],
    variables: Mapping[str, str] | None = None,
    *,
    results_on_3: bool = False,
) -> list[str]:
    """With `results_on_3`, standard output is descriptor 3 and all other text is standard error."""
    script = 'cd "$0" && exec "$@"' + (" 3>&1 >&2" if results_on_3 else "")
    settings = [f"{name}={value}" for name, value in (variables or {}).items()]
    # `env` would take a program with = in its path for one more variable.
    return ["env", *settings, "sh", "-c", script, str(folder), *arguments]


def escaped(name: str) -> str:
    """For the regular expressions of Go, Rust and C++."""
    return _SPECIAL.sub(r"\\\g<0>", name)


def files_in(top: Path) -> Iterator[Path]:
    """Sorted, and without hidden folders and virtual environments."""
    for folder, folders, files in os.walk(top):
        is_venv = "pyvenv.cfg" in files
        folders[:] = [] if is_venv else sorted(f for f in folders if not f.startswith("."))
        yield from (Path(folder, name) for name in sorted(files))
