"""The small programs that a boot configuration may call."""

import re
from collections.abc import Callable

from gcp.emulator.guest.disk import Disk
from gcp.emulator.guest.hardware import BootError, Invocation
from gcp.emulator.guest.options import split_options

Program = Callable[[list[str], Invocation], int]


def small_programs(disk: Disk) -> dict[str, Program]:
    def mkdir(arguments: list[str], _: Invocation) -> int:
        options, paths = split_options("mkdir", arguments, switches="-p", valued="-m|--mode")
        for path in paths:
            disk.locate_writable(path).mkdir(parents="-p" in options, exist_ok="-p" in options)
        return 0

    def change_access(arguments: list[str], _: Invocation) -> int:
        # The VM's users do not exist on the host, so only the paths are checked.
        for path in split_options("chown or chmod", arguments, switches="-R")[1][1:]:
            disk.locate_writable(path).stat()
        return 0

    return {
        "chmod": change_access,
        "chown": change_access,
        "echo": _echo,
        "false": lambda *_: 1,
        "iptables": _iptables,
        "mkdir": mkdir,
        "sleep": _sleep,
        "true": lambda *_: 0,
    }


def _echo(arguments: list[str], invocation: Invocation) -> int:
    invocation.write(" ".join(arguments))
    return 0


def _iptables(arguments: list[str], invocation: Invocation) -> int:
    invocation.write(f"emulator: not enforced: iptables {' '.join(arguments)}")
    return 0


def _sleep(arguments: list[str], invocation: Invocation) -> int:
    if len(arguments) != 1 or not re.fullmatch(r"\d{1,9}(\.\d+)?", arguments[0]):
        raise BootError("sleep takes a number of seconds")
    return 143 if invocation.terminated.wait(float(arguments[0])) else 0
