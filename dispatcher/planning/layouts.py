"""Which layout of its programs a trial runs."""

from collections.abc import Mapping

from dispatcher.config import Experiment
from dispatcher.config.model import BISECT_AXIS
from measurer.shared.tasks import digest_of


def layout_seed(experiment: Experiment, seed: int, params: Mapping[str, str], layout: int) -> int:
    """Each variant has layouts of its own, and so has each step of a bisection.

    The combinations of a variant have the same ones, so a worker links once for all of them.
    """
    own = [params.get(experiment.compare or ""), params.get(BISECT_AXIS)]
    return int(digest_of(["layout", seed, own, layout]), 16) % (2**31 - 1) + 1
