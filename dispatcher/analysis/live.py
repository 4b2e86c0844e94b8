"""The comparisons that a status lists while a run with `trials: auto` goes on.

The loop shares its cores with the trials, so each listing does only a bounded amount of work.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import nlargest
from math import exp, inf, log

from msgspec.structs import replace

from dispatcher.analysis.cells import Where
from dispatcher.analysis.comparisons import UNBOUNDED, Comparison
from dispatcher.analysis.sequential import CheckedCandidate
from dispatcher.names import readable
from dispatcher.statistics.ratios import LARGEST_LOG
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.evidence import evidence_needed
from dispatcher.statistics.sequential.intervals import interval
from dispatcher.statistics.sequential.paired import PairedTest
from dispatcher.store.status import LiveComparison, LiveState

MOST_LISTED = 20  # of each state

# An interval holds at every moment and only narrows, so an older one is still right. One is worked
# out again once its pairs have grown by this factor, and a listing reads about so many pairs.
_GROWTH = 1.05
_PAIRS_PER_LISTING = 500
_TOLERANCE = 1e-4

_Place = tuple[Where, str]  # a combination and a variant


@dataclass(slots=True)
class _Open:
    place: _Place
    test: PairedTest
    typical: float | None = None  # the median difference, above 0 where the variant is worse
    ends: tuple[float, float] = (-inf, inf)
    ends_at: int = 0  # so many pairs

    def harm(self) -> tuple[bool, float]:
        """One that ties in every pair, such as a count of allocations, is in no doubt."""
        counts = self.test.counts
        is_tied = not self.typical and not any(self.test.differences.finite)
        return counts.failed_a > counts.failed_b, -inf if is_tied else self.typical or 0.0

    def growth(self) -> float:
        return len(self.test.differences.values) / max(1, self.ends_at)


class LiveList:
    def __init__(self) -> None:
        self.failed = 0
        self._changed: dict[CheckedCandidate, None] = {}
        self._open: dict[CheckedCandidate, dict[str, _Open]] = {}
        self._seen: dict[CheckedCandidate, dict[str, Comparison]] = {}  # closed, of open ones
        self._closed: dict[LiveState, list[LiveComparison]] = {
            state: [] for state in ("failed", "worse", "withheld", "undecided")
        }
        self._titles = _Titles()
        self._listed: tuple[LiveComparison, ...] = ()
        self._is_stale = False

    def note(self, candidate: CheckedCandidate, *, is_open: bool) -> None:
        """Call this after the candidate has read pairs, for the last time when it closes."""
        closed, self._is_stale = candidate.closed, True
        self._titles.add_place(candidate.place)
        seen = self._seen.pop(candidate, {})
        for name, test in closed.items():
            if test is not seen.get(name):
                self._close(test, seen.get(name))
        if is_open:
            self._changed[candidate], self._seen[candidate] = None, dict(closed)
            return
        self._titles.metrics.update(test.metric.name for test in candidate.unclosed)
        self._changed.pop(candidate, None)
        self._open.pop(candidate, None)

    def listed(self) -> tuple[LiveComparison, ...]:
        """What went wrong comes first, and within each state the largest change."""
        if self._is_stale:
            self._take_changes()
            everything = (each for own in self._open.values() for each in own.values())
            worst = nlargest(MOST_LISTED, everything, key=_Open.harm)
            self._is_stale = not _narrow(worst)
            found = [*self._worst_closed(), *map(_of_open, worst)]
            self._listed = tuple(replace(each, title=self._titles.of(each)) for each in found)
        return self._listed

    def _close(self, test: Comparison, before: Comparison | None) -> None:
        """A wrong answer withholds what was decided `before` it."""
        self._titles.metrics.add(test.metric)
        if before and (state := _state_of(before)):
            self.failed -= state in ("failed", "worse")
            old = _of_closed(before, state)
            self._closed[state] = [each for each in self._closed[state] if each != old]
        if state := _state_of(test):
            self.failed += state in ("failed", "worse")
            self._closed[state].append(_of_closed(test, state))

    def _worst_closed(self) -> Iterator[LiveComparison]:
        for own in self._closed.values():
            own[:] = nlargest(MOST_LISTED, own, lambda e: abs(log(e.ratio)) if e.ratio else inf)
            yield from own

    def _take_changes(self) -> None:
        for candidate in self._changed:
            before, now = self._open.get(candidate, {}), {}
            for test in candidate.unclosed:
                name = test.metric.name
                if test.counts.pairs:
                    self._titles.metrics.add(name)
                    now[name] = each = before.get(name) or _Open(candidate.place, test)
                    if finite := test.differences.finite:
                        each.typical = median(sorted(finite))
            self._open[candidate] = now
        self._changed.clear()


def _narrow(listed: list[_Open]) -> bool:
    """Work out the most outdated intervals again, and return whether none is left."""
    pairs = 0
    for each in sorted(listed, key=_Open.growth, reverse=True):
        if each.growth() < _GROWTH:
            break
        if pairs >= _PAIRS_PER_LISTING:
            return False
        test = each.test
        each.ends = interval(test.differences, evidence_needed(test.comparisons), _TOLERANCE)
        each.ends_at = len(test.differences.values)
        pairs += each.ends_at
    return True


def _state_of(test: Comparison) -> LiveState | None:
    if test.gate == "fail":
        return "failed"
    if test.why_withheld:
        return "withheld"
    if (test.gate or test.verdict) == "undecided":
        return "undecided"
    return "worse" if test.gate is None and test.verdict == "worse" else None


def _of_closed(test: Comparison, state: LiveState) -> LiveComparison:
    found = LiveComparison(
        title="",
        metric=test.metric,
        variant=test.a,
        where=dict(test.where),
        state=state,
        pairs=test.pairs or 0,
        failures=test.failed_a,
    )
    if test.why_withheld:  # its numbers cannot be trusted
        return replace(found, why_withheld=test.why_withheld.value)
    return replace(found, ratio=test.ratio, ratio_ci=test.ratio_ci, difference=test.difference)


def _of_open(each: _Open) -> LiveComparison:
    test, (where, variant), (low, high) = each.test, each.place, each.ends
    found = LiveComparison(
        title="",
        metric=test.metric.name,
        variant=variant,
        where=dict(where),
        state="open",
        pairs=test.counts.pairs,
        failures=test.counts.failed_a,
    )
    if each.typical is None:
        return found
    if min(map(min, test.measured)) <= 0:
        return replace(found, difference=median(sorted(a - b for a, b in test.measured)))

    def ratio(difference: float) -> float:
        value = difference if test.metric.better == "lower" else -difference
        return UNBOUNDED if value > LARGEST_LOG else float(f"{exp(value):.6g}")

    if low > high or low == inf or high == -inf or (low, high) == (-inf, inf):
        return replace(found, ratio=ratio(each.typical))
    least, most = sorted(map(ratio, each.ends))
    return replace(found, ratio=ratio(max(low, min(high, each.typical))), ratio_ci=(least, most))


class _Names(set[str]):
    _short: Mapping[str, str] = {}

    def short(self, name: str) -> str:
        if len(self._short) != len(self):
            self._short = readable(self)
        return self._short[name]


class _Titles:
    """Names a comparison by what varies in the run, whether or not the others are listed."""

    def __init__(self) -> None:
        self.metrics, self._variants = _Names(), _Names()
        self._axes: dict[str, _Names] = defaultdict(_Names)

    def add_place(self, place: _Place) -> None:
        self._variants.add(place[1])
        for axis, value in place[0]:
            self._axes[axis].add(value)

    def of(self, found: LiveComparison) -> str:
        named = [
            (self._variants, found.variant),
            *((self._axes[axis], value) for axis, value in found.where.items()),
            (self.metrics, found.metric),
        ]
        varying = [(names, name) for names, name in named if len(names) > 1] or named[-1:]
        return ", ".join(names.short(name) for names, name in varying)
