"""Small simulated runs."""

import msgspec

from dispatcher.config import Experiment
from dispatcher.planning.pools import Pool
from dispatcher.simulation.scenario import Scenario
from tests.faults.world import FaultyWorld

SPOT = Pool("region-a", "machine", "main", slots=1, price_per_hour=1.0)
OTHER_ZONE = Pool("region-b", "machine", "main", slots=1, price_per_hour=1.0)
STANDARD = Pool("region-a", "machine", "fallback", slots=1, price_per_hour=3.0, spot=False)


def scenario(trial_s=30.0, **settings):
    """Each setting goes to the experiment if it is one of its keys, and else to the scenario."""
    keys = {key: settings.pop(key) for key in list(settings) if key in Experiment.__struct_fields__}
    experiment = msgspec.convert(
        {"experiment": "test", "local_experiment": False, **keys}, Experiment
    )
    truth = {"pools": [SPOT], "duration_s": lambda *_: trial_s, "boot_s": 5.0}
    return Scenario(experiment=experiment, **truth | settings)


def audited(trial_s=30.0, *, seed=0, **settings):
    """A world that checks every promise, and has only the faults that the test brings about."""
    return FaultyWorld(scenario(trial_s, **settings), seed)
