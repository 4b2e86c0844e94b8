"""Recognises secrets that are written in a file, and makes each one of the run's `secrets`.

The experiment keeps a placeholder. The value stays in this process, as if it had been exported.
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from dispatcher.config.model import COMMAND_KEYS, Experiment
from measurer.shared.secrets.masking import SHORTEST, Masker, is_ordinary
from measurer.shared.secrets.placeholders import PLACEHOLDER, name_for, written_among

_AXIS_KEYS = ("matrix", "include", "exclude", "baseline")
_OTHER_KEYS = ("description", "repository", "notify", "env", "settings", "build", *COMMAND_KEYS)

# Each has one group, which is the secret.
_IN_TEXT = (
    r"""://[^\s/?#@:'"]{0,256}:([^\s/?#@'"$`]{1,1024})@""",
    # People's names are shorter than this. Hosts of git take a token in place of one.
    r"""://([^\s/?#@:'"$`]{20,256})@""",
    r"(?i:[?&](?:\w{1,20}_)?(?:token|password|secret)=)([\w%.~+/=-]+)",
    r"://(?:hooks\.slack\.com/\w+|discord\.com/api/webhooks)/(\w+/[\w/-]+)",
    # GitHub's, GitLab's and Slack's tokens, and AWS's keys.
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abps]-|AKIA)[\w-]{16,})",
)
_SECRET = re.compile("|".join(_IN_TEXT))
_NAME = (
    r"(?:TOKEN|PASSWORD|PASSWD"
    r"|(?<![a-z0-9])(?:SECRET|(?:API|ACCESS|PRIVATE|SECRET)_?KEY|PAT|WEBHOOK(?:_URL)?))"
)
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_ASSIGNED = re.compile(rf"""({_NAME})["']? *[:=] *["']?([^\s"',}}]+)""", re.IGNORECASE)
_SET_IN_SHELL = re.compile(r"""\b([A-Z][A-Z0-9_]*)=["']?([\w.~+/=-]+)(?=["'\s;]|$)""")
# `PAT` is also short for a pattern, which is seldom as long and as plain as an access token.
_ACCESS_TOKEN = re.compile(r"[\w-]{20,}")

_values: dict[str, str] = {}  # by name, of every experiment that this process has read


def remember(secrets: Mapping[str, str]) -> None:
    _values.update(written_among(secrets))


def values_of(names: Iterable[str]) -> dict[str, str]:
    """The values that this process has read, or that its shell has."""
    return {name: value for name in names if (value := _values.get(name) or os.environ.get(name))}


def with_values(text: str) -> str:
    return PLACEHOLDER.sub(lambda found: _values.get(found[1], found[0]), text)


def without_values(experiment: Experiment, *, keeps_axes: bool = False) -> Experiment:
    """`keeps_axes` is for a stored run, whose trials have ids that follow from their axes."""
    found = {value.strip() for value in values_of(experiment.secrets).values()}
    found = {value for value in found if not is_ordinary(value)}
    used = set[str]()

    def placeholder(value: str) -> str:
        if len(value.strip()) < SHORTEST or "\0" in value or PLACEHOLDER.search(value):
            return value
        found.add(value)
        _values[name := name_for(value)] = value
        used.add(name)
        return f"${{{name}}}"

    def where_recognised(key: str, text: str) -> str:
        is_hook = key == "notify" and "$" not in text
        if is_hook or _is_secret(key, text):
            return placeholder(text)
        # `anywhere` replaces these.
        assigned = _SET_IN_SHELL.findall(text)
        found.update(value for name, value in assigned if _is_secret(name, value))
        return _replace_secrets(text, placeholder)

    def anywhere(_: str, text: str) -> str:
        return rare.sub(lambda each: placeholder(each[0]), text)

    given = msgspec.to_builtins({key: getattr(experiment, key) for key in _AXIS_KEYS + _OTHER_KEYS})
    keys = _rewritten(given, where_recognised, keeps_axes)
    # An ordinary value, such as `postgres`, is a secret only where it was recognised.
    if values := sorted((each for each in found if not is_ordinary(each)), key=len, reverse=True):
        rare = re.compile("|".join([PLACEHOLDER.pattern, *map(re.escape, values)]))
        keys = _rewritten(keys, anywhere, keeps_axes)
    if not used:
        return experiment
    keys["secrets"] = (*experiment.secrets, *sorted(used))
    return msgspec.convert(msgspec.to_builtins(experiment) | keys, Experiment)


def showable(text: str) -> str:
    """For a file's text and `--set`. It also hides what is overridden or commented out."""

    def hide_value(found: re.Match[str]) -> str:
        return found[0].removesuffix(found[2]) + "***" if _is_secret(*found.groups()) else found[0]

    return _ASSIGNED.sub(hide_value, _replace_secrets(hidden(text), lambda _: "***"))


def hidden(text: str) -> str:
    """For what we show, since the logs and rows of an earlier release hold these values."""
    return hidden_in_bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


def hidden_in_bytes(data: bytes) -> bytes:
    return _masker(tuple(_values.items())).to_parse(data) if _values else data


@functools.lru_cache(1)
def _masker(secrets: tuple[tuple[str, str], ...]) -> Masker:
    return Masker(dict(secrets))


def _is_secret(name: str, value: str) -> bool:
    """A path is no secret, and nor is a token of a language model, such as `<eos>` or `2`."""
    if not _SECRET_NAME.search(name) or value.startswith(("$", "/", "./", "<", "[")):
        return False
    if name.upper().endswith("PAT"):
        return bool(_ACCESS_TOKEN.fullmatch(value.strip()))
    is_password = "PASSW" in name.upper() and value.lower() not in ("true", "false")
    return is_password or not is_ordinary(value)


def _replace_secrets(text: str, replace: Callable[[str], str]) -> str:
    def one(found: re.Match[str]) -> str:
        start, end = found.span(found.lastindex or 0)
        return text[found.start() : start] + replace(text[start:end]) + text[end : found.end()]

    return _SECRET.sub(one, text)


def _rewritten(
    keys: dict[str, Any], rewrite: Callable[[str, str], str], keeps_axes: bool
) -> dict[str, Any]:
    """`rewrite` gets each string, after the name of the variable or key that it is the value of."""

    def walk(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: walk(name, each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [walk("", each) for each in value]
        return rewrite(key, value) if isinstance(value, str) else value

    new: dict[str, Any] = walk("", keys)
    if keeps_axes:
        return new | {key: keys[key] for key in _AXIS_KEYS}
    # A value of an axis must come out the same wherever it stands.
    for key in ("include", "exclude"):
        new[key] = [{axis: rewrite("", text) for axis, text in cell.items()} for cell in keys[key]]
    new["settings"] = {
        axis: {rewrite("", text): own for text, own in values.items()}
        for axis, values in new["settings"].items()
    }
    return new
