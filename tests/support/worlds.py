"""Small simulated runs."""

from dispatcher.config import Experiment
from dispatcher.fleets.protocol import Pool
from dispatcher.simulation.faults import FaultyWorld
from dispatcher.simulation.scenario import Scenario

SPOT = Pool("region-a", "machine", "main", slots=1, price_per_hour=1.0)
OTHER_ZONE = Pool("region-b", "machine", "main", slots=1, price_per_hour=1.0)
STANDARD = Pool("region-a", "machine", "fallback", slots=1, price_per_hour=3.0)


def scenario(trial_s=30.0, **settings):
    """Each setting goes to the experiment if it is one of its keys, and else to the scenario."""
    keys = {key: settings.pop(key) for key in list(settings) if key in Experiment.model_fields}
    experiment = Experiment(experiment="test", **{"local_experiment": False, **keys})
    truth = {"pools": [SPOT], "duration_s": lambda *_: trial_s, "boot_s": 5.0}
    return Scenario(experiment=experiment, **truth | settings)


def audited(trial_s=30.0, *, seed=0, **settings):
    """A world that checks every promise, and has only the faults that the test brings about."""
    return FaultyWorld(scenario(trial_s, **settings), seed)
