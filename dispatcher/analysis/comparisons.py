"""The verdict on one pair of variants, on one metric."""

import sys
from typing import Literal, Self

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import Ratio
from dispatcher.statistics.sequential.decisions import Gate

# The end of an interval that has none. JSON has no infinity, and in jq null is below any number.
UNBOUNDED = sys.float_info.max

Outcome = Literal[
    "better",
    "worse",
    "higher",
    "lower",
    "mixed",
    "no difference found",
    "too few trials",
    "within threshold",
    "undecided",
    "withheld",
]

WhyUndecided = Literal[
    "unfinished",
    "max_trials",
    "both fail",
    "baseline fails",
    "one side fails",
    "totals differ",
    "machine failures",
    "no value",
    "assumed direction",
    "effect changed",
    "gate settled",
    "gate failed",
]

MIRRORED: dict[Outcome, Outcome] = {
    "better": "worse",
    "worse": "better",
    "higher": "lower",
    "lower": "higher",
}


def in_terms_of(metric: Metric, verdict: Outcome) -> Outcome:
    """The tests go by a guessed direction, but their verdict must not."""
    if not metric.assumed or verdict not in ("better", "worse"):
        return verdict
    return metric.better if verdict == "better" else MIRRORED[metric.better]


class Judgement(Struct, frozen=True, kw_only=True, gc=False):
    """`a` against `b`, in one combination or across them."""

    metric: str
    a: str
    b: str
    verdict: Outcome  # what `a` is
    p_value: float | None = None  # None where nothing could be tested
    p_adjusted: float | None = None
    ratio: float | None = None  # `a` over `b`
    ratio_ci: tuple[float, float] | None = None
    cautions: tuple[CautionKind, ...] = ()
    why_withheld: CautionKind | UnsetType = UNSET

    @property
    def estimate(self) -> Ratio | None:
        return Ratio(self.ratio, self.ratio_ci) if self.ratio else None

    @property
    def winner(self) -> str | None:
        return {"better": self.a, "worse": self.b}.get(self.verdict)

    @property
    def differs(self) -> bool:
        return self.verdict in MIRRORED

    @property
    def lacks_direction(self) -> bool:
        """It differs, and nobody knows whether for the better."""
        return self.verdict in ("higher", "lower")

    def rival_of(self, variant: str) -> str:
        return self.b if variant == self.a else self.a

    def with_ratio(self, ratio: Ratio | None) -> Self:
        value, interval = (ratio.value, ratio.interval) if ratio else (None, None)
        return replace(self, ratio=value, ratio_ci=interval)

    def seen_from(self, variant: str) -> Self:
        """The same finding with this variant as `a`. Only a fixed `trials` needs it turned."""
        return self if variant == self.a else self._turned()

    def _turned(self) -> Self:
        turned = replace(self, a=self.b, b=self.a, verdict=MIRRORED.get(self.verdict, self.verdict))
        return turned.with_ratio(self.estimate.inverted() if self.estimate else None)


class Comparison(Judgement, frozen=True, kw_only=True, gc=False):
    """In one combination. Only successes give the values behind counts, medians and ratios.

    The ratio is that of the medians or, under `trials: auto`, that of the typical pair.
    """

    where: dict[str, str]
    a12: float | None = None
    n_a: int = 0
    n_b: int = 0
    median_a: float | None = None
    median_b: float | None = None
    trials_needed: int | None = None  # of each variant, where there were too few
    failed_a: int = 0  # by its own doing
    failed_b: int = 0
    layouts: int = 1  # of each side's programs, that the verdict rests on
    # Bounds of the standard deviation between one side's layouts, as a share of the value.
    layout_spread: tuple[float, float] | None = None

    # Only of an event, for `a` and `b`. The ratio is then that of the restricted means.
    found: tuple[int, int] | UnsetType = UNSET
    restricted_means_s: tuple[float, float] | UnsetType | None = UNSET
    element: str | UnsetType = UNSET  # of the set `metric`, if the event is that it was found

    # Only under `trials: auto`.
    pairs: int | None = None
    gate: Gate | None = None
    why_undecided: WhyUndecided | None = None
    ruled_out: float | UnsetType = UNSET  # the gate is undecided, but would pass at this threshold
    ratio_of_totals: float | None = None
    difference: float | None = None  # `a` less `b`, where a value of 0 or less leaves no ratio
    difference_ci: tuple[float, float] | None = None

    @property
    def place(self) -> tuple[tuple[str, str], ...]:
        return tuple(self.where.items())

    @property
    def is_open(self) -> bool:
        """It says neither that there is a regression nor that there is none."""
        if self.gate:
            return self.gate == "undecided"
        return self.verdict in ("undecided", "withheld", "too few trials")

    def withheld(self, why: CautionKind, *, fails_gate: bool = False) -> Self:
        gate: Gate | None = ("fail" if fails_gate else "undecided") if self.gate else None
        test = replace(self, why_undecided=None, ruled_out=UNSET)
        return replace(test, verdict="withheld", why_withheld=why, gate=gate)

    def _turned(self) -> Self:
        return replace(
            super()._turned(),
            a12=None if self.a12 is None else 1 - self.a12,
            n_a=self.n_b,
            n_b=self.n_a,
            median_a=self.median_b,
            median_b=self.median_a,
            failed_a=self.failed_b,
            failed_b=self.failed_a,
            found=self.found and self.found[::-1],
            restricted_means_s=self.restricted_means_s and self.restricted_means_s[::-1],
        )
