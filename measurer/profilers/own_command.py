"""A command of the user's, which runs its arguments and writes folded stacks to `$PROFILE`."""

import math
import re
from collections.abc import Iterable, Sequence

from measurer.profilers.stacks import Recording, Samples

_TAKES_ARGUMENTS = re.compile(r"\$\{?[@*1-9]")


class OwnCommand:
    def __init__(self, start: Sequence[str]) -> None:
        self._start = start

    def arguments(self, recording: Recording, command: Sequence[str]) -> list[str]:
        return ["env", f"PROFILE={recording.folder}/folded", *self._start, *command]

    def read(self, recording: Recording) -> Samples:
        if not (path := recording.folder / "folded").exists():
            raise ValueError("it wrote no file at $PROFILE")
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            yield from parse(lines)


def with_arguments(text: str) -> str:
    """Text that does not use its arguments gets them at its end."""
    return text if _TAKES_ARGUMENTS.search(text) else f'{text.rstrip()} "$@"'


def parse(lines: Iterable[str]) -> Samples:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            stack, count = line.strip().rsplit(maxsplit=1)
            if not 0 <= (amount := float(count)) < math.inf:
                raise ValueError
        except ValueError:
            problem = f"line {number} of $PROFILE is not a folded stack such as `main;parse 12`"
            raise ValueError(problem) from None
        yield tuple(stack.split(";")), amount
