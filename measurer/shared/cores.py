"""Which physical cores a machine has, and which of them a trial gets."""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from measurer.shared.cpu_lists import format_cpus, parse_cpus

_SYSTEM_CPUS = Path("/sys/devices/system/cpu")
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


class Core(msgspec.Struct, frozen=True, order=True):
    """One physical core. A trial runs on `cpu`, and the core's other threads stay idle."""

    package: int
    id: int  # its lowest thread, allowed or not, so that every process names it alike
    cpu: int


def allowed_cpus() -> frozenset[int] | None:
    """The CPUs that this process may use, or None where the system has no affinity."""
    try:
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, cpus)  # some sandboxes answer the question and refuse the change
    except (AttributeError, OSError):
        return None
    return frozenset(cpus)


def read_cores(cpus: frozenset[int] | None, system: Path = _SYSTEM_CPUS) -> tuple[Core, ...]:
    """The physical cores that hold any of `cpus` (None: all). An unknown CPU is its own core."""
    cores: dict[int, Core] = {}
    for cpu in sorted(range(os.cpu_count() or 1) if cpus is None else cpus):
        topology = system / f"cpu{cpu}" / "topology"
        try:
            package = int((topology / "physical_package_id").read_text())
            lowest = min(parse_cpus((topology / "thread_siblings_list").read_text()))
        except (OSError, ValueError):
            package, lowest = 0, cpu
        cores.setdefault(lowest, Core(package, lowest, cpu))
    return tuple(sorted(cores.values()))


def usable_cores(cpus: frozenset[int] | None) -> tuple[Core, ...]:
    """Return no more cores than a CPU quota keeps running, or trials would be throttled."""
    cores = read_cores(cpus)
    quota = _cpu_quota()
    return cores if quota >= len(cores) else choose_cores(cores, max(int(quota), 1)) or cores


def _cpu_quota() -> float:
    """Return the lowest quota, in CPUs, of this process's cgroup and those above it."""
    quota, groups = math.inf, ""
    with contextlib.suppress(OSError):
        groups = _OWN_CGROUPS.read_text(errors="surrogateescape")
    for controllers, path in re.findall(r"^\d+:([^:]*):/(.*)", groups, re.MULTILINE):
        if not controllers:
            top, files = _CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            top, files = _CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own group at the top, and nothing under its path.
        for group in (Path(path), *Path(path).parents):
            with contextlib.suppress(OSError, ValueError):  # no quota is `max`, or else -1
                text = " ".join((top / group / name).read_text() for name in files)
                allowed, period = map(int, text.split())
                quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota


def count_slots(cpus: frozenset[int] | None, cores_per_trial: int) -> int:
    """How many trials fit on these CPUs of this machine at once."""
    allowed = allowed_cpus()
    if cpus is not None and allowed is not None and not cpus <= allowed:
        raise ValueError(
            f"CPU {format_cpus(cpus - allowed)} is not available here; "
            f"choose among {format_cpus(allowed)}"
        )
    return slots_on(usable_cores(allowed if cpus is None else cpus), cores_per_trial)


def slots_on(cores: Sequence[Core], cores_per_trial: int) -> int:
    if len(cores) < cores_per_trial:
        raise ValueError(
            f"each trial needs {cores_per_trial} physical cores, and the CPUs in use have "
            f"{len(cores)}; set runner_num_cpu_cores to at most {len(cores)}, or allow more CPUs"
            + (" in the CPU quota" if _cpu_quota() < cores_per_trial else "")
        )
    return len(cores) // cores_per_trial


def choose_cores(free: Iterable[Core], count: int) -> tuple[Core, ...] | None:
    """Pick `count` cores from as few packages as possible, or None if too few are free."""
    packages: dict[int, list[Core]] = {}
    for core in sorted(free):
        packages.setdefault(core.package, []).append(core)
    if fitting := [cores for cores in packages.values() if len(cores) >= count]:
        # The tightest fit leaves whole packages for the trials that follow.
        return tuple(min(fitting, key=len)[:count])
    spread = [core for cores in sorted(packages.values(), key=len, reverse=True) for core in cores]
    return tuple(spread[:count]) if len(spread) >= count else None
