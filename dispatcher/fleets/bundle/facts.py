"""What a host says about itself, and which wheels its Python can load."""

import msgspec
from packaging import tags

from dispatcher.errors import DispatcherError

# The names that these versions of manylinux had before PEP 600.
_OLD_NAMES = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}


class HostUnfit(DispatcherError):
    """The worker cannot run on this host until something is changed. The message says what."""


class Platform(msgspec.Struct, frozen=True):
    """All that decides which files the worker needs."""

    version: tuple[int, int, int]  # of Python
    abi: str
    architecture: str
    glibc: tuple[int, int] | None  # None means musl

    def __str__(self) -> str:
        libc = "glibc {}.{}".format(*self.glibc) if self.glibc else "musl"
        return f"Python {self.python_version} on {self.architecture} with {libc}"

    @property
    def python_version(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def wheel_platforms(self) -> list[str]:
        if self.glibc is None:
            names = ["musllinux_1_2", "musllinux_1_1"]
        else:
            minors = range(self.glibc[1], 4, -1)
            names = [f"manylinux_2_{minor}" for minor in minors]
            names += [_OLD_NAMES[minor] for minor in minors if minor in _OLD_NAMES]
        return [f"{name}_{self.architecture}" for name in names]

    def wheel_tags(self, *more_platforms: str) -> frozenset[tags.Tag]:
        version, platforms = self.version[:2], [*self.wheel_platforms, *more_platforms]
        compiled = tags.cpython_tags(version, [self.abi], platforms)
        return frozenset([*compiled, *tags.compatible_tags(version, platforms=platforms)])


class HostFacts(msgspec.Struct, frozen=True):
    python: str
    platform: Platform
    cores: dict[int, str]  # a name for the physical core of each CPU that the user may run on
    load: float
    has_valgrind: bool
    unusable_folders: tuple[str, ...]  # of those that the worker writes to
