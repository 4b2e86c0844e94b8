"""Where each task runs: its machine types, its lane, and how many slots it takes."""

from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.loop.tasks.tasks import Tasks
from dispatcher.planning.pools import Machines
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.messages import Lane


class Routing:
    """What a trial waits for goes where the trial went, so that one VM is enough."""

    def __init__(self, tasks: Tasks, state: LedgerState) -> None:
        self.stranded: frozenset[Lane] = frozenset()  # they have no worker, and were refused VMs
        self._tasks = tasks
        self._state = state
        self._catalog = tasks.catalog
        self._lanes = tasks.catalog.lanes

    def lane_of(self, task: str) -> Lane:
        machines = self.machines_of(task)
        if machines.fallback and self._state.on_fallback and self._falls_back(task):
            return machines.fallback
        return machines.main

    def machines_of(self, task: str) -> Machines:
        if len(self._lanes.machines) == 1:
            return self._lanes.machines[0]
        match kind_of(task):
            case Kind.BUILD:
                awaited = (c for c in self._children_that_need(task) if self._has_live_parent(c))
                child = next(awaited, None)
                return self.machines_of(child) if child else self._builder_of(task)
            case Kind.MEASUREMENT:
                return self.machines_of(self._tasks.measurements.trial_of(task))
            case Kind.CHILD:
                return self.machines_of(self._state.children[task].parent)
            case Kind.TRIAL | Kind.BLOCK:
                place = self._catalog.locate(task.removeprefix("block-"))
                assert place is not None, task
                return self._catalog.machines_of(place[0])

    def width_of(self, task: str) -> int:
        if self._lanes.has_one_width:
            return 1
        if place := self._catalog.locate(task):
            return self._catalog.width_of(place[0])
        if child := self._state.children.get(task):
            return self._catalog.settings.width(child.params)
        if kind_of(task) is Kind.BLOCK and (place := self._tasks.blocks.locate(task)):
            return self._catalog.width_of_block(place[0])
        return 1

    def _builder_of(self, build: str) -> Machines:
        users = self._catalog.builds[build].machines
        return next((each for each in users if each.main not in self.stranded), users[0])

    def _falls_back(self, task: str) -> bool:
        if task in self._state.on_fallback:
            return True
        match kind_of(task):
            case Kind.BUILD:
                return any(map(self._falls_back, self._children_that_need(task)))
            case Kind.MEASUREMENT:
                return self._falls_back(self._tasks.measurements.trial_of(task))
            case Kind.CHILD:
                return self._falls_back(self._state.children[task].parent)
            case Kind.TRIAL | Kind.BLOCK:
                return False

    def _children_that_need(self, build: str) -> list[str]:
        return [child for child in self._state.children if build in self._tasks.needs(child)]

    def _has_live_parent(self, child: str) -> bool:
        return self._state.children[child].parent in self._state.running
