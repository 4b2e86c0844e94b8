"""The promises, checked against the world's own truth and the ledger as it is stored."""

from collections.abc import Sequence

from dispatcher.config import Cells, size_of
from dispatcher.config.families import ARM, architecture_of
from dispatcher.planning.pools import Pool
from dispatcher.simulation.fleet import SimulatedVm
from dispatcher.simulation.world import World
from dispatcher.store.ledger import records
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Record, Result
from dispatcher.store.ledger.segments import Listing, segment_path
from dispatcher.store.ledger.state import LedgerState
from measurer.shared import messages
from measurer.shared.messages import Event
from measurer.shared.results import Outcome
from measurer.shared.tasks import attempt_folder
from tests.faults.block_audit import BlockAudit

# The budget must hold through absences of this length in all. Nothing holds it through longer ones.
BUDGET_MARGIN_S = 30.0


class Violation(AssertionError):
    """A promise was broken."""


class Audit:
    """Attempts are known here by their folders."""

    def __init__(self, world: World) -> None:
        self.records: list[Record] = []
        self.results: dict[str, Result] = {}
        self.state = LedgerState()
        self.silent: set[str] = set()  # VMs that a dispatcher did not hear for `worker_timeout`
        # VMs that a dispatcher asked for, and was taken over while the request was under way.
        self.strays: set[str] = set()
        self.unwatched_s = 0.0  # for how long no dispatcher could act
        self._world = world
        self._experiment = world.scenario.experiment
        self._blocks = BlockAudit(self._experiment, self.fail) if self._experiment.is_auto else None
        self._segments = self.term = 0
        self._outcomes: dict[str, Outcome] = {}
        self._checkpointed: set[str] = set()
        self._acknowledged_in: dict[str, int] = {}
        self._lost: set[str] = set()
        self._heard: set[str] = set()  # attempts whose end a dispatcher has received

    def note_event(self, event: Event) -> None:
        if isinstance(event, messages.Ended):
            for task, outcome in (event.outcome.trials or {event.task: event.outcome}).items():
                self._outcomes[attempt_folder(task, event.attempt)] = outcome
        elif isinstance(event, messages.Checkpointed):
            self._checkpointed.update(event.checkpoint.archive.split())

    def note_heard(self, events: Sequence[Event]) -> None:
        self._heard.update(event.attempt for event in events if isinstance(event, messages.Ended))

    def check_acknowledged(self, events: Sequence[Event], term: int) -> None:
        for event in events:
            if isinstance(event, messages.Ended):
                folder = attempt_folder(event.task, event.attempt)
                self._acknowledged_in[folder] = term
                if self._is_open(event):
                    self.fail(f"the result of {folder} was acknowledged, and is not stored")

    def check_new_file(self, path: str) -> None:
        if path != segment_path(self._segments + 1):
            return
        self._segments += 1
        store = self._world.store
        segment = next(Listing(store, self._segments, frozenset()).segments(self._segments))
        stored = segment.records(store)
        if self._blocks:
            self._blocks.check_segment(stored)
        for record in stored:
            if isinstance(record, records.Lost):
                for task in (record.task, *self.state.running[record.task].trials):
                    self._lost.add(attempt_folder(task, record.attempt))
            self.records.append(record)
            self.state.apply(record)
            if isinstance(record, records.Opened):
                self.term = self._segments
            elif isinstance(record, Result):
                self._check_result(record)

    def check_deletion(self, vm: SimulatedVm) -> None:
        worker, name = vm.worker, vm.listed.name
        if worker is None or name in self.silent or name in self.strays:
            return
        ends = [event for event in worker.unacknowledged if isinstance(event, messages.Ended)]
        is_running = worker.state.attempts and not worker.has_exited
        if is_running or any(e.attempt not in self._heard or self._is_open(e) for e in ends):
            self.fail(f"the busy VM {name} was removed")

    def check_fleet(self) -> None:
        vms = self._world.fleet.vms.items()
        names = [name for name, vm in vms if vm.created_at is not None and name not in self.strays]
        if len(names) > self._experiment.max_instances:
            self.fail(f"max_instances is {self._experiment.max_instances}, and {names} exist")

    def check_end(self) -> None:
        world, status = self._world, self._world.status
        if status is None:
            raise self._violation("the run did not end")
        if left := sorted(world.fleet.vms.keys() - self.strays):
            self.fail(f"the run left {left}")
        if list(read_results(world.store)) != list(self.results.values()):
            self.fail("the ledger does not give back the results that were stored")
        if status.trials.done + status.trials.failed != len(self.results):
            self.fail(f"the status counts {status.trials}, of {len(self.results)} results")
        trials = len(Cells(self._experiment)) * self._experiment.most_trials
        trials += len(self.state.children)
        if self._blocks and self._experiment.suite:
            self._blocks.check_suite(world.store, world.manifest, status)
        elif self._blocks:
            rows = [result.row for result in self.results.values()]
            self._blocks.check_end(rows, self.state.decisions, status)
        elif status.state == "finished" and len(self.results) != trials:
            self.fail(f"the run finished with {len(self.results)} of {trials} results")
        self._check_budget()

    def _is_open(self, event: Event) -> bool:
        began = self.state.running.get(event.task)
        return began is not None and began.attempt == event.attempt

    def _check_budget(self) -> None:
        budget, scenario = self._experiment.budget_usd, self._world.scenario
        if budget is None or self.strays:
            return
        dearest = max(max(self._prices_of(pool)) for pool in scenario.pools)
        per_hour = dearest * self._experiment.max_instances + scenario.overhead_per_hour
        excused_s = max(0.0, self.unwatched_s - BUDGET_MARGIN_S)
        if (cost := self._world.cost_usd()) > budget + per_hour * excused_s / 3600:
            self.fail(f"the budget is ${budget:.4f}, and ${cost:.4f} was spent")

    def _check_result(self, result: Result) -> None:
        row = result.row
        if row.trial in self.results:
            self.fail(f"the trial {row.trial} counts twice")
        self.results[row.trial] = result
        archives = list(result.snapshot_archives)
        if row.wall_s is None:  # given up, with nothing but what its checkpoints vouch for
            if row.state == "done" or not self._checkpointed.issuperset(archives):
                self.fail(f"a lost attempt's snapshots are in the result of {row.trial}")
            return
        if self._acknowledged_in.get(f"{row.folder}") == self.term and not row.snapshots:
            self.fail(f"the result of {row.folder} was acknowledged before it was stored")
        truth = self._outcomes.get(f"{row.folder}")
        if truth is None or row.folder in self._lost or truth.wall_s != row.wall_s:
            raise self._violation(f"{row.folder} counts, though it was lost or never ended")
        if len(result.builds) != len(self._experiment.build):
            self.fail(f"the result of {row.folder} names the builds {result.builds}")
        self._check_machine(result)
        if archives != truth.metrics.get("snapshots", []):
            self.fail(f"{row.folder} took {truth.metrics}, and its result has {archives}")
        for count, snapshot in enumerate(row.snapshots, 1):
            if snapshot.error and row.state == "failed":
                break
            if snapshot.metrics and snapshot.metrics["seen"] != archives[:count]:
                self.fail(f"snapshot {count} of {row.folder} was measured on {snapshot.metrics}")
            if row.state == "done" and self._experiment.measure and not snapshot.metrics:
                self.fail(f"snapshot {count} of {row.folder} was never measured")

    def _check_machine(self, result: Result) -> None:
        row, vms = result.row, self._world.fleet.history
        pool = next(vm.listed.pool for vm in reversed(vms) if vm.listed.name == row.host)
        size = size_of(self._experiment, row.params)
        if self._experiment.settings and pool.machine_type not in size.machine_types:
            self.fail(f"{row.folder} asks for {size.machine_types}, and ran on {pool.machine_type}")
        is_arm = architecture_of(pool.machine_type) == ARM
        if any((ARM in archive) != is_arm for archive in result.builds):
            self.fail(f"{row.folder} ran on {pool.machine_type} with the builds {result.builds}")
        if pool.price_per_hour is not None and row.wall_s is not None:
            vm_hours = size.cores / pool.slots * row.wall_s / 3600
            costs = [price * vm_hours for price in self._prices_of(pool)]
            # A row may be stored before the advice tells of a change.
            if not min(costs) * 0.9999 <= (row.cost_usd or -1.0) <= max(costs) * 1.0001:
                self.fail(f"{row.folder} cost one of {costs}, and its row says {row.cost_usd}")

    def _prices_of(self, pool: Pool) -> list[float]:
        """Each price that its VMs truly have at some time."""
        steps = self._world.scenario.spot_prices.get(pool.machine_type) if pool.spot else None
        return [price for _, price in steps] if steps else [pool.price_per_hour or 0.0]

    def fail(self, problem: str) -> None:
        raise self._violation(problem)

    def _violation(self, problem: str) -> Violation:
        return Violation(f"seed {self._world.manifest.seed}, at {self._world.now:.2f} s: {problem}")
