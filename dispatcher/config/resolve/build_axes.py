"""Refuses a build that should differ by an axis, but does not have that axis in `per`."""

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
_READ = re.compile(r"\bread((?: +[\w-]+)+)")
# A comment, an escaped `$`, or a script that is written to a file for later.
_INERT = re.compile(
    r"""(?<!\S)#[^\n'"]*$|\\\$|\bcat\b[^\n|]*<<-? *['"](\w+)['"][^\n|]*\n.*?^\s*\1$""", re.M | re.S
)


def check_shared_builds(draft: Draft, cells: Cells) -> None:
    values = draft.values
    if not (steps := values["build"]) or not draft.sound("build"):
        return
    for axis in cells.axes:
        named = values["settings"].get(axis, {}).values()
        names = {axis, *(name for settings in named for name in settings.env)}
        is_built = any(axis in step.per for step in steps)
        # A shared step may rely on the file's own value, while another step takes the axis's.
        unset = names - values.get("env", {}).keys() if is_built else names
        users = [
            (number, min(used))
            for number, step in enumerate(steps, 1)
            if axis not in step.per and (used := unset & variables_of_step(step.command))
        ]
        for number, name in users:
            problem = f"step {number} uses ${name}, but one build would serve every value of {axis}"
            draft.add("build", problem, f"give that step `per: [{axis}]`")
        listed = cells.values(axis)
        if users or is_built or len(listed) < 2 or names & variables_of_trials(draft):
            continue
        if _looks_like_flags(names, listed):
            draft.add(
                "build",
                f"one build would serve every value of {axis}, which looks like build flags",
                f"give its step `per: [{axis}]`; if only the trials read it, use ${axis} in "
                "`command`",
            )


def variables_of_trials(draft: Draft) -> set[str]:
    """The variables that `setup`, `measure` or any `command` reads."""
    values = draft.values
    named = (own.command for axis in values["settings"].values() for own in axis.values())
    own = (values.get(key) for key in ("setup", "command", "measure"))
    return set().union(*map(_variables_in, (*own, *named)))


def variables_of_step(command: Command) -> set[str]:
    return _variables_in(_INERT.sub("", command) if isinstance(command, str) else command)


def _variables_in(command: Command | None) -> set[str]:
    """The variables that the command reads, except those that it sets itself."""
    text = text_of(command)
    own = {
        name
        for found in _ASSIGNMENT.finditer(text)
        if not re.match(rf'"?\$\{{?{(name := found[1] or found[2])}\b', text[found.end() :])
    }
    return set(_USE.findall(text)) - own - set(" ".join(_READ.findall(text)).split())


def _looks_like_flags(names: set[str], values: Sequence[str]) -> bool:
    return any(map(_BUILD_VARIABLE.fullmatch, names)) or any(map(_COMPILER_FLAG.search, values))
