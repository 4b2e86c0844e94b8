"""Where `compare` is a list: what each value of each of its axes does, all else being equal."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from dispatcher.analysis.cells import grouped
from dispatcher.analysis.data import RunData
from dispatcher.analysis.scores import Scores
from dispatcher.statistics.best_of_many import bounds_of_mean


class ValueEffect(Struct, frozen=True, kw_only=True):
    metric: str
    axis: str
    value: str
    against: str  # the baseline's value of the axis, or else the first
    ratio: float | None
    ratio_ci: tuple[float, float] | None
    pairs: int  # of variants that differ only in this axis, and that the ratio averages
    failed_pairs: int  # those that are left out, since one of the two failed


def effects_in(data: RunData, metric: str, scores: Scores, alpha: float) -> list[ValueEffect]:
    if len(data.compared) < 2:
        return []
    params = {data.variant_of(row.params): row.params for row in data.rows if row.parent is None}
    ranked = [params[name] for name in scores.variants]
    values = {a: [*dict.fromkeys(each.get(a, "") for each in ranked)] for a in data.compared}
    alpha /= max(1, sum(len(own) - 1 for own in values.values()))
    (typical, table), found = scores.logs, []
    for axis, own in values.items():
        against = params.get(data.baseline or "", ranked[0]).get(axis, "")
        matched = _pairs(ranked, [each for each in data.compared if each != axis], axis, against)
        for value in own:
            every = matched.get(value, [])
            pairs = [(a, b) for a, b in every if not (scores.failed[a] or scores.failed[b])]
            ratio = None
            if pairs:
                a, b = map(list, zip(*pairs, strict=True))
                bounds = bounds_of_mean((table[a] - table[b]).mean(axis=0), alpha)
                ratio = scores.ratio(float((typical[a] - typical[b]).mean()), bounds)
            found.append(
                ValueEffect(
                    metric=metric,
                    axis=axis,
                    value=value,
                    against=against,
                    ratio=ratio.value if ratio else None,
                    ratio_ci=ratio.interval if ratio else None,
                    pairs=len(pairs),
                    failed_pairs=len(every) - len(pairs),
                )
            )
    return found


def _pairs(
    variants: Sequence[Mapping[str, str]], others: Sequence[str], axis: str, against: str
) -> dict[str, list[tuple[int, int]]]:
    """For each value: each variant that has it, and the one that has `against` in its place."""
    keys = [(each.get(axis, ""), tuple(each.get(a, "") for a in others)) for each in variants]
    numbers = {key: number for number, key in enumerate(keys)}
    pairs = [
        (n, numbers[against, rest])
        for (_, rest), n in numbers.items()
        if (against, rest) in numbers
    ]
    return grouped(pairs, lambda pair: keys[pair[0]][0])
