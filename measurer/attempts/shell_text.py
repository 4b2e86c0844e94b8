"""Adds to a command's bash text, so that its exit code and its exports mean what they seem to."""

import base64
import os
import re
import shlex
from collections.abc import Collection

_SEVERAL_COMMANDS = re.compile(r"[;|&\n]|\beval\b")
_MAY_EXPORT = re.compile(r"\b(export|source|declare|eval|unset)\b|(?<![^\s;&(])\.\s|\w=")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SET_BY_BASH = ("_", "PWD", "OLDPWD", "SHLVL", "SHELLOPTS", "BASHOPTS")
_REFUSAL = re.compile(rb"^\[measure-worker: (exit code \d+ before the last .*)\]$", re.M)

# `set -e` would end the script at a success code. The ERR trap lets it go on, and the DEBUG trap
# then sees whether a command is left. Without an ERR, the code came from the left of an `&&`.
_ONLY_THE_LAST = """
__refuse() {
    trap - DEBUG ERR;
    echo "[measure-worker: exit code $1 before the last command; only that one may end with one
of success_codes]" >&2;
    exit REFUSED;
};
__on_error() {
    local code=$1 parts=("${@:2}") part earlier=0;
    [[ $- = *e* && " CODES " = *" $code "* ]] || return 0;
    [[ $BASH_COMMAND != "eval "* ]] || __refuse "$code";
    [[ $BASH_COMMAND = tee || $BASH_COMMAND = "tee "* ]] && unset 'parts[-1]';
    for part in "${parts[@]}"; do
        [[ $earlier = 0 || $earlier = 141 ]] || __refuse "$earlier"; earlier=$part;
    done;
    set +e; __code=$code; trap - ERR; trap '__on_next "$BASH_COMMAND"' DEBUG;
};
__on_next() {
    case $1 in
        '__end $?' | exit | 'exit $?') trap - DEBUG; exit "$__code";;
        *) __refuse "$__code";;
    esac;
};
__end() { [[ $- = *e* && $1 != 0 && " CODES " = *" $1 "* ]] && __refuse "$1"; exit "$1"; };
set -E; trap '__on_error $? "${PIPESTATUS[@]}"' ERR;
"""


def with_codes_only_at_the_end(text: str, success_codes: Collection[int]) -> str:
    """Make the text fail if any command but its last ends with a success code other than 0."""
    if not any(success_codes) or not _SEVERAL_COMMANDS.search(text.strip()):
        return text
    refused = next((code for code in range(125, 0, -1) if code not in success_codes), 127)
    checks = _ONLY_THE_LAST.replace("CODES", " ".join(map(str, success_codes)))
    # All in one line, so that bash's messages keep their line numbers.
    return f"{' '.join(checks.replace('REFUSED', str(refused)).split())} {text}\n\n__end $?"


def refusal_in(stderr: bytes) -> str | None:
    found = _REFUSAL.search(stderr)
    return found[1].decode(errors="replace") if found else None


def may_export(text: str) -> bool:
    return bool(_MAY_EXPORT.search(text))


def with_exports_listed(text: str, path: str) -> str:
    """Make the text write its environment to `path`, before and after it runs."""
    listing = "command -p env -0 | command -p base64 -w 0"  # no variable can hold a NUL
    save = f'echo "$__before $({listing})" >| {shlex.quote(path)}'
    # The trap serves a text that calls `exit`, and the last line one that has a trap of its own.
    start = f"__before=$({listing}); __save() {{ {save}; }}; trap __save EXIT"
    return f'{start}; {text}\n\n__code=$?; __save; exit "$__code"'


def exports_in(listed: bytes) -> dict[str, str | None]:
    """The variables that the text changed. Those that it unset are None."""
    texts = (os.fsdecode(base64.b64decode(each)) for each in listed.partition(b" ")[::2])
    before, after = (dict(e.partition("=")[::2] for e in text.split("\0")) for text in texts)
    names = (name for name in before | after if name not in _SET_BY_BASH and _NAME.fullmatch(name))
    return {name: after.get(name) for name in names if before.get(name) != after.get(name)}
