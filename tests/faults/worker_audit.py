"""What one worker promises the loop, checked against what it was told and what it did."""

from collections.abc import Collection

import msgspec

from measurer.shared.messages import Event, Heartbeat, Orders, Started
from measurer.shared.recipe import FINAL_HEARTBEATS_FOLDER
from measurer.shared.stored.filestore import Filestore
from tests.faults.audit import Audit


class WorkerAudit:
    """It keeps its own account, and trusts nothing in the worker's state."""

    def __init__(self, name: str, audit: Audit) -> None:
        self.unacknowledged: list[Event] = []
        self._name, self._audit = name, audit
        self._acknowledged = 0
        self._revoked: set[str] = set()
        self._orders = {(0, 0): Orders(stamp=(0, 0), drain=True)}  # no job before the first
        self._newest = self._orders[0, 0]
        self._claimed = self._newest  # what its last heartbeat said that it had obeyed

    def note_orders(self, orders: Orders) -> None:
        self._orders[orders.stamp] = orders
        if orders.stamp < self._newest.stamp:
            return
        self._newest = orders
        self._revoked.update(orders.revoked)
        if (count := orders.acknowledged - self._acknowledged) > 0:
            self._audit.check_acknowledged(self.unacknowledged[:count], orders.stamp[0])
            del self.unacknowledged[:count]
            self._acknowledged += count

    def note_event(self, event: Event) -> None:
        self.unacknowledged.append(event)
        self._audit.note_event(event)
        if isinstance(event, Started) and (self._newest.drain or self._newest.paused):
            self._fail(f"started {event.task} against its orders")

    def check_heartbeat(
        self, heartbeat: Heartbeat, running: Collection[str], lagging: Collection[str]
    ) -> None:
        """`running` attempts are not frozen, and `lagging` ones are still being dealt with."""
        claimed = self._orders[heartbeat.obeyed]
        if claimed.stamp < self._claimed.stamp:
            self._fail(f"went back from the orders {self._claimed.stamp} to {claimed.stamp}")
        if heartbeat.acknowledged > self._acknowledged:
            self._fail(f"forgot {self.unacknowledged[0]}, which was not acknowledged")
        for held in heartbeat.running:
            if held.attempt in self._revoked and held.attempt not in lagging:
                self._fail(f"kept the revoked attempt {held.attempt}")
        if claimed is self._newest:
            if claimed.paused and running:
                self._fail(f"said that it had paused, while {running} ran")
            if claimed.drain and heartbeat.jobs:
                self._fail(f"said that it had drained, and holds {heartbeat.jobs}")
        self._claimed = claimed

    def check_final_heartbeat(self, store: Filestore) -> None:
        path, left = f"{FINAL_HEARTBEATS_FOLDER}/{self._name}.json", []
        if store.exists(path):
            left = [*msgspec.json.decode(store.read(path), type=Heartbeat).events]
        if left != self.unacknowledged:
            self._fail(f"left {len(left)} of its {len(self.unacknowledged)} unacknowledged events")

    def _fail(self, problem: str) -> None:
        self._audit.fail(f"the worker {self._name} {problem}")
