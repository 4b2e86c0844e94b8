"""A verdict as a sentence, and the parts that fixed and paired runs say alike."""

from dataclasses import dataclass

from dispatcher.analysis.changes import spans_no_change
from dispatcher.analysis.comparisons import Judgement
from dispatcher.analysis.overall import Overall
from dispatcher.reporting.wording import factor, interval, label, place, probability
from dispatcher.statistics.ratios import Ratio
from dispatcher.wording import counted, listed


@dataclass(frozen=True)
class Sentence:
    claim: str
    evidence: str = ""
    winner: str | None = None
    caution: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.claim, self.evidence, self.caution]))


def ratio_text(ratio: Ratio) -> str:
    return f"{factor(ratio.value)} ({interval(ratio)})"


def by_rank(test: Judgement) -> str:
    """A remark that follows a ratio, so that its interval does not seem to deny the verdict."""
    is_wide = test.estimate and spans_no_change(test.estimate)
    remark = " That interval includes 1: the verdict rests on ranks, not on sizes."
    return remark if is_wide and test.differs else ""


def mixed(overall: Overall) -> str:
    claim = f"{label(overall.a)} against {label(overall.b)} is mixed"
    if not overall.exceptions:
        return claim
    places = listed([place(where.items()) for where in overall.exceptions])
    return f"{claim}: a failure or a large change in {places} goes against the other combinations"


def counted_once(overall: Overall) -> str:
    """Empty unless some combinations only repeat the values of others."""
    if not overall.repeats:
        return ""
    total = overall.combinations + overall.repeats
    if overall.combinations == 1:
        return f"The values are the same in all {total:,} combinations, so they count once."
    return f"The values repeat, so the {total:,} combinations count as {overall.combinations:,}."


def across(overall: Overall) -> str:
    assert overall.p_adjusted is not None
    p = probability(overall.p_adjusted)
    return f"across {counted(overall.combinations, 'combination')} (p {'= ' * (p[0] != '<')}{p})"
