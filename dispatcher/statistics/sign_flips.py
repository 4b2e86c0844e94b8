"""Intervals for many paired differences that hold together: the max-t method, over sign flips.

If nothing has changed, each pair's differences are as likely to have the opposite signs. All signs
of a pair are flipped at once, so whatever moves the functions together is part of the noise.
"""

from collections.abc import Sequence

from dispatcher.statistics.significance import ALPHA

# The only numbers of pairs that are tested. They share the chance of error, so it is safe to stop
# at any of them.
LOOKS = (12, 18, 27, 40, 60, 90, 135, 200)

_FLIPS = 7999


def intervals(differences: Sequence[Sequence[float]]) -> list[tuple[float, float, float]]:
    """The mean and the ends of its interval, for each column. Each row is a pair."""
    import numpy as np

    table, pairs = np.array(differences, dtype=float), len(differences)
    assert pairs in LOOKS
    if not table.size:
        return []
    # A flip leaves the sum of squares alone, so t rises and falls with this share of it.
    lengths = np.sqrt(pairs * (table**2).sum(axis=0))
    signs = np.random.default_rng(pairs).choice([-1.0, 1.0], (_FLIPS, pairs))
    # `@` would start threads, which spin on the cores of the trials that are still running.
    sums = np.einsum("fp,pc->fc", signs, table / np.where(lengths, lengths, 1))
    largest = np.abs(sums).max(axis=1) ** 2
    share = np.sort(largest)[-int(ALPHA / len(LOOKS) * (_FLIPS + 1))] + 1e-9  # ties do not count
    t = np.sqrt((pairs - 1) * share / (1 - share))
    means, reaches = table.mean(axis=0), t * table.std(axis=0, ddof=1) / np.sqrt(pairs)
    return [(float(m), float(m - r), float(m + r)) for m, r in zip(means, reaches, strict=True)]
