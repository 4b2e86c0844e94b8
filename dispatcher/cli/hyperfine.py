"""Lets `dispatcher compare` take hyperfine's command lines, or say what to type instead."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from typer.core import TyperCommand, TyperOption

from dispatcher.errors import UsageError

_SEVERAL_VALUES = {
    **dict.fromkeys(("-L", "--parameter-list"), ("VAR", "VALUES")),
    **dict.fromkeys(("-P", "--parameter-scan"), ("VAR", "MIN", "MAX")),
}
_OUR_WAYS = {
    "-w": "use --warmup N, which warms up before each timed run",
    "-m --min-runs": "leave it out to stop when the answer is known, or use --runs N",
    "-M --max-runs": "use --max-trials N",
    "-s": "run that command first, or use --prepare CMD to run it before each timed run",
    "-c --cleanup": "run that command afterwards",
    "-C --conclude": "use --prepare CMD to clean up before each run, or `teardown` in a file",
    "--reference": "give that command first, since the first is the baseline",
    "--reference-name": "use -n NAME, which names the first command first",
    "-D --parameter-step-size": 'list the values, as in -L delay "$(seq -s, 0.3 0.2 0.7)"',
    "-S --shell": "commands run in bash; for another shell, write \"zsh -c '...'\"",
    "-N": "leave it out: if all commands are plain words, they start without a shell",
    "-i --ignore-failure": "end the command with `|| true`",
    "--style": "leave it out: progress is drawn only on a terminal",
    "--sort": "leave it out: the table has the commands in the order that you gave",
    "-u --time-unit": "leave it out, or use --json, whose times are in seconds",
    "--export-json": "use `--json > FILE`",
    "--export-csv": "use --json, or write a file and use `dispatcher results NAME --format csv`",
    "--export-asciidoc --export-orgmode": "use --export-markdown FILE",
    "--show-output": "end the command with `>> FILE 2>&1`; a failed command's output is shown",
    "--output": "output goes to a pipe; end the command with `> /dev/null` or `> FILE` instead",
    "-V --version": "use `dispatcher --version`",
}
OUR_WAY = {flag: way for flags, way in _OUR_WAYS.items() for flag in flags.split()}


class HyperfineCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, TyperOption)]
        with_value = {flag for each in options if not each.is_flag for flag in each.opts}
        return super().parse_args(ctx, list(_for_typer(args, with_value)))


def _for_typer(arguments: Sequence[str], with_value: Collection[str]) -> Iterator[str]:
    """Typer cannot repeat an option of several values, so `-L a 1,2` becomes `-L a -L 1,2`."""
    rest, program = iter(arguments), None
    for word in rest:
        if word.startswith("--"):
            flag, _, attached = word.partition("=")
        else:
            flag, attached = word[:2], word[2:]
        if flag in OUR_WAY:
            way = OUR_WAY[flag]
            if program:
                way = f"if it is a flag of {program}, put each command in quotes; if not, {way}"
            raise UsageError(f"compare does not take hyperfine's {flag}\n  -> {way}")
        if not word.startswith("-"):
            program = None if " " in word else program or word
        if wanted := _SEVERAL_VALUES.get(flag):
            values = [attached] * bool(attached)
            values += islice(rest, len(wanted) - len(values))
            if len(values) < len(wanted):
                raise UsageError(f"{flag} lacks a value\n  -> write {flag} {' '.join(wanted)}")
            yield from (each for value in values for each in (flag, value))
        else:
            yield word
            yield from rest if word == "--" else islice(rest, word in with_value)
