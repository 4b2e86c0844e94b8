"""Confirms a difference with tests that allow for unequal spreads.

The Mann-Whitney test takes both samples to come from one distribution. If only their spreads
differ, it finds a difference about twice as often as it should.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from math import isinf, log

from dispatcher.statistics.samples import Sample
from dispatcher.statistics.significance import ALPHA, p_values


def confirmed_p_values(pairs: Sequence[tuple[Sample, Sample]]) -> list[float]:
    """Mann-Whitney's p-values. Where a second test gives a larger one, that replaces it."""
    found = p_values(pairs)
    batches = defaultdict(list)  # scipy is quick only if it gets many samples of a size at once
    for index, (a, b) in enumerate(pairs):
        if found[index] < ALPHA and _can_be_confirmed(a, b):
            batches[len(a), len(b), _are_apart(a, b)].append(index)
    for (_, _, are_apart), batch in batches.items():
        test = _of_samples_apart if are_apart else _of_overlapping_samples
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of equal values
            second = test([pairs[index] for index in batch])
        for index, p_value in zip(batch, second, strict=True):
            found[index] = max(found[index], p_value)
    return found


def _are_apart(a: Sample, b: Sample) -> bool:
    return a[-1] < b[0] or b[-1] < a[0]


def _can_be_confirmed(a: Sample, b: Sample) -> bool:
    """A single value has no spread, two constants have the same, and a failure has no size."""
    if min(len(a), len(b)) < 2 or (a[0] == a[-1] and b[0] == b[-1]):
        return False
    return not (_are_apart(a, b) and any(map(isinf, (a[0], a[-1], b[0], b[-1]))))


def _of_overlapping_samples(pairs: Sequence[tuple[Sample, Sample]]) -> list[float]:
    from scipy.stats import brunnermunzel

    first, second = zip(*pairs, strict=True)
    return list(map(float, brunnermunzel(first, second, axis=1).pvalue))


def _of_samples_apart(pairs: Sequence[tuple[Sample, Sample]]) -> list[float]:
    """Ranks cannot tell a narrow gap from a wide one, so Welch's test weighs the gap.

    One wild value can blind that test. The sign test holds for any spreads, and sets a limit.
    """
    from scipy.stats import ttest_ind

    first, second = zip(*map(_scaled, pairs), strict=True)
    welch = ttest_ind(first, second, axis=1, equal_var=False)
    by_signs = 2 * 0.5 ** min(map(len, pairs[0]))
    return [min(by_signs, float(p)) for p in welch.pvalue]


def _scaled(pair: tuple[Sample, Sample]) -> tuple[Sample, Sample]:
    """The logarithms if there are any, or else values small enough to be squared."""
    a, b = pair
    if min(a[0], b[0]) > 0:
        return list(map(log, a)), list(map(log, b))
    largest = max(map(abs, (a[0], a[-1], b[0], b[-1])))
    return [value / largest for value in a], [value / largest for value in b]
