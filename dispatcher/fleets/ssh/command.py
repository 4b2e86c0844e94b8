"""Starts the user's own `ssh`, which brings their keys, jump hosts and shared connections."""

import math
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from typing import IO

from dispatcher.config import Host
from dispatcher.errors import DispatcherError
from dispatcher.fleets.bundle.delivery import remote_command
from measurer.shared.user_locale import users_environment

FAILED = 255  # the exit status of ssh itself
_ALIVE_S = 15
# ssh keeps the first value of an option, so these outrank `ssh_options`.
_NEEDED = ("BatchMode=yes", "RequestTTY=no", "RemoteCommand=none")


def require_ssh() -> None:
    if not shutil.which("ssh"):
        raise DispatcherError(
            "`hosts` needs ssh, which is not on PATH\n"
            "  -> install it, for example with `sudo apt-get install openssh-client`"
        )


def start_ssh(
    host: Host,
    options: Sequence[str],
    stderr: IO[bytes] | int,
    *,
    silence_s: float = 60.0,
) -> "subprocess.Popen[bytes]":
    """It runs `remote_command`, in a session of its own, and gives up after `silence_s`."""
    defaults = (
        "ControlMaster=no",  # it uses a master that exists, and leaves none behind
        "ConnectTimeout=20",
        f"ServerAliveInterval={_ALIVE_S}",
        f"ServerAliveCountMax={math.ceil(silence_s / _ALIVE_S)}",
    )
    command = ["ssh", *_as_options(_NEEDED), *options, *_as_options(defaults)]
    return subprocess.Popen(
        [*command, "--", host.host, remote_command(host.python or "python3")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        # The ssh of a jump host does not inherit BatchMode. It gets no terminal and no dialog.
        env=users_environment() | {"SSH_ASKPASS_REQUIRE": "never"},
        start_new_session=True,
    )


def _as_options(settings: Iterable[str]) -> list[str]:
    return [f"-o{setting}" for setting in settings]
