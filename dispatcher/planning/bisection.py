"""The search for the commit behind a regression: which step comes next, and what is known."""

from collections.abc import Callable, Sequence
from math import log1p
from typing import Literal, NamedTuple

from msgspec.structs import replace

from dispatcher.config.model import BisectStep
from dispatcher.statistics.failures import build_failed, variant_failed
from dispatcher.statistics.sequential.bisect_steps import (
    BisectTest,
    Confirming,
    Halving,
    Sizing,
    add_pair,
    typical,
)
from dispatcher.statistics.sequential.evidence import evidence_needed
from dispatcher.statistics.sequential.intervals import centre, interval
from dispatcher.statistics.sequential.paired import PairedTest

# If the bad commit fails in this share of the blocks more than the good one, failures count.
_FAILING = 0.25
# Of the later commits that may have undone a change, this many are measured. Each takes a build.
_MOST_CHECKED = 8

Ending = Literal[
    "found",
    "an end does not build",
    "no values",
    "not worse",
    "not shown to be worse",
    "nothing between is usable",
    "undecided",
    "not borne out",
    "gradual",
    "undone",
    "withheld",
]


class Question(NamedTuple):
    plan: BisectStep
    commits: tuple[int, ...]
    combinations: Sequence[int]


class _Halved(NamedTuple):
    range: tuple[int, int]  # before it
    change_above: float  # in the upper half, if that was dropped


