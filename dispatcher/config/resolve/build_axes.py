"""Warns of a build that looks as if it should differ by an axis that it is not `per`."""

import re
from collections.abc import Sequence

from dispatcher.config.cells import Cells
from dispatcher.config.draft import Draft
from dispatcher.config.forms.work import Command, text_of

# Build tools read these without being told to.
_BUILD_VARIABLE = re.compile(r"CC|CXX|FC|LD|(C|CXX|CPP|F|LD|RUST|GO|MAKE)FLAGS|LDLIBS|CMAKE_\w+")
_COMPILER_FLAG = re.compile(r"(^|\s)-(O[0-3sgz]|Ofast|march=\S+|flto\S*|std=\S+)($|\s)")
_USE = re.compile(r"\$\{?(\w+)")
_ASSIGNMENT = re.compile(r"(?<![\w-])(\w+)=|\bfor\s+(\w+)")


def warn_of_shared_builds(draft: Draft, cells: Cells) -> None:
    values = draft.values
    if not (steps := values["build"]) or not draft.sound("build"):
        return
    for axis in cells.axes:
        named = values["settings"].get(axis, {}).values()
        names = {axis, *(name for settings in named for name in settings.env)}
        users = [
            (number, min(used))
            for number, step in enumerate(steps, 1)
            if axis not in step.per and (used := names & _variables_in(step.command))
        ]
        for number, name in users:
            warning = f"step {number} uses ${name}, which the axis {axis} sets only for a step"
            draft.warn("build", f"{warning} with `per: [{axis}]`")
        if users or any(axis in step.per for step in steps):
            continue
        in_trials = names & _variables_in(values.get("command"))
        listed = cells.values(axis)
        if len(listed) > 1 and not in_trials and _looks_like_flags(names, listed):
            warning = f"one build serves every value of {axis}, which looks like build flags"
            draft.warn("build", f"{warning}; give its step `per: [{axis}]`")


def _variables_in(command: Command | None) -> set[str]:
    """The variables that the command reads, except those that it sets itself."""
    text = text_of(command)
    own = {
        name
        for found in _ASSIGNMENT.finditer(text)
        if not re.match(rf'"?\$\{{?{(name := found[1] or found[2])}\b', text[found.end() :])
    }
    return set(_USE.findall(text)) - own


def _looks_like_flags(names: set[str], values: Sequence[str]) -> bool:
    return any(map(_BUILD_VARIABLE.fullmatch, names)) or any(map(_COMPILER_FLAG.search, values))
