"""The experiment that `dispatcher compare` makes of some commands."""

import dataclasses
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dispatcher.config import limits
from dispatcher.config.command_parameters import Command
from dispatcher.config.findings import quoted
from dispatcher.config.loading import LoadedExperiment, load_experiment
from dispatcher.errors import ConfigError, Problem, UsageError

AXIS = "command"

_RUNS_ALONE = "10"
_LONGEST_NAME = 1000  # each row holds it
# Words and quotes that mean the same to `shlex` and to bash.
_PLAIN = re.compile(r"""(?:[\w%+,./:=@ -]|'[^']*'|"[^"$`\\]*")+""")
# Bash has its own of these, which differ from the programs of the same name.
_BASH_WORDS = frozenset(("time", "echo", "printf", "kill", "pwd", "test", "cd", "command"))
_FUNCTION = re.compile(r"BASH_FUNC_([\w.:+-]+)%%")
_WHICH = "DISPATCHER_COMMAND"
_PIPE = re.compile(r"(?<![|>])\|(?!\|)")
# `pipefail` would also fail `yes | head`, whose writer gets SIGPIPE (141). This runs before each
# command. It looks at the pipeline that has just ended, if bash took that for a success.
_CHECK_PIPES = (
    "__check() { for __code; do ((__code == 0 || __code == 141)) && continue; "
    "echo 'A program in a pipeline failed. If that is meant, begin with `set +o pipefail;`.' >&2; "
    'exit "$__code"; done; }; '
    "trap 'case ${PIPESTATUS[1]+${PIPESTATUS[-1]}} in "
    """0) __check "${PIPESTATUS[@]}";; esac' DEBUG; """
)


def names_of(commands: Sequence[str]) -> list[str]:
    """Each is its command's text, as far as that is short enough and differs from the others."""
    names: dict[str, None] = {}
    for command in commands:
        text = name = command if len(command) <= _LONGEST_NAME else f"{command[:_LONGEST_NAME]}..."
        number = 1
        while name in names:
            name = f"{text} ({(number := number + 1)})"
        names[name] = None
    return list(names)


def check_commands(commands: Sequence[Command]) -> None:
    for command in commands:
        if command.is_named and not (command.name.strip() and command.name.isprintable()):
            raise UsageError(f"{quoted(command.name)} is no name\n  -> give -n one line of text")
    texts = (text for each in commands for text in (each.text, each.setup) if text is not None)
    for text in texts:
        if not text.strip():
            raise UsageError("a command is empty\n  -> check the variables that it is made of")
        if not _is_utf8(text):
            raise UsageError(f"{quoted(text)} is not valid UTF-8\n  -> move it into a script")
        if len(text.encode()) > limits.COMMAND_BYTES:
            raise UsageError(
                f"{quoted(text)} is longer than the limit of {limits.COMMAND_BYTES:,} bytes\n"
                "  -> move it into a script"
            )


def stopping_keys(commands: int, runs: str | None, auto: Mapping[str, object]) -> dict[str, object]:
    """The keys that say how many runs there are. `auto` has those of `trials: auto`."""
    if runs is None and commands > 1:
        # Without a gate, someone is waiting for the answer.
        return {"trials": "auto", "min_trials": None if auto.get("gate") else "1", **auto}
    for key in (key for key, value in auto.items() if value not in (None, False)):
        if commands == 1:
            remedy = "add a command to compare with, or use --runs N to set the number of runs"
            raise UsageError(f"{_flag_of(key)} needs two commands\n  -> {remedy}")
        raise UsageError(
            f"{_flag_of(key)} cannot be combined with --runs\n"
            "  -> use --max-trials N in place of --runs, to stop when the answer is known"
        )
    if runs is not None and not re.fullmatch("0*[1-9][0-9]{0,5}", runs):
        raise UsageError(f"--runs: {quoted(runs)} is no number of runs\n  -> use 1 to 999,999")
    return {"trials": runs or _RUNS_ALONE}