class Bisection:
    """Commits are known by their places: the good one is 0, and the bad one the last."""

    def __init__(
        self,
        commits: int,
        combinations: int,
        metric: str | None,
        threshold: float,
        max_blocks: int,
        may_undo: Callable[[int], Sequence[int]],
        why_unfair: Callable[[Sizing], str] = lambda _: "",
    ) -> None:
        """`may_undo` gives the later commits that may have undone one, the likeliest first.

        `why_unfair` says what could reverse the verdict on a commit against its parent.
        """
        self.range = self._all = (0, commits - 1)
        self.ending: Ending | None = None
        self.combination = 0
        self.skipped: list[int] = []
        self.whole: PairedTest | None = None  # the bad commit against the good one
        self.last_left: int | None = None  # once it is shown to be worse than its parent
        self.size: PairedTest | None = None  # that commit against its parent
        # A failed gate has shown a change of only half the threshold for certain.
        self._margin = log1p(threshold / 2)
        self._plan = BisectStep(
            kind="confirm",
            metric=metric,
            comparisons=combinations,
            threshold=threshold / 2,
            max_blocks=max_blocks,
        )
        self._combinations = range(combinations)
        self._halvings: list[_Halved] = []
        self._has_gone_back = False
        self._may_undo, self._why_unfair = may_undo, why_unfair
        self.why_withheld = ""
        self._to_check: list[int] = []  # whether they still have the change of `last_left`

    @property
    def question(self) -> Question | None:
        """None once it has ended."""
        low, high = self.range
        if self.ending:
            return None
        if self.whole is None:
            return Question(self._plan, self.range, self._combinations)
        if self._to_check:
            commits = (low, self._to_check[0], self._all[1])
            return Question(self._plan, commits, [self.combination])
        if (middle := self._middle()) is None:
            return Question(replace(self._plan, kind="size"), self.range, [self.combination])
        return Question(self._plan, (low, middle, high), [self.combination])

    def take(self, steps: Sequence[BisectTest]) -> None:
        """The answer to `question`: a closed step for each of its combinations."""
        match steps[0]:
            case Halving() as step if self._to_check:
                self._take_check(step)
            case Halving() as step:
                self._take_half(step)
            case Sizing() as step if step.test.verdict == "worse":
                self._take_size(step)
            case Sizing():
                self._go_back("not borne out")
            case _:
                self._take_confirmation([each for each in steps if isinstance(each, Confirming)])

    def explains(self) -> Literal["all", "perhaps a part", "a part"]:
        """How much of the whole change is the culprit's. `all` is as far as can be told."""
        assert self.size and self.whole
        size, whole = self.size.differences, self.whole.differences
        if not (size.finite and whole.finite):
            return "all"
        most = interval(size, evidence_needed(1))[1] + self._margin
        least = interval(whole, evidence_needed(self.whole.comparisons))[0]
        if most < least:
            return "a part"
        is_smaller = most < centre(whole) or centre(size) + self._margin < least
        return "perhaps a part" if is_smaller else "all"

    def skip(self) -> None:
        """Step past the middle commit of `question`."""
        if self._to_check:
            self.skipped.append(self._to_check.pop(0))
            self._conclude()
            return
        middle = self._middle()
        assert middle is not None
        self.skipped.append(middle)
        if self._middle() is None:
            self.ending = "nothing between is usable"

    def _middle(self) -> int | None:
        low, high = self.range
        usable = set(range(low + 1, high)).difference(self.skipped)
        return min(usable, key=lambda place: (abs(2 * place - low - high), place), default=None)

    def _take_confirmation(self, steps: Sequence[Confirming]) -> None:
        worse = [(test, index) for index, step in enumerate(steps) for test in step.worse]
        worse = worse or [
            (t, i) for i, step in enumerate(steps) for t in step.worse_the_other_way()
        ]
        if not worse:
            if any(build_failed(row) for step in steps for row in step.blocks[-1]):
                self.ending = "an end does not build"
            elif any(step.undecided for step in steps):
                self.ending = "not shown to be worse"
            else:
                self.ending = "not worse" if any(step.has_data for step in steps) else "no values"
            return
        self.whole, self.combination = max(worse, key=lambda each: typical(each[0]))
        blocks = steps[self.combination].blocks
        failures = sum(variant_failed(bad) - variant_failed(good) for good, bad in blocks)
        self._plan = replace(
            self._plan,
            kind="halve",
            metric=self.whole.metric.name,
            better=self.whole.metric.better if self.whole.metric.assumed else None,
            # Otherwise a commit that crashes for a reason of its own would get the blame.
            counts_failures=failures >= _FAILING * len(blocks),
            # The steps need not share one error rate: each is checked by the one after it.
            comparisons=1,
            threshold=0.0,
        )

    def _take_half(self, step: Halving) -> None:
        (low, high), middle = self.range, self._middle()
        assert middle is not None and self.whole
        for rows in step.blocks if self.range == self._all else ():
            add_pair([self.whole], rows[0], rows[2], counts_failures=self._plan.counts_failures)
        if step.is_middle_unusable:
            self.skip()
        elif step.half:
            above = step.upper_change if step.half == "lower" else 0.0
            self._halvings.append(_Halved(self.range, above))
            self.range = (low, middle) if step.half == "lower" else (middle, high)
        elif step.ends_differ:
            self.ending = "undecided"
        else:
            self._go_back("undecided")
        if not self.ending and self._middle() is None and self.range[1] - self.range[0] > 1:
            self.ending = "nothing between is usable"

    def _take_size(self, step: Sizing) -> None:
        """A commit can be worse than its parent, and still not be why the bad one is worse."""
        if why := self._why_unfair(step):
            self.ending, self.why_withheld = "withheld", why
            return
        self.size, self.last_left = step.test, self.range[1]
        if self.explains() == "a part" and typical(step.test) < self._margin:
            self.ending, self.range = "gradual", self._all
            return
        known = {*self.skipped, *(each.range[1] for each in self._halvings)}
        later = [place for place in self._may_undo(self.last_left) if place not in known]
        self._to_check = later[:_MOST_CHECKED]
        self._conclude()

    def _take_check(self, step: Halving) -> None:
        """If a later commit is good again, the bad one has another cause, which follows it."""
        rest = (self.range[0], self._all[1])
        if step.is_middle_unusable:
            self.skip()
        elif step.half == "lower":
            del self._to_check[0]
            self._conclude()
        elif step.half == "upper":
            self._halvings, self.range = [_Halved(rest, 0.0)], (self._to_check[0], rest[1])
            self._to_check, self.size, self.last_left = [], None, None
        else:
            self.ending, self.range = "undecided", rest if step.ends_differ else self._all

    def _conclude(self) -> None:
        if self._to_check:
            return
        if self._was_undone():
            self.ending, self.range = "undone", self._all
        else:
            self.ending = "found"

    def _was_undone(self) -> bool:
        """Its change clearly exceeds the whole one, and a later range took back over half."""
        assert self.size and self.whole
        size, whole = self.size.differences, self.whole.differences
        if not (size.finite and whole.finite):
            return False
        least = interval(size, evidence_needed(1))[0]
        most = interval(whole, evidence_needed(self.whole.comparisons))[1]
        later = min((each.change_above for each in self._halvings), default=0.0)
        return min(most, 2 * centre(whole)) < least and later < -centre(size) / 2

    def _go_back(self, ending: Ending) -> None:
        """The ends of the range no longer differ, so the last halving may have erred."""
        if self._has_gone_back or not self._halvings:
            self.ending = ending
        self.range = self._halvings.pop().range if self._halvings else self.range
        self._has_gone_back = True
