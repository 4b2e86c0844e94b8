"""Lists of CPUs, as the kernel and users write them."""

import re
from collections.abc import Iterable

_HIGHEST_CPU = 8191


def parse_cpus(text: str) -> frozenset[int]:
    """Read a list in the kernel's form, such as `0-3,8`."""
    cpus: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _HIGHEST_CPU:
            raise ValueError(
                f"{text!r} is not a list of CPUs; give numbers up to {_HIGHEST_CPU} "
                "and rising ranges, such as 0-3,8"
            )
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(cpus)


def format_cpus(cpus: Iterable[int]) -> str:
    ranges: list[list[int]] = []
    for cpu in sorted(cpus):
        if ranges and ranges[-1][1] == cpu - 1:
            ranges[-1][1] = cpu
        else:
            ranges.append([cpu, cpu])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in ranges)
