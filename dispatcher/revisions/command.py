"""Calls git. It never asks for a password, and a token reaches it only as a variable."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from dispatcher.config.repository import is_path, location_of
from dispatcher.errors import UsageError

_TIMEOUT_S = 3600
_LINE_CHARS = 200
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})", re.ASCII)
# A git hook that starts us has set these for its own repository.
_OF_A_HOOK = re.compile("GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|.*OBJECT_DIR.*|QUARANTINE_PATH)")
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LFS_SKIP_SMUDGE": "1",
}
_SETTINGS = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("core.logAllRefUpdates", "false"),
    ("gc.autoDetach", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    ("protocol.version", "2"),  # which lets a commit be fetched by its id
)
_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$LOGIN_USER" "$LOGIN_PASSWORD"; }; f"""


class GitError(UsageError):
    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"repository: {problem}\n  -> {remedy}")
        self.problem = problem


@dataclass(frozen=True)
class Git:
    """Git in one folder."""

    folder: Path
    environment: Mapping[str, str]
    address: str  # of the repository, for errors

    def __call__(self, *arguments: str, stdin: str = "", stdout: IO[bytes] | None = None) -> str:
        try:
            # Without a terminal, ssh cannot ask for anything either.
            process = subprocess.Popen(
                ["git", "-C", str(self.folder), *arguments],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except FileNotFoundError:
            remedy = "install it, for example with `sudo apt-get install git`"
            raise GitError("git is not on PATH", remedy) from None
        with process:
            try:
                output, complaint = process.communicate(os.fsencode(stdin), _TIMEOUT_S)
            except subprocess.TimeoutExpired:
                raise self._failure(f"git {arguments[0]} took over an hour") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise self._failure(complaint.decode(errors="replace"))
        return os.fsdecode(output or b"")

    def ask(self, *arguments: str) -> str:
        """For a question that git answers with a failure where there is nothing to tell."""
        with contextlib.suppress(GitError):
            return self(*arguments).removesuffix("\n")
        return ""

    def records(self, command: str, *arguments: str) -> list[str]:
        return self(command, "-z", *arguments).split("\0")[:-1]

    def path(self, name: str) -> Path:
        """Of a file in the `.git` folder, wherever that is."""
        return self.folder / self("rev-parse", "--git-path", name).removesuffix("\n")

    def at(self, folder: Path) -> "Git":
        """Git in another repository."""
        kept = {key: each for key, each in self.environment.items() if key != "GIT_WORK_TREE"}
        return replace(self, folder=folder, environment=kept)

    def with_variables(self, **variables: str) -> "Git":
        return replace(self, environment={**self.environment, **variables})

    def with_settings(self, settings: Mapping[str, str]) -> "Git":
        """As variables, since a URL among them may hold a password."""
        count = int(self.environment["GIT_CONFIG_COUNT"])
        return self.with_variables(**_as_variables(settings.items(), count))

    def _failure(self, complaint: str) -> GitError:
        login = self.environment.get("LOGIN_PASSWORD") or self.environment.get("LOGIN_USER")
        lines = (complaint.replace(login, "***") if login else complaint).strip().splitlines()
        said = "".join(f"\n  | {printable(line)}" for line in lines[:6] if line.strip())
        remedy = (
            "check the path" if is_path(self.address) else "check the URL and your access to it"
        )
        if self.address.startswith("http"):
            remedy += "; a token goes in `secrets`, and into the URL as https://user:$NAME@host/..."
        return GitError(f"cannot read {self.address}{said}", remedy)


def environment_for(
    repository: str, given: Mapping[str, str], with_helpers: bool
) -> dict[str, str]:
    environment = {name: value for name, value in given.items() if not _OF_A_HOOK.fullmatch(name)}
    settings, location = list(_SETTINGS), location_of(repository)
    if not with_helpers:
        settings.append(("credential.helper", ""))
    if location.login:
        # Git would hand a whole URL to its transport as an argument, where anyone can read it.
        user, _, password = location.login.partition(":")
        environment["LOGIN_USER"] = _expanded(user, given)
        environment["LOGIN_PASSWORD"] = _expanded(password, given)
        key = f"credential.{location.site}"
        if password or "$" in user:
            # The empty value drops the user's own helpers, which would store the token.
            settings += [(f"{key}.helper", ""), (f"{key}.helper", _HELPER)]
        else:
            settings += [(f"{key}.username", unquote(user)), (f"{key}.helper", _HELPER)]
    return (
        environment | _VARIABLES | _as_variables(settings, int(given.get("GIT_CONFIG_COUNT") or 0))
    )


def _as_variables(settings: Iterable[tuple[str, str]], count: int) -> dict[str, str]:
    variables: dict[str, str] = {}
    for key, value in settings:
        variables |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    return variables | {"GIT_CONFIG_COUNT": str(count)}


def _expanded(text: str, environment: Mapping[str, str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if not (value := environment.get(name := found[1] or found[2], "").strip()):
            raise GitError(f"${name} is not set", "export it, and try again")
        return value

    return _VARIABLE.sub(value_of, unquote(text))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:_LINE_CHARS]).strip()
