"""How long a Spot VM lives."""

import bisect
import csv
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from random import Random

from dispatcher.errors import UsageError

# Legacy preemptible VMs were all stopped at about 24 hours, which Spot VMs are not.
LEGACY_CAP_S = 23 * 3600.0


def at_rate(per_hour: float) -> Callable[[Random], float]:
    return lambda random: 3600 * random.expovariate(per_hour) if per_hour else math.inf


def read_lifetimes(path: Path) -> Callable[[Random], float]:
    """From a CSV with `lifetime_s` and, optionally, `preempted` (0: its owner stopped it first).

    A VM that was stopped says only that it lived so long, so this follows the Nelson-Aalen
    estimate of the hazard, and the overall rate beyond the last preemption.
    """
    lives = sorted(_read(path))
    risks = [(s, 1 / (len(lives) - n)) for n, (s, preempted) in enumerate(lives) if preempted]
    if not risks:
        return at_rate(0.0)
    hazards = list(itertools.accumulate(risk for _, risk in risks))
    mean_s = sum(seconds for seconds, _ in lives) / len(risks)

    def draw(random: Random) -> float:
        hazard = random.expovariate(1.0)
        if hazard > hazards[-1]:
            return risks[-1][0] + (hazard - hazards[-1]) * mean_s
        return risks[bisect.bisect_left(hazards, hazard)][0]

    return draw


def _read(path: Path) -> list[tuple[float, bool]]:
    remedy = "  -> give a CSV with a column lifetime_s and, optionally, preempted (0 or 1)"
    try:
        with path.open(newline="") as file:
            rows = [
                (float(row["lifetime_s"]), bool(int(row.get("preempted", 1))))
                for row in csv.DictReader(file)
            ]
    except (OSError, KeyError, TypeError, ValueError, csv.Error) as error:
        raise UsageError(f"{path}: cannot read lifetimes: {error}\n{remedy}") from error
    if not rows or not all(0 <= seconds < math.inf for seconds, _ in rows):
        raise UsageError(f"{path}: it needs at least one lifetime, and none below 0\n{remedy}")
    return [(min(s, LEGACY_CAP_S), preempted and s < LEGACY_CAP_S) for s, preempted in rows]
