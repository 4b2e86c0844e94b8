"""The errors that a user can act on. The command line maps each to its exit status."""

from collections.abc import Sequence
from typing import NamedTuple


class DispatcherError(Exception):
    """The work could not be done. The message gives the cause and, where one exists, a remedy."""

    exit_status = 3


class Stopped(DispatcherError):
    """`stop` has overtaken a launch that was starting."""


class UsageError(DispatcherError):
    """The request was wrong, and nothing was changed."""

    exit_status = 2


class Problem(NamedTuple):
    """One thing that is wrong with an experiment file."""

    where: str
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}\n  -> {self.remedy}"


class ConfigError(UsageError):
    """Everything that is wrong with an experiment file."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = tuple(problems)


class NewerFormat(UsageError):
    def __init__(self, where: str, found: int, known: int) -> None:
        super().__init__(
            f"{where}: this is format version {found}, and this release reads up to {known}\n"
            "  -> upgrade measure-dispatcher"
        )
