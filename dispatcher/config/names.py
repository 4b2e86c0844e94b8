"""The names that an experiment gives: its own, its variables', and its files'."""

import hashlib
import posixpath
import re
import unicodedata

from dispatcher.config import limits
from dispatcher.config.findings import Refused, quoted

VARIABLE = "[A-Za-z_][A-Za-z0-9_]*"

_NOT_IN_A_NAME = '/\\*?[]#%"<>|$`;'
_GIVEN_TO_TRIALS = (
    "EXPERIMENT|TRIAL_(ID|REPETITION|SEED|PARAMS)|BUILD|TMPDIR|SNAPSHOT|STATE|MEASURE_WORKER_.*"
)
# Bash would put its own value in place of the file's.
_SET_BY_BASH = (
    "_|BASH(OPTS|PID|_VERSION|_VERSINFO|_COMMAND)?|SHELLOPTS|E?UID|PPID|S?RANDOM|SECONDS|LINENO"
    "|EPOCH(SECONDS|REALTIME)|(OLD)?PWD|SHLVL|OPT(IND|ERR)|IFS|PS[124]"
)


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter; a keyboard types the two as one."""
    return unicodedata.normalize("NFC", name)


def experiment_name(text: str) -> str:
    """A name has to be safe as one folder, and as one part of an object's name."""
    text = composed(text)
    if bad := next((c for c in text if c in _NOT_IN_A_NAME or not c.isprintable()), None):
        problem = f"holds {quoted(bad)}"
    elif len(text) > limits.NAME_CHARACTERS or len(text.encode()) > limits.NAME_BYTES:
        problem = "is too long"
    elif not text or text != text.strip() or text[0] in ".-~":
        problem = "is empty, starts with one of . - ~, or has a space at an end"
    else:
        return text
    raise Refused(
        f"the name {quoted(text)} {problem}",
        f"set `experiment` or --name to at most {limits.NAME_CHARACTERS} letters, digits, spaces "
        "and . _ -, starting with a letter or digit",
    )


def image_tag(name: str) -> str:
    """The name itself where a registry takes it. Distinct names get distinct tags."""
    looks_derived = re.search(r"--[0-9a-f]{16}$", name)
    if re.fullmatch(r"\w[\w.-]{0,127}", name, re.ASCII) and not looks_derived:
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:80] or "experiment"
    return f"{readable}--{hashlib.blake2b(name.encode(), digest_size=8).hexdigest()}"


def variable_name(text: str) -> str:
    if not re.fullmatch(VARIABLE, text) or len(text) > 255:
        mended = re.sub(r"^(?=\d|$)|\W", "_", text[:60], flags=re.ASCII)
        raise Refused(
            f"{quoted(text)} is not a valid variable name",
            f"use ASCII letters, digits and _, with no digit first, as in `{mended}`",
        )
    if re.fullmatch(f"{_GIVEN_TO_TRIALS}|{_SET_BY_BASH}", text):
        owner = "bash" if re.fullmatch(_SET_BY_BASH, text) else "the worker"
        raise Refused(
            f"{owner} sets the variable {text} itself", f"rename it to `my_{text.lower()}`"
        )
    return text


def secret_name(text: str) -> str:
    # The text is not quoted back, since it may be the value.
    if not re.fullmatch(VARIABLE, text):
        raise Refused(
            "takes only names of variables",
            "write `secrets: [NAME]` with no $, and export NAME in the launching shell",
        )
    return variable_name(text)


def axis_name(text: str) -> str:
    # BASH_ENV is expanded, and so would make a value run as code.
    if text in ("PATH", "HOME", "SHELL", "BASH_ENV"):
        raise Refused(
            f"each axis is an environment variable, so this one would replace {text}",
            f"rename it to `{text.lower()}`",
        )
    return variable_name(text)


def worker_class(text: str) -> str:
    module, _, name = text.partition(":")
    parts = [*module.split("."), *name.split(".")]
    if module.endswith(".py") or not all(part.isidentifier() for part in parts):
        raise Refused(
            f"{quoted(text)} is not module:Class",
            "for the class Bench in bench.py, write `worker: bench:Bench`",
        )
    return text


def path_in_trial(text: str) -> str:
    if text.startswith(("/", "~/")) or ".." in text.split("/"):
        raise Refused(
            f"{quoted(text)} leads outside the trial's folder",
            "have the trial write into its working folder, and give a relative path without `..`",
        )
    return posixpath.normpath(text)
