"""The fewest trials that could decide any comparison."""

from collections.abc import Collection
from math import comb
from typing import NamedTuple

from dispatcher.config import Cells, Experiment
from dispatcher.statistics.across import combinations_needed
from dispatcher.statistics.metric_keys import is_glob
from dispatcher.statistics.sequential.rules import pairs_needed
from dispatcher.statistics.shares import SET_ASIDE, Design

# Past this many pairs for one metric, each variant is compared with the first one only.
MOST_PAIRS = 10_000


class Fewest(NamedTuple):
    """Trials of each cell, even if every value of one variant beats every value of another."""

    each: int  # for a verdict within a combination
    overall: int  # for one across the combinations; never more than `each`


def too_many_pairs(sizes: Collection[int]) -> bool:
    """Give the number of variants in each combination."""
    return max(sizes, default=0) > 10 and sum(comb(size, 2) for size in sizes) > MOST_PAIRS


def fewest_trials(experiment: Experiment, cells: Cells) -> Fewest | None:
    """None if nothing is compared."""
    compare, baseline = experiment.compare, experiment.baseline
    if compare is None:
        return None
    if experiment.is_auto:
        least = pairs_needed(experiment, cells)
        return Fewest(least, least)
    variants = len(cells.variants)
    if len(cells) == variants * len(cells.combinations):
        sizes = [variants] * len(cells.combinations)
    else:
        sizes = [
            len(members)
            for members in cells.combinations
            if baseline is None or baseline in (experiment.variant_of(cells[c]) for c in members)
        ]
    sizes = [size for size in sizes if size > 1]
    if not sizes:
        return None
    if baseline is not None or too_many_pairs(sizes):
        pairs, comparisons = variants - 1, sum(sizes) - len(sizes)
    else:
        pairs, comparisons = comb(variants, 2), sum(comb(size, 2) for size in sizes)
    # Which other metrics the trials will print is not known yet.
    named = {key for key in experiment.directions if not is_glob(key)}
    is_timed = not (experiment.max_total_time or experiment.harness or experiment.instrument)
    metrics = max(1, len(named.union(["wall_s"] * is_timed).difference(experiment.ignored)))
    share = 1 - SET_ASIDE if experiment.harness or experiment.sets else 1.0
    design = Design(metrics * comparisons, metrics * pairs, len(sizes), share)
    each, alone = design.trials_needed(()), design.shares((), lowest_p=1.0).across
    return Fewest(each, 1 if len(sizes) >= combinations_needed(design.contests / alone) else each)
