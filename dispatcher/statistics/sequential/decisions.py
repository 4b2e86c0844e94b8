"""The rule that comparisons are decided under, and what is kept of a decision."""

from collections.abc import Mapping
from math import inf
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dispatcher.statistics.metric_keys import Keys
from dispatcher.statistics.metrics import Direction, Metric

Verdict = Literal["better", "worse", "within threshold", "undecided"]
Gate = Literal["pass", "fail", "undecided"]


class Rule(Struct, frozen=True, kw_only=True):
    threshold: float  # 0.02 is 2%. Ask `threshold_of` for that of a metric.
    gate: bool = False
    max_pairs: int
    min_pairs: int = 1  # on which a gate passes, or a variant is better
    precision: float | None = None
    candidates: int = 1  # in the whole run: the combinations times the variants but the baseline
    directions: Mapping[str, Direction] = {}  # the file's `metrics`
    ignored: tuple[str, ...] = ()
    thresholds: Mapping[str, float] = {}
    fixed_time: bool = False  # `max_total_time` is set
    instrumented: bool = False  # `instrument` is set
    harness: bool = False  # `harness` is set
    suite: bool = False  # each benchmark of a `suite` has a candidate and pairs of its own

    def __post_init__(self) -> None:
        if not self.threshold >= 0 or self.max_pairs < 1 or self.candidates < 1:
            raise ValueError(f"nothing can be decided under {self}")

    def threshold_of(self, metric: str) -> float:
        key = Keys(self.thresholds).of(metric) if self.thresholds else None
        return self.threshold if key is None else self.thresholds[key]


class Decision(Struct, frozen=True, kw_only=True):
    metric: str
    verdict: Verdict  # may be "undecided" where the gate was settled first
    gate: Gate | None  # None without a gate; "undecided" if it would pass only by an assumption
    pairs: int
    comparisons: int  # how many shared the error rate
    threshold: float
    better: Direction
    assumed: bool
    min_pairs: int | None = None  # None in stored formats 1 and 2
    precision: float | None = None  # that was asked for and reached

    @property
    def is_of_an_old_format(self) -> bool:
        """It was made under fewer rules, and is shown as it was made."""
        return self.min_pairs is None

    def stands_under(self, rule: Rule, metric: Metric) -> bool:
        if self.is_of_an_old_format and self.assumed and not Keys(rule.directions).of(metric.name):
            # Those formats took no direction from a unit.
            metric = replace(metric, better=self.better, assumed=True)
        is_raised = (self.min_pairs or inf) < rule.min_pairs and self.pairs < rule.min_pairs
        return (
            (self.metric, self.better) == (metric.name, metric.better)
            and self.threshold == rule.threshold_of(metric.name)
            and (self.gate is not None) == rule.gate
            and (self.assumed == metric.assumed or not rule.gate)
            and not (is_raised and (self.gate in ("pass", "undecided") or self.verdict == "better"))
            and (self.precision or inf) <= (rule.precision or inf)
        )
