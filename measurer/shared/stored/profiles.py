"""What `dispatcher explain` asks of a trial, and the profile that the trial stores."""

from msgspec import Struct

PROFILERS = ("perf", "py-spy", "callgrind")
PROFILE_FILE = "profile.json"  # in the attempt's folder

Stack = tuple[str, ...]  # of functions, from the outermost


class Profiling(Struct, frozen=True, kw_only=True):
    # By the digest of each cell: how long a run took or, in a suite, one iteration.
    typical_s: dict[str, float]
    benchmark: str | None = None


class Profile(Struct, frozen=True, kw_only=True):
    """Of one run of the command or, in a suite, of one iteration of the benchmark."""

    profiler: str  # one of `PROFILERS`, or "command"
    stacks: list[tuple[Stack, float]]

    @property
    def is_in_seconds(self) -> bool:
        """The others count instructions, or whatever the user's command does."""
        return self.profiler in ("perf", "py-spy")
