"""Checks `secrets` and `notify`. No value is quoted back."""

import os
import re
from collections.abc import Iterator

from dispatcher.config.draft import Draft
from dispatcher.config.model import COMMAND_KEYS
from dispatcher.config.secret_values import expand, is_hook, named_in
from measurer.shared.secrets.masking import SHORTEST, is_ordinary
from measurer.shared.secrets.placeholders import PREFIX


def resolve_secrets(draft: Draft) -> None:
    _check_notify(draft)
    if draft.values.get("secrets"):
        _check_names(draft)
        _warn_of_misuse(draft)
        _warn_of_values(draft)


def _check_notify(draft: Draft) -> None:
    values = draft.values
    if "notify_on" in values and draft.lacks("notify"):
        draft.add("notify_on", "there is no `notify`", "add `notify: URL`, or remove this key")
    elif values.get("notify_on") == () and draft.sound("notify_on"):
        draft.add("notify_on", "the list is empty", "name an event, or remove `notify`")
    if (url := values.get("notify")) is None:
        return
    named = named_in(url)
    if unknown := [name for name in named if name not in values.get("secrets", ())]:
        if draft.sound("secrets"):
            remedy = f"list {unknown[0]} in `secrets`, and export it in the launching shell"
            draft.add("notify", f"${unknown[0]} is not one of `secrets`", remedy)
    elif not url.startswith("$") and not is_hook(expand(url, dict.fromkeys(named, "1"))):
        remedy = "write https://..., or $NAME of one of `secrets`"
        draft.add("notify", "is no http or https URL", remedy)


def _check_names(draft: Draft) -> None:
    taken = dict.fromkeys(draft.axes, "an axis")
    taken |= {name: "a key of `env`" for _, env in _envs(draft) for name in env}
    for name in draft.values["secrets"]:
        if name in taken:
            draft.add("secrets", f"{name} is also {taken[name]}", "remove one of them")
        elif name in ("PATH", "HOME"):
            draft.add("secrets", f"each machine has its own {name}", "remove it")


def _warn_of_misuse(draft: Draft) -> None:
    # A placeholder, as an export has them, is filled in everywhere.
    secrets = [name for name in draft.values["secrets"] if not name.startswith(PREFIX)]
    for key, env in _envs(draft):
        for name in (name for value in env.values() for name in named_in(value) if name in secrets):
            draft.warn(key, f"values stay as typed, so ${name} is not expanded in `env`")
    for key, words in _lists(draft):
        named = [name for word in words for name in named_in(word) if name in secrets]
        if named and not any(re.fullmatch(r"-[a-z]*c", word) for word in words):
            problem = f"${named[0]} is not expanded in a list, since anyone can see arguments"
            draft.warn(key, f"{problem}; let the program read the variable")


def _warn_of_values(draft: Draft) -> None:
    for name in draft.values["secrets"]:
        value = os.environ.get(name, "").strip()
        if is_ordinary(value) and len(value) >= SHORTEST:
            problem = f"{name} is so plain that files may hold it by chance"
            draft.warn("secrets", f"{problem}; it is masked in logs, but not in files or names")


def _envs(draft: Draft) -> Iterator[tuple[str, dict[str, str]]]:
    yield "env", draft.values.get("env", {})
    for values in draft.values["settings"].values():
        yield from (("matrix", own.env) for own in values.values())


def _lists(draft: Draft) -> list[tuple[str, tuple[str, ...]]]:
    values = draft.values
    commands = [(key, values.get(key)) for key in COMMAND_KEYS]
    commands += [("build", step.command) for step in values["build"]]
    commands += [
        ("matrix", o.command) for each in values["settings"].values() for o in each.values()
    ]
    return [(key, command) for key, command in commands if isinstance(command, tuple)]
