"""Which layout of its programs a trial runs."""

from collections.abc import Iterable, Mapping

from measurer.shared.results import Outcome
from measurer.shared.tasks import digest_of

# Once in so many pairs a layout runs a second time, which tells its effect from other noise.
_REPEAT_PERIOD = 5
# These bring the 8 layouts that any verdict takes, however slow linking is.
_FIRST_PAIRS = 10
_MOST_PAIRS = 10


def can_vary(builds: Iterable[Outcome]) -> bool:
    """Whether the variants with these builds can all be treated alike.

    Nothing says which program a trial runs. If one variant has more that cannot be linked again,
    that one may be among them, and one binary would be compared with many layouts.
    """
    native = [each for each in builds if each.relinked or each.as_built]
    return all(each.relinked for each in native) and len({len(e.as_built) for e in native}) == 1


def layout_seed(seed: int, params: Mapping[str, str], layout: int) -> int:
    """Each cell has layouts of its own.

    A verdict across combinations takes them to be independent, so they must not share their luck.
    """
    cell = {axis: value for axis, value in params.items() if value}
    return int(digest_of(["layout", seed, cell, layout]), 16) % (2**31 - 1) + 1


def pairs_per_layout(link_s: float, run_s: float) -> int:
    """Enough that linking takes less time than the trials that it serves, within a limit."""
    return min(_MOST_PAIRS, int(link_s / max(run_s, 1e-9) + 1.5))


def layout_of_block(repetition: int, pairs: int) -> int:
    """Under `trials: auto`. A layout has the number of the last repetition that it serves.

    So the rows alone say when a layout is complete, even if `pairs` has changed on the way.
    """
    if pairs > 1 and repetition > _FIRST_PAIRS:
        return repetition + (_FIRST_PAIRS - repetition) % pairs
    return repetition + (repetition % _REPEAT_PERIOD == _REPEAT_PERIOD - 1)
