"""The verdict on one pair of variants across the combinations."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.comparisons import MIRRORED, Comparison, Judgement, Outcome
from dispatcher.statistics.across import combinations_needed, geometric_mean, signed_rank
from dispatcher.statistics.ratios import Ratio
from dispatcher.statistics.significance import ALPHA, holm


class Overall(Judgement, frozen=True, kw_only=True, gc=False):
    """Its ratio is the geometric mean over the combinations in which both have a value."""

    test: Literal["signed rank", "unanimous"]
    combinations: int  # that the verdict rests on
    combinations_in_ratio: int
    combinations_needed: int | None  # for the signed-rank test, where there were too few


@dataclass(frozen=True, kw_only=True)
class Contest:
    """All that the combinations say of one pair on one metric."""

    comparisons: Sequence[Comparison]
    differences: Sequence[float]  # one for each that counts; above 0 where `a` did worse
    ratios: Sequence[float]
    may_be_tested: bool = True
    cautions: Sequence[CautionKind] = ()  # further to those of the comparisons


def judge(
    contests: Sequence[Contest],
    mean_ratio: Callable[[Sequence[Comparison]], Ratio | None],
    is_auto: bool,
    share: float = 1.0,
    left_out: int = 0,
) -> Iterator[Overall]:
    """The contests and those `left_out` are one family for Holm, with this `share` of ALPHA.

    `mean_ratio` serves where there is no test across the combinations.
    """
    needed = combinations_needed((len(contests) + left_out) / share)
    tests = [
        signed_rank(each.differences)
        if each.may_be_tested and len(each.differences) >= needed
        else None
        for each in contests
    ]
    adjusted = holm([test.p_value if test else 1.0 for test in tests] + [1.0] * left_out, share)
    for contest, test, corrected in zip(contests, tests, adjusted, strict=False):
        comparisons = contest.comparisons
        verdicts = {each.verdict for each in comparisons}
        fair = [each for each in comparisons if not each.why_withheld]
        verdict: Outcome = "undecided" if is_auto else "too few trials"
        p_value: float | None
        p_adjusted: float | None
        if test:
            p_value, p_adjusted, ratio = test.p_value, corrected, geometric_mean(contest.ratios)
            if corrected < ALPHA:
                verdict = "worse" if test.above else "better"
            elif not is_auto:
                verdict = "no difference found"
        else:
            p_value = p_adjusted = None
            ratio = mean_ratio(fair)
            if len(verdicts) == 1:
                # A claim about every combination is as sure as its weakest part.
                weakest = max(comparisons, key=lambda each: each.p_value or 0)
                verdict, p_value, p_adjusted = weakest.verdict, weakest.p_value, weakest.p_adjusted
        in_ratio = len(contest.ratios) if test else sum(bool(each.ratio) for each in fair)
        is_short = len(comparisons) > 1 and len(contest.differences) < needed
        kinds = [*(kind for each in comparisons for kind in each.cautions), *contest.cautions]
        if test and verdict in MIRRORED and _points_the_other_way(verdict, contest, verdicts):
            # Ranks know no threshold, so differences that do not matter could outvote the rest.
            if is_auto and verdict not in verdicts:
                verdict = "undecided"
            else:
                kinds.append(CautionKind.MIXED_OUTCOMES)
        yield Overall(
            metric=comparisons[0].metric,
            a=comparisons[0].a,
            b=comparisons[0].b,
            verdict=verdict,
            test="signed rank" if test else "unanimous",
            p_value=p_value,
            p_adjusted=p_adjusted,
            combinations=len(contest.differences if test else comparisons),
            combinations_in_ratio=in_ratio if ratio else 0,
            combinations_needed=needed if is_short else None,
            cautions=tuple(dict.fromkeys(kinds)),
        ).with_ratio(ratio)


def _points_the_other_way(verdict: Outcome, contest: Contest, verdicts: Collection[str]) -> bool:
    """Whether a combination opposes the verdict, or the mean does. A failure outweighs all."""
    total = sum(contest.differences) * (1 if verdict == "worse" else -1)
    return MIRRORED[verdict] in verdicts or total < 0
