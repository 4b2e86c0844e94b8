"""The forms of what a trial runs: commands, exit codes, build steps, variables and metrics."""

import re
from typing import Any

import msgspec

from dispatcher.config import limits, names
from dispatcher.config.findings import Refused, Scope, quoted
from dispatcher.config.forms import basic, quantities
from dispatcher.config.forms.basic import ANY_SCALAR, Form, among, as_typed, named, table_of
from dispatcher.config.forms.quantities import count
from dispatcher.config.syntax.nodes import Items, Node, Place, Scalar, Table, is_null, listed

Command = str | tuple[str, ...]


class WrittenStep(msgspec.Struct, frozen=True):
    command: Command
    per: tuple[str, ...] = ()
    per_place: Place | None = None


def text_of(command: Command | None) -> str:
    return command if isinstance(command, str) else " ".join(command or ())


def quotes_are_closed(shell: str) -> bool:
    # No possessive groups here: early releases of Python 3.11 match them wrongly.
    unquoted = re.sub(r"""(?s)\\.|'[^']*+'|"[^"\\]*+(?:\\.[^"\\]*+)*["]""", "", shell)
    return not re.search("['\"]", unquoted)


def _argument(node: Node, scope: Scope) -> str:
    text = as_typed(node, scope)
    if len(text.encode()) > limits.COMMAND_BYTES:
        raise Refused(
            f"is longer than the limit of {limits.COMMAND_BYTES:,} bytes",
            "move it into a script, and name that in `inputs`",
        )
    return text


def _warn_of_mangling(shell: Scalar, scope: Scope) -> None:
    """Warn of text that is legal, but that bash is unlikely to read as it was meant."""
    if pasted := re.search(f"(?<=.)[\u2018\u201c{basic.SPECIAL_SPACES}](?=.)", shell.text):
        scope.warn(
            shell.place, f"bash takes U+{ord(pasted[0]):04X} as a letter, not a quote or space"
        )
    if shell.plain and isinstance(shell.place, int) and not quotes_are_closed(shell.text):
        scope.warn(shell.place, "a quote seems to stay open; YAML ends unquoted text at ` #`")


def _command(node: Node, scope: Scope) -> Command:
    if not isinstance(node, Items):
        if isinstance(node, Scalar) and not node.text.strip():
            raise basic.blank()
        text = _argument(node, scope)
        if isinstance(node, Scalar):
            _warn_of_mangling(node, scope)
        return text
    if not node.items:
        raise Refused("the list is empty", "give the program and its arguments, as in [sleep, 1]")
    arguments = [scope.read(_argument, item) for item in node.items]
    program = arguments[0]
    if program is not None and (not program or re.match(r"-|[^/]*\s", program)):
        raise Refused(
            f"a list runs with no shell, and {quoted(program)} is not a program's name",
            "give each argument an item of its own, or write the command as text after `|`",
        )
    return tuple(argument or "" for argument in arguments)


def _codes(node: Node, scope: Scope) -> tuple[int, ...]:
    if not listed(node):
        raise Refused("the list is empty", "name the codes, as in [10, 20], or remove the key")
    return tuple(sorted({scope.read(_CODE.read, item) or 0 for item in listed(node)}))


COMMAND = Form(_command, basic.one_or_more(basic.TEXT))
_CODE = count(0, 255)
SUCCESS_CODES = Form(_codes, basic.one_or_list(_CODE.schema))
_PER = basic.words(basic.scalar(str))


def _step(node: Node, scope: Scope) -> WrittenStep:
    if isinstance(node, Scalar | Items):
        return WrittenStep(_command(node, scope))
    given = dict(named(node.settings(), scope, among("command", "per")))
    if "command" not in given or is_null(given["command"]):
        raise Refused("this step has no `command`", "write it as in `{command: make, per: [cc]}`")
    command = (scope / "command").read(_command, given["command"]) or ""
    if "per" not in given or is_null(given["per"]):
        return WrittenStep(command)
    per = _PER.read(given["per"], scope / "per")
    return WrittenStep(command, per, given["per"].place)


def _build(node: Node, scope: Scope) -> tuple[WrittenStep, ...]:
    if len(listed(node)) > limits.BUILD_STEPS:
        raise Refused(
            f"has more steps than the limit of {limits.BUILD_STEPS}", "join some, or use `per`"
        )
    return tuple(step for item in listed(node) if (step := scope.read(_step, item)))


_STEP = basic.object_with({"command": COMMAND.schema, "per": _PER.schema}, "command")
BUILD = Form(_build, basic.one_or_list({"anyOf": [_STEP, COMMAND.schema, {"type": "null"}]}))


def _env(node: Node, scope: Scope) -> dict[str, str]:
    env = {}
    entries = table_of(node, "env: {NAME: value}").settings()
    for name, value in named(entries, scope, names.variable_name):
        env[name] = (scope / name).read(as_typed, value) or ""
        if "$" in env[name] and name in re.findall(r"\$\{?(\w+)", env[name]):
            (scope / name).add(
                value.place,
                f"values stay as typed, so ${name} would not be expanded",
                f"write the whole value, or start the command with `export {name}=...`",
            )
        elif env[name].startswith("~/"):
            problem = "values stay as typed, so `~` is not your home"
            (scope / name).add(value.place, problem, "write the whole path")
    return env


def by_variable(values: basic.Schema) -> basic.Schema:
    """The schema of a mapping whose keys are names of variables."""
    keys = {"propertyNames": {"pattern": f"^({names.VARIABLE}|x-.*)$"}, **basic.IGNORED_KEYS}
    return {"type": "object", "additionalProperties": values, **keys}


ENV = Form(_env, by_variable(ANY_SCALAR))
_SYNONYMS = {"min": "lower", "minimize": "lower", "max": "higher", "maximize": "higher"}
_METRIC_WORD = basic.choice("lower", "higher", "ignore", "set", "time-to-event", **_SYNONYMS)
_METRIC_OPTIONS: dict[str, Form[Any]] = {
    "better": basic.choice("lower", "higher", **_SYNONYMS),
    "threshold": quantities.THRESHOLD,
}


def _metric(node: Node, scope: Scope) -> str | dict[str, Any]:
    if not isinstance(node, Table):
        return _METRIC_WORD.read(node, scope)
    if not node.entries:
        raise Refused("the mapping is empty", "write it as in `{better: lower, threshold: 10%}`")
    return {
        key: (scope / key).read(_METRIC_OPTIONS[key].read, value)
        for key, value in named(node.entries, scope, among(*_METRIC_OPTIONS))
        if key in _METRIC_OPTIONS
    }


def _metrics(node: Node, scope: Scope) -> dict[str, str | dict[str, Any]]:
    entries = table_of(node, "metrics: {bytes: lower}").entries
    read = {name: (scope / name).read(_metric, entry.value) for name, entry in entries.items()}
    return {name: value for name, value in read.items() if value}


_OPTIONS_SCHEMA = basic.object_with({key: form.schema for key, form in _METRIC_OPTIONS.items()})
METRICS = Form(
    _metrics,
    {"type": "object", "additionalProperties": {"anyOf": [_METRIC_WORD.schema, _OPTIONS_SCHEMA]}},
)
