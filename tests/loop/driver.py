import msgspec

from dispatcher.config import Experiment
from dispatcher.loop.tasks.work import Work
from dispatcher.simulation.store import MemoryStore
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import Manifest
from measurer.shared.messages import Ended, Started
from measurer.shared.results import Host, Outcome


class Driver:
    """Plays a worker's events into the work of one experiment."""

    def __init__(self, store=None, **keys):
        self.store = store or MemoryStore()
        experiment = msgspec.convert({"experiment": "e", **keys}, Experiment)
        self.manifest = Manifest(experiment=experiment, uid="u", seed=1)
        self.work = Work(self.manifest, self.store, "writer", 0.0)

    def take(self, lane="main"):
        return next(iter(self.work.waiting.take(lane, "job")), None)

    def start(self, task, number=1, attempt=None):
        event = Started(task=task, attempt=attempt or f"{number}-a", number=number, at=0.0)
        return self.work.counting.start(event, "worker", Host(name="vm"))

    def send(self, kind, task, attempt="1-a", **fields):
        self.work.counting.accept(kind(task=task, attempt=attempt, **fields))

    def run(self, task, **outcome):
        assert self.start(task)
        self.send(Ended, task, outcome=Outcome(**outcome))

    def rows(self):
        self.work.ledger.commit()
        return [result.row for result in read_results(self.store)]
