"""Which functions changed, from pairs of profiles."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from dispatcher.analysis.profiles.subjects import Subject, Timing
from dispatcher.statistics.sign_flips import intervals
from measurer.shared.stored.profiles import Profile, Stack

# A count of instructions shows any difference, even that a path got longer. So a change counts only
# from this share of the whole time, or from this share of the whole change if that is less.
_LEAST_OF_TIME, _LEAST_OF_CHANGE = 0.005, 0.1
_MOST_FUNCTIONS = 1000
_ENOUGH_EXPLAINED = 0.8
_CLEARLY_MORE = 1.2  # the whole change has an error too
_SOUGHT_OF_TIME = 0.05  # the change to look for, if the run has shown none

_Key = TypeVar("_Key")


class Pair(NamedTuple):
    baseline: Profile
    variant: Profile


class Function(Struct, frozen=True, kw_only=True):
    name: str
    baseline_s: float  # its own time, without that of the functions that it calls
    change_s: float
    change_ci: tuple[float, float]
    verdict: Literal["slower", "faster", "unclear"]


class Explanation(Struct, frozen=True, kw_only=True):
    subject: Subject
    profiler: str
    pairs: int
    has_layouts: bool
    functions: Sequence[Function]  # the largest change first
    measured_change_s: float | None  # by the run's own trials
    waited_share: float  # of the run's times, which `measured_change_s` leaves out
    profiled_change_s: float
    profiled_s: float  # of the baseline
    left_out_s: float  # the most time that a function has which is not in `functions`
    # The mean time of each stack.
    baseline_stacks: Mapping[Stack, float]
    variant_stacks: Mapping[Stack, float]

    @property
    def named(self) -> list[Function]:
        return [each for each in self.functions if each.verdict != "unclear"]

    @property
    def whole_change_s(self) -> float:
        """The run's figure comes first, since it includes what no profiler sees, such as waits."""
        return self.measured_change_s or self.profiled_change_s

    @property
    def explained_share(self) -> float:
        named_s, whole_s = sum(each.change_s for each in self.named), self.whole_change_s
        return min(1.0, max(0.0, named_s / whole_s)) if whole_s else 0.0

    @property
    def exceeds_the_whole(self) -> bool:
        """Even the near ends of the named functions' intervals add up to clearly more."""
        sign = 1 if self.whole_change_s > 0 else -1
        least_s = sum(min(sign * end for end in each.change_ci) for each in self.named)
        return least_s > _CLEARLY_MORE * abs(self.whole_change_s)

    @property
    def may_run_for_a_fixed_time(self) -> bool:
        """The command's own figure changed, but what some functions gained, the others lost."""
        moved_s = sum(abs(each.change_s) for each in self.named)
        is_own_figure = self.subject.differs and not self.subject.is_whole
        return is_own_figure and abs(self.profiled_change_s) < moved_s / 4

    @property
    def unclear_reach_s(self) -> float:
        """No function that is not named has changed by more than this."""
        unclear = (each for each in self.functions if each.verdict == "unclear")
        return max([self.left_out_s, *(abs(end) for each in unclear for end in each.change_ci)])

    @property
    def is_settled(self) -> bool:
        """The named functions explain most of the change, or no other could explain half of it."""
        if self.measured_change_s and self.explained_share >= _ENOUGH_EXPLAINED:
            return True
        sought_s = self.measured_change_s or max(
            _SOUGHT_OF_TIME * self.profiled_s, sum(abs(each.change_s) for each in self.named)
        )
        return self.unclear_reach_s <= abs(sought_s) / 2


def explanation_of(subject: Subject, timing: Timing, pairs: Sequence[Pair]) -> Explanation:
    """The number of pairs must be one of `LOOKS`."""
    first, count = pairs[0].baseline, len(pairs)
    if first.profiler == "py-spy":
        pairs = _without_needless_files(pairs)
    old, new = ([_own_times(each) for each in side] for side in zip(*pairs, strict=True))
    before, after = (_summed((t for own in s for t in own.items()), 1 / count) for s in (old, new))
    old_total, new_total = sum(before.values()), sum(after.values())
    unit_s = _unit_s(first, timing, old_total) if old_total else 1.0
    least = _LEAST_OF_TIME * (old_total + new_total) / 2
    if timing.change_s:
        least = min(least, _LEAST_OF_CHANGE * abs(timing.change_s) / unit_s)
    # They are chosen by both sides together, which says nothing of the sign of a difference.
    both = _summed([*before.items(), *after.items()], 1)
    names = sorted((n for n in both if both[n] >= least), key=lambda n: (-both[n], n))
    del names[_MOST_FUNCTIONS:]
    table = [[b.get(n, 0) - a.get(n, 0) for n in names] for a, b in zip(old, new, strict=True)]
    functions = []
    for name, (mean, low, high) in zip(names, intervals(table), strict=True):
        is_clear = (low > 0 or high < 0) and abs(mean) >= least
        function = Function(
            name=name,
            baseline_s=before.get(name, 0) * unit_s,
            change_s=mean * unit_s,
            change_ci=(low * unit_s, high * unit_s),
            verdict="unclear" if not is_clear else "slower" if mean > 0 else "faster",
        )
        functions.append(function)
    return Explanation(
        subject=subject,
        profiler=first.profiler,
        pairs=count,
        has_layouts=timing.has_layouts,
        functions=sorted(functions, key=lambda each: -abs(each.change_s)),
        measured_change_s=timing.change_s,
        waited_share=timing.waited_share,
        profiled_change_s=(new_total - old_total) * unit_s,
        profiled_s=old_total * unit_s,
        left_out_s=max((both[name] for name in both.keys() - names), default=0.0) * unit_s,
        baseline_stacks=_summed((s for p in pairs for s in p.baseline.stacks), unit_s / count),
        variant_stacks=_summed((s for p in pairs for s in p.variant.stacks), unit_s / count),
    )


def _unit_s(profile: Profile, timing: Timing, baseline_total: float) -> float:
    if profile.profiler == "py-spy" and timing.baseline_cpu_s:
        # It takes turns with the program on one core, and counts its own turns too.
        return min(1.0, timing.baseline_cpu_s / baseline_total)
    return 1.0 if profile.is_in_seconds else timing.baseline_s / baseline_total


def _without_needless_files(pairs: Sequence[Pair]) -> list[Pair]:
    """`parse (a.py)` becomes `parse` unless there are two. So a function may change its file."""
    shared: set[str] = set()
    for profile in chain(*pairs):
        names = {name for stack, _ in profile.stacks for name in stack}
        shared.update(own for own, n in Counter(map(_function_in, names)).items() if n > 1)

    @cache
    def short(name: str) -> str:
        return name if _function_in(name) in shared else _function_in(name)

    def renamed(profile: Profile) -> Profile:
        return replace(profile, stacks=[(tuple(map(short, s)), t) for s, t in profile.stacks])

    return [Pair(*map(renamed, pair)) for pair in pairs]


def _function_in(name: str) -> str:
    return name.partition(" (")[0]


def _own_times(profile: Profile) -> dict[str, float]:
    return _summed(((stack[-1], amount) for stack, amount in profile.stacks), 1)


def _summed(amounts: Iterable[tuple[_Key, float]], factor: float) -> dict[_Key, float]:
    totals: dict[_Key, float] = defaultdict(float)
    for key, amount in amounts:
        totals[key] += amount * factor
    return dict(totals)
