"""Which events count, and what they mean for the ledger. This is where a trial counts once.

A task has at most one running attempt. A start is accepted only for a task that waits, with a
number above all its earlier ones, and any other event only from that running attempt.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.loop.tasks.costs import Costs
from dispatcher.loop.tasks.host_faults import HostFaults
from dispatcher.loop.tasks.kinds import Kind, kind_of, runs_trials
from dispatcher.loop.tasks.tasks import Tasks
from dispatcher.loop.tasks.waiting import Waiting
from dispatcher.loop.vms.prices import Prices
from dispatcher.store.ledger import records
from dispatcher.store.ledger.records import Began, Record, Result
from dispatcher.store.ledger.rows import with_snapshots
from dispatcher.store.ledger.writer import Ledger
from measurer.shared import messages
from measurer.shared.causes import Cause
from measurer.shared.messages import Event, LossCause
from measurer.shared.results import Host, Outcome
from measurer.shared.tasks import attempt_folder

MAX_CRASHES = 5
FALLBACK_AFTER_LOSSES = 2
MAX_CHILDREN_IN_ALL = 1_000_000


class Counting:
    def __init__(
        self, experiment: Experiment, ledger: Ledger, tasks: Tasks, waiting: Waiting
    ) -> None:
        self.host_faults = HostFaults()
        self._experiment = experiment
        self._ledger = ledger
        self._state = ledger.state
        self._tasks = tasks
        self._waiting = waiting
        self._costs = Costs(Prices((), ledger), waiting.routing, self._state)

    def price_by(self, prices: Prices) -> None:
        self._costs = Costs(prices, self._waiting.routing, self._state)

    def resume(self) -> None:
        """Offer all that the ledger leaves open."""
        state, waiting, catalog = self._state, self._waiting, self._tasks.catalog
        for task in itertools.chain(state.done, state.failed, state.running):
            waiting.remove(task)
        for child in state.children.values():
            catalog.builds_for(child.params)
        builds = self._tasks.builds.require(catalog.builds)
        waiting.hold_for_builds()
        for trial in [task for task, history in state.histories.items() if history.snapshots]:
            self._measure_next(trial)
        self._offer(builds)
        for task in [*state.histories, *state.children]:
            if kind_of(task) is Kind.BLOCK and not self._tasks.blocks.is_needed(task):
                self._drop(task)
            elif task in state.running or state.has_ended(task) or state.history(task).draft:
                waiting.remove(task)
            elif runs_trials(task):
                waiting.offer(task)
        self._offer_groups()

    def start(self, event: messages.Started, worker: str, host: Host) -> bool:
        history = self._state.history(event.task)
        # A job may come from a dispatcher that knew of checkpoints and builds it never stored.
        if event.number <= history.attempts or event.restore != history.checkpoint:
            return False
        if not self._waiting.remove(event.task):
            return False
        if self._tasks.awaits_build(event.task):
            self._waiting.offer(event.task)
            return False
        self._ledger.add(
            Began(
                task=event.task,
                attempt=event.attempt,
                number=event.number,
                at=event.at,
                worker=worker,
                host=host,
                restore=event.restore,
                launch=event.launch or self._state.launch,
                trials=event.trials,
            )
        )
        self._measure_next(event.task)
        return True

    def accept(self, event: Event) -> None:
        began = self._state.running.get(event.task)
        if began is None or began.attempt != event.attempt:
            return
        match event:
            case messages.Ended():
                self._end(began, event.outcome)
            case messages.Abandoned(never_fits=True):
                self._give_up(began, event.detail)
            case messages.Abandoned():
                if event.outlasted_s:
                    self._waiting.outlasted_s[event.task] = event.outlasted_s
                self.lose(began, event.cause, event.detail, starts_over=event.damaged_checkpoint)
                if event.damaged_build:
                    self._build_again(event.damaged_build)
            # What an earlier dispatcher stored, and did not live to acknowledge, comes again.
            case messages.Captured() if event.index == len(
                self._state.history(event.task).snapshots
            ):
                self._store_snapshot(event)
            case messages.Checkpointed():
                stored = records.CheckpointStored(task=event.task, checkpoint=event.checkpoint)
                self._ledger.add(stored)
            case messages.Spawned():
                self._add_child(event)
                # Its parent may hold the only VM, so its builds come to that lane.
                self._waiting.reroute(self._tasks.needs(event.child))

    def accept_final_heartbeat(self, heartbeat: messages.Heartbeat) -> None:
        """From a worker that this dispatcher has no link to."""
        for event in heartbeat.events:
            if isinstance(event, messages.Started):
                self.start(event, heartbeat.worker, heartbeat.host)
            else:
                self.accept(event)

    def lose_all_on(self, vm: str, cause: LossCause, detail: str) -> None:
        for began in list(self._state.running_on.get(vm, {}).values()):
            self.lose(began, cause, detail)

    def lose(
        self, began: Began, cause: LossCause, detail: str, *, starts_over: bool = False
    ) -> None:
        task = began.task
        if self._state.running.get(task) is not began:
            return  # dropped a moment ago, with the trial or the comparison that it was for
        self._ledger.add(
            records.Lost(
                task=task,
                attempt=began.attempt,
                cause=cause,
                detail=detail,
                starts_over=starts_over,
            )
        )
        history = self._state.history(task)
        losses = history.preemptions + history.crashes
        if losses >= self._experiment.max_lost_attempts or history.crashes >= MAX_CRASHES:
            self._give_up(
                began, f"lost {losses} times, which is the limit; last: {detail or cause}"
            )
            return
        self._try_again(task)
        if history.preemptions >= FALLBACK_AFTER_LOSSES:
            self.fall_back(task)

    def fall_back(self, task: str) -> bool:
        """Move a waiting task to standard VMs, if `on_demand_fallback` has room for it."""
        share, moved = self._experiment.on_demand_fallback, self._state.on_fallback
        has_room = len(moved) < math.ceil(round(share * self._waiting.backlog.total, 6))
        # A child stays with its parent, which could otherwise hold the only VM for ever.
        if not (self._experiment.falls_back and has_room) or kind_of(task) is Kind.CHILD:
            return False
        if task not in moved:
            self._ledger.add(records.MovedToFallback(task=task))
            self._waiting.reroute()
        return True

    def fail_if_unbuilt(self, task: str) -> bool:
        """End a task whose build failed, with that build's log. A block runs what it can."""
        if not self._state.built:
            return False
        broken = self._tasks.builds.failure(self._tasks.needs(task))
        if broken and kind_of(task) is Kind.BLOCK and self._tasks.blocks.can_run(task):
            return False
        if broken:
            self._waiting.remove(task)
            self._conclude(task, None, broken.outcome, broken.folder)
        return broken is not None

    def _give_up(self, began: Began, reason: str) -> None:
        outcome = Outcome(failure=reason, cause=Cause.LOST, stdout=None, stderr=None)
        if kind_of(began.task) is Kind.MEASUREMENT:
            reason = f"measure failed: {reason}"
            outcome = replace(outcome, failure=reason, cause=Cause.MEASURE_LOST)
        self._conclude(began.task, began, outcome)

    def _end(self, began: Began, outcome: Outcome) -> None:
        task, before_s = began.task, began.restore.time_s if began.restore else 0.0
        host = began.host.machine
        if host and (reason := self.host_faults.reason_to_move(task, host, outcome)):
            self.lose(began, "stopped", reason)
            return
        has_failed = False
        for part, end in (outcome.trials or {task: outcome}).items():
            has_failed = has_failed or bool(end.failure)
            if (seconds := end.wall_s if end.slot_s is None else end.slot_s) is not None:
                self._waiting.backlog.learn(part, before_s + seconds)
        if has_failed and self._state.history(task).failures < self._experiment.retries:
            self._ledger.add(records.Failed(task=task, attempt=began.attempt, outcome=outcome))
            self._try_again(task)
        else:
            self._conclude(task, began, outcome)

    def _build_again(self, archive: str) -> None:
        builds = self._tasks.builds.made_from(archive)
        for build in builds:
            if began := self._state.running.get(build):
                self._ledger.add(records.Lost(task=build, attempt=began.attempt, cause="stopped"))
            self._waiting.remove(build)
            if build in self._state.built:
                self._ledger.add(records.Reopened(task=build))
        self._offer(self._tasks.builds.require_again(builds))

    def _try_again(self, task: str) -> None:
        self._measure_next(task)
        self._waiting.offer(task)

    def _conclude(
        self, task: str, began: Began | None, outcome: Outcome, folder: str | None = None
    ) -> None:
        self.host_faults.forget(task)
        folder = attempt_folder(task, began.attempt) if began else folder
        match kind_of(task):
            case Kind.BUILD:
                outcome = self._tasks.builds.narrowed(task, outcome, self._experiment.only)
                self._ledger.add(records.Built(task=task, outcome=outcome, folder=folder))
                self._offer(self._tasks.builds.note_ended(task))
                self._waiting.note_built(task)
                if (groups := self._tasks.groups) and groups.can_take_lists:
                    for decided in groups.take_lists():
                        self._ledger.add(decided)
                    self._offer_groups()
            case Kind.BLOCK:
                results = self._tasks.blocks.results(task, began, outcome)
                self._count_block(task, [self._costs.priced(each, task) for each in results])
            case Kind.MEASUREMENT:
                trial = self._tasks.measurements.trial_of(task)
                self._ledger.add(
                    records.SnapshotMeasured(task=task, trial=trial, outcome=outcome, folder=folder)
                )
                self._measure_next(trial)
            case Kind.TRIAL | Kind.CHILD:
                result = self._tasks.trials.result(task, began, outcome, folder)
                result = self._costs.priced(result, task)
                if self._state.history(task).unmeasured and not outcome.failure:
                    self._ledger.add(records.Ran(draft=result))
                else:
                    self._count(result)

    def _count(self, result: Result) -> None:
        if snapshots := self._state.history(result.row.trial).snapshots:
            result = with_snapshots(result, snapshots)
        self._ledger.add(result)
        self._measure_next(result.row.trial)

    def _count_block(self, task: str, results: Sequence[Result]) -> None:
        """Nothing is committed meanwhile, so the ledger gets all of it or none."""
        decided, needless = self._tasks.blocks.read(results)
        ended: list[Record] = [records.BlockEnded(task=task), *results, *decided]
        for record in ended:
            self._ledger.add(record)
        for other in needless:
            self._drop(other)

    def _offer_groups(self) -> None:
        """Those that an earlier dispatcher formed."""
        if groups := self._tasks.groups:
            self._offer(task for task in groups.unended if task not in self._state.running)

    def _drop(self, block: str) -> None:
        self.host_faults.forget(block)
        self._waiting.remove(block)
        if began := self._state.running.get(block):
            self._ledger.add(records.Lost(task=block, attempt=began.attempt, cause="unneeded"))

    def _store_snapshot(self, event: messages.Captured) -> None:
        self._ledger.add(
            records.SnapshotStored(
                task=event.task, attempt=event.attempt, time_s=event.time_s, archive=event.archive
            )
        )
        if self._experiment.measure is None:
            name = self._state.history(event.task).snapshots[-1].measure_task
            self._ledger.add(
                records.SnapshotMeasured(task=name, trial=event.task, outcome=Outcome())
            )
        self._measure_next(event.task)

    def _measure_next(self, trial: str) -> None:
        outdated, due = self._tasks.measurements.follow(trial)
        if outdated:
            self._waiting.remove(outdated)
        if due and due not in self._state.running:
            self._waiting.offer(due)
        history = self._state.history(trial)
        if history.draft and not history.unmeasured:
            self._count(history.draft)

    def _add_child(self, event: messages.Spawned) -> None:
        if event.child in self._state.children:
            return
        trials = self._tasks.trials
        self._ledger.add(
            records.ChildAdded(
                task=event.child,
                parent=event.task,
                params=event.params,
                repetition=trials.identity(event.task)[1],
                depth=trials.depth(event.task) + 1,
            )
        )
        if reason := self._refusal_of(event):
            outcome = Outcome(failure=f"not run: {reason}", cause=Cause.NOT_RUN)
            self._conclude(event.child, None, outcome)
            return
        self._offer([*self._tasks.builds.require(trials.needs(event.child)), event.child])

    def _refusal_of(self, event: messages.Spawned) -> str | None:
        if len(self._state.children) > MAX_CHILDREN_IN_ALL:
            return f"an experiment may have {MAX_CHILDREN_IN_ALL:,} child trials"
        machines = self._waiting.routing.machines_of(event.task)
        if self._waiting.lanes.machines_for(event.params) is not machines:
            return f"a child must run on its parent's machine type, {' or '.join(machines.types)}"
        return None

    def _offer(self, tasks: Iterable[str]) -> None:
        for task in tasks:
            self._waiting.offer(task)
