"""Intervals for the gaps between many variants, which hold for all pairs at once.

A table of scores has a row for each variant and a column for each independent round.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float64]

# From here on, the differences of a pair say enough about their own spread.
_MANY_ROUNDS = 20


def gaps_behind(scores: "Floats", rival: int, alpha: float) -> "tuple[Floats, Floats]":
    """Bound each variant's mean less the rival's.

    The rival was chosen by its scores, so Bonferroni's correction covers every pair. With few
    rounds, the wider of two intervals counts. Welch's allows for a variant that is noisier than
    the others. The pooled one allows for a variant whose few values are close by chance.
    """
    import numpy as np
    from scipy.special import stdtrit

    variants, rounds = scores.shape
    differences = scores - scores[rival]
    if rounds < 2:
        return np.full(variants, -np.inf), np.full(variants, np.inf)
    level = 1 - alpha / (variants * (variants - 1))
    paired = differences.var(axis=1, ddof=1)
    if rounds >= _MANY_ROUNDS:
        reach = stdtrit(rounds - 1, level) * np.sqrt(paired / rounds)
    else:
        # What all variants of a round share, such as a slow machine, is no noise between them.
        own = (scores - scores.mean(axis=0)).var(axis=1, ddof=1) * variants / (variants - 1)
        own, most_freedom = own + 1e-100, (variants - 1) * (rounds - 1)
        both = own + own[rival]
        freedom = np.minimum((rounds - 1) * both**2 / (own**2 + own[rival] ** 2), most_freedom)
        welch = stdtrit(freedom, level) * np.sqrt(np.maximum(both, paired) / rounds)
        reach = np.maximum(welch, stdtrit(most_freedom, level) * np.sqrt(2 * own.mean() / rounds))
    gaps = differences.mean(axis=1)
    return gaps - reach, gaps + reach


def bounds_of_mean(values: "Floats", alpha: float) -> tuple[float, float]:
    """Student's interval."""
    from scipy.special import stdtrit

    if (rounds := len(values)) < 2:
        return float("-inf"), float("inf")
    reach = stdtrit(rounds - 1, 1 - alpha / 2) * values.std(ddof=1) / rounds**0.5
    return float(values.mean() - reach), float(values.mean() + reach)
