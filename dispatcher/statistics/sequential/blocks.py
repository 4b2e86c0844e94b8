"""Which rows of a combination may be read, and in which order."""

from collections.abc import Iterable
from itertools import count, takewhile

from dispatcher.config.variants import Compare, variant_of
from measurer.shared.results import Row


def pairs_by_variant(
    rows: Iterable[Row], compare: Compare, baseline: str
) -> dict[str, list[tuple[Row, Row]]]:
    """Each variant's (own row, baseline's row), from block 1 up to the first that has not ended.

    Quick blocks end first, so reading past a gap favours whichever variant is noisier. A block
    has ended when the baseline has a row in it, so give all of a block's rows or none.
    """
    blocks: dict[int, dict[str, Row]] = {}
    pairs: dict[str, list[tuple[Row, Row]]] = {}
    for row in rows:
        if row.parent is not None:
            continue
        variant, block = variant_of(compare, row.params), blocks.setdefault(row.repetition, {})
        if variant in block:
            raise ValueError(f"block {row.repetition} has two rows of {compare}={variant}")
        block[variant] = row
        if variant != baseline:
            pairs.setdefault(variant, [])
    for number in takewhile(lambda number: baseline in blocks.get(number, ()), count(1)):
        for variant, row in blocks[number].items():
            if variant != baseline:
                pairs[variant].append((row, blocks[number][baseline]))
    return pairs