def experiment_of(
    commands: Mapping[str, str],
    setups: Sequence[str],
    keys: Mapping[str, object],
    stdin: str | None = None,
) -> LoadedExperiment:
    """`commands` are by name. A fault in one of `keys` is laid to the option of that name."""
    if not _is_utf8(folder := os.getcwd()):
        raise UsageError(f"the path {folder} is not UTF-8\n  -> work in another folder")
    arguments = _arguments_of([*commands.values()], stdin)
    setups = setups[:1] if len(set(setups)) == 1 else setups
    values: list[dict[str, object]] = [
        {"name": name, "command": each} for name, each in zip(commands, arguments, strict=True)
    ]
    for number, value in enumerate(values) if setups[1:] else ():
        value["env"] = {_WHICH: f"{number:02}"}
    given = {"experiment": "compare", "matrix": {AXIS: values}, "trials": "auto", **keys}
    if len(commands) > 1:
        given["baseline"] = next(iter(commands))
    try:
        loaded = load_experiment(given | {"setup": _setup_of(setups)} if setups else given)
    except ConfigError as error:
        raise ConfigError([of_an_option(each, keys) for each in error.problems]) from None
    return dataclasses.replace(loaded, experiment=replace(loaded.experiment, folder=folder))


def missing_program(command: str) -> str | None:
    """Where that is plain to see, nobody should wait for the other commands to learn of it."""
    program = _program_of(command)
    if program is None or shutil.which(program):
        return None
    ask = ["bash", "-c", 'type -- "$0"', program]
    return program if subprocess.run(ask, capture_output=True, check=False).returncode else None


def _needs_no_shell(command: str) -> bool:
    program = _program_of(command)
    is_of_bash = program in _BASH_WORDS or f"BASH_FUNC_{program}%%" in os.environ
    return bool(program and not is_of_bash and shutil.which(program))


def _program_of(command: str) -> str | None:
    """None unless it is plain words, and the first a name."""
    program = shlex.split(command)[0] if _PLAIN.fullmatch(command) else ""
    return program if re.fullmatch(r"[\w./][\w./+-]*", program) else None


def _arguments_of(commands: Sequence[str], stdin: str | None) -> list[list[str]]:
    """Starting bash takes as long as a short command does, so all pay for it or none."""
    if stdin is None and all(map(_needs_no_shell, commands)):
        return [*map(shlex.split, commands)]
    # Without a file's `-euo pipefail`: a command means what it does at a prompt.
    start = _functions() + (f"exec < {shlex.quote(stdin)} || exit; " if stdin else "")
    return [["bash", "-c", "--", start + _with_pipes_checked(text)] for text in commands]


def _with_pipes_checked(text: str) -> str:
    """The check slows a loop of bash's own commands, so text without a pipe does not get it."""
    is_checked = _PIPE.search(text) and "pipefail" not in text
    return f"{_CHECK_PIPES}{text}\n\nexit" if is_checked else text


def _setup_of(setups: Sequence[str]) -> str:
    """This is text, and no list, so that what it exports reaches the command."""
    runs = [f"eval {shlex.quote(text)}" for text in setups]
    cases = " ".join(f"{number:02}) {run};;" for number, run in enumerate(runs))
    run = f"case ${_WHICH} in {cases} esac" if runs[1:] else runs[0]
    return f"set +euo pipefail; {_functions()}{run}"


def _functions() -> str:
    """Define the functions that the user's bash exports. A worker does not hand them on."""
    found = {m[1]: body for name, body in os.environ.items() if (m := _FUNCTION.fullmatch(name))}
    return "".join(f"function {name} {body}\nexport -f {name}; " for name, body in found.items())


def _is_utf8(text: str) -> bool:
    return not re.search("[\ud800-\udfff]", text)


def of_an_option(problem: Problem, keys: Mapping[str, object]) -> Problem:
    key = problem.where.rpartition(" ")[2]
    return Problem(_flag_of(key), problem.problem, problem.remedy) if key in keys else problem


def _flag_of(key: str) -> str:
    return "--runs" if key == "trials" else f"--{key.replace('_', '-')}"
