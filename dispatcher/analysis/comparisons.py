"""One pair of variants in one combination, on one metric."""

from typing import Literal

from msgspec import Struct

from dispatcher.statistics.sequential.decisions import Gate

Outcome = Literal[
    "better", "worse", "no difference found", "too few trials", "within threshold", "undecided"
]

WhyUndecided = Literal[
    "unfinished",
    "max_trials",
    "both fail",
    "one side fails",
    "machine failures",
    "no value",
    "assumed direction",
    "effect changed",
    "gate settled",
]

MIRRORED: dict[Outcome, Outcome] = {"better": "worse", "worse": "better"}


class Comparison(Struct, frozen=True, kw_only=True, gc=False):
    """`a` against `b`. Counts, medians and ratios are of values, which only successes give."""

    metric: str
    where: dict[str, str]
    a: str
    b: str
    verdict: Outcome  # what `a` is
    p_value: float | None = None  # None where nothing could be tested
    p_adjusted: float | None = None
    a12: float | None = None
    n_a: int = 0
    n_b: int = 0
    median_a: float | None = None
    median_b: float | None = None
    ratio: float | None = None  # `a` over `b`: of the medians, or in the typical pair
    ratio_ci: tuple[float, float] | None = None
    trials_needed: int | None = None  # of each variant, where there were too few
    failed_a: int = 0  # by its own doing
    failed_b: int = 0
    cautions: tuple[str, ...] = ()  # the kind of each caveat that bears on it

    # Only under `trials: auto`.
    pairs: int | None = None
    gate: Gate | None = None
    why_undecided: WhyUndecided | None = None
    ratio_of_totals: float | None = None
    difference: float | None = None  # `a` less `b`, where a value of 0 or less leaves no ratio
    difference_ci: tuple[float, float] | None = None

    def rival_of(self, variant: str) -> str:
        return self.b if variant == self.a else self.a

    def verdict_on(self, variant: str) -> Outcome:
        return self.verdict if variant == self.a else MIRRORED.get(self.verdict, self.verdict)
