"""Adds to a command's bash text, so that its exit code and its exports mean what they seem to."""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path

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
    [[ /${BASH_COMMAND%% *} = */tee ]] && unset 'parts[-1]';
    [[ -o pipefail ]] || parts=();
    for part in "${parts[@]}"; do
        [[ $earlier = 0 || $earlier = 141 ]] || __refuse "$earlier"; earlier=$part;
    done;
    set +e -T; __code=$code; trap - ERR; trap '__on_next $? "$BASH_COMMAND"' DEBUG;
};
__on_next() {
    case ${2//\\"} in
        '__end $?' | exit | 'exit $?') trap - DEBUG; exit "$1";;
        return | 'return $?') ;;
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


def with_exports_listed(text: str, before: Path, after: Path) -> str:
    """Make the text write its environment to two files, before and after it runs."""
    # The environment goes straight to its file. In a variable, `set -x` would print it to the logs.
    first, last = (f"command -p env -0 >| {shlex.quote(str(path))}" for path in (before, after))
    save = f"{{ {last} || exit; }} 2>/dev/null"
    # `exec` runs no EXIT trap, and the text may well set one of its own.
    on_leaving = f"{{ case $BASH_COMMAND in exit* | exec*) {save};; esac; }} 2>/dev/null"
    traps = f"trap {shlex.quote(save)} EXIT; trap {shlex.quote(on_leaving)} DEBUG"
    return f"{first}; {traps}; {text}\n\nexit"


def exports_in(*listings: bytes) -> dict[str, str | None]:
    """The variables that differ between those two files. Those that were unset are None."""
    if not all(listings):
        return {}
    texts = map(os.fsdecode, listings)
    before, after = (dict(e.partition("=")[::2] for e in text.split("\0")) for text in texts)
    names = (name for name in before | after if name not in _SET_BY_BASH and _NAME.fullmatch(name))
    return {name: after.get(name) for name in names if before.get(name) != after.get(name)}
