"""The rule that comparisons are decided under, and what is kept of a decision."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from dispatcher.statistics.metrics import Direction, Metric

Verdict = Literal["better", "worse", "within threshold", "undecided"]
Gate = Literal["pass", "fail", "undecided"]


class Rule(Struct, frozen=True, kw_only=True):
    threshold: float  # 0.02 is 2%
    gate: bool = False
    max_pairs: int
    candidates: int = 1  # in the whole run: the combinations times the variants but the baseline
    directions: Mapping[str, Direction] = {}  # the file's `metrics`
    fixed_time: bool = False  # `max_total_time` is set
    instrumented: bool = False  # `instrument` is set
    harness: bool = False  # `harness` is set

    def __post_init__(self) -> None:
        if not self.threshold >= 0 or self.max_pairs < 1 or self.candidates < 1:
            raise ValueError(f"nothing can be decided under {self}")


class Decision(Struct, frozen=True, kw_only=True):
    metric: str
    verdict: Verdict  # may be "undecided" where the gate was settled first
    gate: Gate | None  # None without a gate; "undecided" if it would pass only by an assumption
    pairs: int
    comparisons: int  # how many shared the error rate
    threshold: float
    better: Direction
    assumed: bool

    def stands_under(self, rule: Rule, metric: Metric) -> bool:
        return (
            (self.metric, self.better) == (metric.name, metric.better)
            and (self.threshold, self.gate is not None) == (rule.threshold, rule.gate)
            and (self.assumed == metric.assumed or not rule.gate)
        )
