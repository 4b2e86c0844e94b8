"""Reads the options at the front of a command line."""

from collections import defaultdict
from collections.abc import Sequence

from gcp.emulator.guest.hardware import BootError


def split_options(
    command: str, arguments: Sequence[str], *, switches: str = "", valued: str = ""
) -> tuple[dict[str, list[str]], list[str]]:
    """The values of each option, and the other arguments.

    `switches` and `valued` list the options, with `|` between the spellings of one. The first
    spelling is the key in the result.
    """
    keys = {
        spelling: option.split("|")[0]
        for option in f"{switches} {valued}".split()
        for spelling in option.split("|")
    }
    takes_value = valued.replace("|", " ").split()
    options = defaultdict(list)
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        name, joined, value = rest.pop(0).partition("=")
        if name == "--":
            break
        if name not in keys:
            raise BootError(f"{command}: the emulator does not know the option {name}")
        if name in takes_value and not joined:
            if not rest:
                raise BootError(f"{command}: {name} needs a value")
            value = rest.pop(0)
        options[keys[name]].append(value)
    return dict(options), rest
