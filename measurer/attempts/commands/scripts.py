"""Turns a command and its variables into the line that a launcher runs. No value becomes code."""

import os
import re
from collections.abc import Mapping, Sequence

from measurer.processes.readings import Reading
from measurer.shared.recipe import Command

MAX_VALUE_CHARS = 48_000

BASH = ("bash", "-euo", "pipefail")

# Linux's limit on one argument or variable.
_MAX_STRING_BYTES = 131_000
# The other half is left for the programs that the command starts.
_MAX_TOTAL_BYTES = min(os.sysconf("SC_ARG_MAX"), 2**21) // 2 - sum(map(len, os.environb.values()))

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(rf"\$(?:({_NAME.pattern})|\{{({_NAME.pattern})\}})")
# As in "bash: line 1: x: unbound variable", in any language. In a function it is "environment".
_COMPLAINT = re.compile(rb"(bash|environment): (-c: )?\S+ \d+: (?!warning)")
_CODES_OF_BASH = (1, 2, 126, 127)
_NOT_STARTED = re.compile(rb"error while loading shared libraries|symbol lookup error|\benv: ")


class CannotStart(Exception):
    """The command cannot be given to the system. The message is the attempt's failure."""


def fits_as_argument(text: str) -> bool:
    return len(os.fsencode(text)) < _MAX_STRING_BYTES


def left_out(variables: Mapping[str, str]) -> set[str]:
    """Name the variables that do not fit in the environment, only in `TRIAL_PARAMS`."""
    names = {
        name
        for name, value in variables.items()
        if len(value) > MAX_VALUE_CHARS
        or "\0" in value
        or not fits_as_argument(value)
        or not _NAME.fullmatch(name)
    }
    sizes = [(_size(f"{n}={value}"), n) for n, value in variables.items() if n not in names]
    excess = sum(size for size, _ in sizes) - _MAX_TOTAL_BYTES
    for size, name in sorted(sizes, reverse=True):
        if excess > 0:
            names.add(name)
            excess -= size
    return names


def arguments_of(command: Command, variables: Mapping[str, str], absent: set[str]) -> Sequence[str]:
    """In a list, `$name` expands within its argument. A name that is not ours stays as written."""
    if isinstance(command, str):
        arguments: Sequence[str] = (*BASH, "-c", "--", command)
    else:

        def expand(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2]
            if name in absent:
                raise CannotStart(
                    f"${name} is too large for an argument, or holds a NUL; "
                    "read it from the file $TRIAL_PARAMS"
                )
            return variables.get(name, reference[0])

        arguments = [_REFERENCE.sub(expand, word) if "$" in word else word for word in command]
    for argument in arguments:
        if "\0" in argument or not fits_as_argument(argument):
            raise CannotStart(
                "an argument is too large for the system, or holds a NUL; "
                "pass it in a file, such as $TRIAL_PARAMS"
            )
    if sum(map(_size, arguments)) > _MAX_TOTAL_BYTES:
        raise CannotStart("the arguments are too large for the system; pass them in a file")
    return arguments


def script_of(
    arguments: Sequence[str], folder: str, variables: Mapping[str, str], absent: set[str]
) -> bytes:
    exports = " ".join(
        [f"{n}={_quote(value)}" for n, value in variables.items() if n not in absent]
    )
    unsets = " ".join(filter(_NAME.fullmatch, absent))
    command = " ".join(map(_quote, arguments))
    setting = f"cd {_quote(folder)} && unset OLDPWD {unsets} && export {exports}"
    return os.fsencode(f"{setting} && exec {command}\nexit\n")


def script_that_reads(path: str) -> bytes:
    return os.fsencode(f". {_quote(path)}\n")


def is_error_of_bash(status: int | None, stderr: bytes) -> bool:
    """Whether bash itself gave up, with a code that a program may use for an answer."""
    return status in _CODES_OF_BASH and bool(_COMPLAINT.match(stderr.rstrip().rpartition(b"\n")[2]))


def could_not_start(reading: Reading) -> bool:
    """The loader, `env` and shells all exit with these codes, and none does so in silence."""
    if reading.status not in (126, 127):
        return False
    return bool(reading.stderr.strip() or _NOT_STARTED.search(reading.stdout))  # after `2>&1`


def _quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def _size(text: str) -> int:
    """Count the bytes that the system charges for it, with its NUL and its pointer."""
    return len(os.fsencode(text)) + 9
