"""Expands the parameters in the commands of `dispatcher compare`, by the rules of hyperfine."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from dispatcher.config import limits
from dispatcher.config.findings import quoted
from dispatcher.errors import UsageError

MOST_COMMANDS = 100

Parameters = Mapping[str, Sequence[str]]


class Command(NamedTuple):
    text: str
    name: str
    is_named: bool  # by the user
    setup: str | None


def parameters_of(lists: Sequence[str], scan: Sequence[str]) -> Parameters:
    """`lists` has the two values of each `-L` in turn, and `scan` the three of `-P`."""
    if scan and (lists or len(scan) > 3):
        raise UsageError("-P must be the only parameter\n  -> give each parameter with -L")
    if scan:
        return {scan[0]: _whole_numbers(scan[1], scan[2])}
    found: dict[str, list[str]] = {}
    for name, values in zip(lists[::2], lists[1::2], strict=True):
        if name in found:
            raise UsageError(f"-L names {quoted(name)} twice\n  -> join its values with commas")
        if re.search("[\ud800-\udfff]", name + values):
            raise UsageError(f"-L {quoted(name)} is not valid UTF-8\n  -> use a script")
        found[name] = _split(values)
    return found


def expanded(
    texts: Sequence[str],
    parameters: Parameters,
    names: Sequence[str],
    setups: Sequence[str],
    setup_flag: str,
) -> list[Command]:
    """The commands alternate fastest, and then the values of the first parameter."""
    count = len(texts) * prod(map(len, parameters.values()))
    if count > MOST_COMMANDS:
        raise UsageError(
            f"compare takes up to {MOST_COMMANDS} commands, and was given "
            f"{'more' if parameters else f'{count:,}'}\n"
            "  -> give fewer, with each in quotes, or write an experiment file"
        )
    if len(setups) not in (0, 1, count):
        raise _miscounted(setup_flag, len(setups), count)
    if len(names) > count or (parameters and len(names) not in (0, 1, count)):
        raise _miscounted("--command-name", len(names), count)
    if parameters and len(names) == 1:
        names = [*names] * count
    commands = []
    for number, (*chosen, text) in enumerate(product(*[*parameters.values()][::-1], texts)):
        values = dict(zip(parameters, reversed(chosen), strict=True))
        command, is_named = _filled(text, values), number < len(names)
        name = _filled(names[number], values) if is_named else command + _unused(text, values)
        setup = _filled(setups[number % len(setups)], values) if setups else None
        commands.append(Command(command, name, is_named, setup))
    return commands


def _whole_numbers(first: str, last: str) -> list[str]:
    if not all(re.fullmatch(r"[+-]?[0-9]{1,18}", each) for each in (first, last)):
        raise UsageError(
            f"-P takes two whole numbers, and was given {quoted(first)} and {quoted(last)}\n"
            "  -> list other values with -L, as in: -L delay 0.3,0.5,0.7"
        )
    if not (numbers := range(int(first), int(last) + 1)):
        raise UsageError(f"-P has no values from {first} to {last}\n  -> give the lower one first")
    return [*map(str, numbers[: MOST_COMMANDS + 1])]  # enough to be refused


def _split(text: str) -> list[str]:
    """A backslash escapes a comma or a backslash."""
    values: list[list[str]] = [[]]
    for piece in re.findall(r"\\[\\,]|.", text, re.DOTALL):
        if piece == ",":
            values.append([])
        else:
            values[-1].append(piece[-1])
    return [*map("".join, values)]


def _filled(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so a value is never taken for a parameter."""
    if not values:
        return text
    by_mark = {f"{{{name}}}": value for name, value in values.items()}
    if sum(text.count(mark) * len(value) for mark, value in by_mark.items()) > limits.COMMAND_BYTES:
        raise UsageError(
            f"with its parameters, {quoted(text)} is longer than the limit of "
            f"{limits.COMMAND_BYTES:,} bytes\n  -> move it into a script"
        )
    return re.sub("|".join(map(re.escape, by_mark)), lambda mark: by_mark[mark[0]], text)


def _unused(text: str, values: Mapping[str, str]) -> str:
    """A parameter that only the setup uses must still tell two commands apart."""
    unused = [f"{name} = {value}" for name, value in values.items() if f"{{{name}}}" not in text]
    return f" ({', '.join(unused)})" if unused else ""


def _miscounted(flag: str, given: int, commands: int) -> UsageError:
    return UsageError(
        f"{flag} was given {given} times, for {commands} command{'s' * (commands > 1)}\n"
        "  -> give it once, or once for each command with each value of the parameters"
    )
