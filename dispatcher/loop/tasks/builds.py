"""The builds that tasks need: which are outstanding, and what the ended ones gave."""

import itertools
from collections.abc import Iterable, Sequence, Set

from msgspec.structs import replace

from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.statistics.metric_keys import is_chosen
from dispatcher.store.ledger.records import Built
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.causes import Cause
from measurer.shared.results import Outcome
from measurer.shared.tasks import BuildTask


class Builds:
    def __init__(self, catalog: Catalog, state: LedgerState) -> None:
        self._catalog = catalog
        self._state = state
        self._outstanding: set[str] = set()
        self._blocked: set[str] = set()  # by an earlier step

    @property
    def outstanding(self) -> Set[str]:
        return self._outstanding

    def require(self, builds: Iterable[str]) -> list[str]:
        """Returns those that can start now."""
        new = {b for b in builds if b not in self._state.built and b not in self._outstanding}
        self._outstanding |= new
        self._blocked |= new - self._state.running.keys()
        return self._unblock()

    def note_ended(self, build: str) -> list[str]:
        """Returns those that can start now."""
        self._outstanding.discard(build)
        return self._unblock()

    def running(self) -> tuple[str, ...]:
        """Their titles, from the one that has run longest."""
        began = [self._state.running[b] for b in self._outstanding if b in self._state.running]
        began.sort(key=lambda each: (each.at, each.task))
        return tuple(self._catalog.builds[each.task].title for each in began)

    def made_from(self, archive: str) -> list[str]:
        """The build that has this archive, if one still does, and those that lie over it."""
        own = {
            task for task, built in self._state.built.items() if built.outcome.archive == archive
        }
        return [b.id for b in self._catalog.builds.values() if own & {b.id, *b.needs}]

    def require_again(self, builds: Sequence[str]) -> list[str]:
        self._outstanding.difference_update(builds)
        return self.require(builds)

    def archives(self, needs: Sequence[str]) -> tuple[str, ...]:
        if not needs:
            return ()
        return tuple(b.outcome.archive for b in self._ended(needs) if b.outcome.archive)

    def failure(self, needs: Sequence[str]) -> Built | None:
        """The first of these that failed, with the outcome that it gives to what needs it."""
        if not needs:
            return None
        broken = next((built for built in self._ended(needs) if built.outcome.failure), None)
        if broken is None or broken.outcome.cause in (Cause.BUILD, Cause.BUILD_LOST):
            return broken
        own = broken.outcome
        outcome = Outcome(
            failure=f"{self._catalog.builds[broken.task].title} failed: {own.failure}",
            cause=Cause.BUILD_LOST if own.cause is Cause.LOST else Cause.BUILD,
            stdout=own.stdout,
            stderr=own.stderr,
        )
        return replace(broken, outcome=outcome)

    def narrowed(self, task: str, outcome: Outcome, only: Sequence[str]) -> Outcome:
        """A suite's list with what `only` leaves of it. A build that has no benchmark fails."""
        if outcome.failure or self._catalog.builds[task].step != self._catalog.step_that_lists:
            return outcome
        listed = outcome.benchmarks
        kept = {name: listed[name] for name in listed if not only or is_chosen(name, only)}
        if kept:
            return replace(outcome, benchmarks=kept)
        reason = "it has no benchmark"
        if listed:
            some = ", ".join(itertools.islice(listed, 3))
            reason = f"`only` matches none of its {len(listed):,} benchmarks, such as {some}"
        return replace(outcome, failure=reason, cause=Cause.NOT_RUN, benchmarks={})

    def describe(self, task: str, number: int) -> BuildTask:
        needs = self._catalog.builds[task].needs
        earlier = tuple(self._task(need, number) for need in needs)
        return replace(self._task(task, number), builds=self.archives(needs), earlier=earlier)

    def _task(self, task: str, number: int) -> BuildTask:
        build = self._catalog.builds[task]
        settings = self._catalog.settings.of_build(build.params)
        return BuildTask(
            id=task,
            number=number,
            params=build.params,
            settings=settings,
            step=build.step,
            gives_revision=build.step == self._catalog.step_of_revision,
            lists=build.step == self._catalog.step_that_lists,
            records_links=build.step in self._catalog.steps_with_layouts,
        )

    def _ended(self, needs: Sequence[str]) -> list[Built]:
        return [self._state.built[need] for need in needs if need in self._state.built]

    def _unblock(self) -> list[str]:
        builds = self._catalog.builds
        free = sorted(b for b in self._blocked if self._outstanding.isdisjoint(builds[b].needs))
        self._blocked.difference_update(free)
        return free
