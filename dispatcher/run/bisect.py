"""Runs the steps of a bisection, each as one launch of an experiment that grows.

So its builds, its bill and its rows are in one ledger, and resuming is the search from its start,
with the stored steps answering at once.
"""

import dataclasses
import errno
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from dispatcher.analysis.data import RunData
from dispatcher.analysis.sequential import checked_step
from dispatcher.config import Cells, Experiment, LoadedExperiment
from dispatcher.config.model import BISECT_AXIS, DEFAULT_MAX_TRIALS, DEFAULT_THRESHOLD
from dispatcher.config.repository import AXIS
from dispatcher.config.secret_values import without_notify
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.planning.bisection import Bisection, Question
from dispatcher.reporting.text.cautions import why_withheld
from dispatcher.revisions.between import Line, may_undo
from dispatcher.revisions.checkouts import check_out
from dispatcher.revisions.git import GitError, Repository
from dispatcher.run.start import Launch, Options, start
from dispatcher.run.stop_watch import StopWatch
from dispatcher.statistics.metric_keys import Keys, matches
from dispatcher.statistics.metrics import BUILT_IN
from dispatcher.statistics.sequential.bisect_steps import BisectTest, Sizing, step_for
from dispatcher.statistics.sequential.rules import rule_of
from dispatcher.store.inputs import digest_inputs
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Built
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.manifest import find_manifest
from dispatcher.store.resuming.changes import conflicts
from dispatcher.store.status import Status, read_status
from measurer.shared.results import Row
from measurer.shared.scratch import scratch_folder
from measurer.shared.tasks import digest_of

_NAME_BYTES = 80


class Unfinished(Exception):
    def __init__(self, status: Status) -> None:
        self.status = status


class NoCheckout(Exception):
    """Of the middle commit of a halving."""


def check_can_bisect(loaded: LoadedExperiment, metric: str | None) -> None:
    experiment = loaded.experiment
    has_metrics = experiment.measure or experiment.harness or experiment.worker
    if not experiment.repository:
        problem, remedy = "names no `repository`", "add it, and a build that is `per: [revision]`"
    elif experiment.snapshot or experiment.checkpoint:
        problem, remedy = "has trials that cannot be paired", "remove `snapshot` and `checkpoint`"
    elif AXIS in experiment.settings:
        problem, remedy = "sets keys for some revisions", "set them alike for every commit"
    elif metric not in (None, *BUILT_IN) and not (has_metrics or experiment.instrument):
        problem, remedy = f"measures no {metric!r}", f"give --metric one of {', '.join(BUILT_IN)}"
    else:
        return
    raise UsageError(f"cannot bisect: {loaded.path} {problem}\n  -> {remedy}")


class Bisecting:
    def __init__(
        self,
        loaded: LoadedExperiment,
        options: Options,
        repository: Repository,
        line: Line,
        combinations: Sequence[Mapping[str, str]],
        metric: str | None,
        tell: Callable[[str], None],
        began_at: float | None = None,
    ) -> None:
        file, commits = loaded.experiment, line.commits
        threshold = DEFAULT_THRESHOLD if file.threshold is None else file.threshold
        if metric:  # it may be a short form of the key, or the key of it
            longer = (key for key in file.thresholds if matches(metric, key))
            if key := next(longer, None) or Keys(file.thresholds).of(metric):
                threshold = file.thresholds[key]
        most = file.max_trials or DEFAULT_MAX_TRIALS
        self.search = Bisection(
            len(commits),
            len(combinations),
            metric,
            threshold,
            most,
            partial(may_undo, repository, line),
            self._why_unfair,
        )
        # All that chooses the steps is in the name, so the stored ones are those asked for again.
        ends = [commits[0].commit, commits[-1].commit]
        asked = digest_of([ends, metric, combinations, threshold, to_builtins(file.metrics)])[:8]
        stem = file.experiment.encode()[:_NAME_BYTES].decode(errors="ignore")
        self.name = f"{stem}-bisect-{asked}"
        self._experiment = replace(
            without_notify(file),
            experiment=self.name,
            matrix={},
            include=(),
            exclude=(),
            trials="auto",
            compare=AXIS,
            baseline=commits[0].commit,
            max_trials=most,
            threshold=threshold,
            gate=False,
            schedule=None,
            report_filestore=None,
        )
        self._loaded, self._options, self._tell = loaded, options, tell
        self._commits, self._combinations = commits, combinations
        entry = options.backend(self._experiment).entry
        self.store, self._watch = entry.open(), StopWatch(entry, began_at or time.time())
        self.has_launched = False
        self._stored = self._find_stored()
        self._rows = self._read_rows() if self._stored else {}

    def answer(self, question: Question, attend: Callable[[Launch], Status]) -> list[BisectTest]:
        """Raises `Unfinished` if its launch does not finish, and `NoCheckout`."""
        number = len(self._experiment.bisect_steps) + 1
        stored = self._stored.bisect_steps if self._stored else ()
        is_halving, before = question.plan.kind == "halve", self._experiment
        if is_halving and number <= len(stored) and not self._was_asked(question, number):
            raise NoCheckout("git could not check it out when the search came to it")
        if number < len(stored):  # a new max_trials must not undo what later steps rest on
            question = question._replace(plan=stored[number - 1])
        self._grow(question, number)
        steps = self._read(question, number)
        # A dispatcher that died may have left its fleet.
        last = read_status(self.store) if number == len(stored) else None
        if any(step.is_open for step in steps) or (last and not last.has_ended):
            loaded = dataclasses.replace(self._loaded, experiment=self._experiment)
            try:
                launch = self._start(loaded, question)
            except NoCheckout:
                self._experiment = before
                raise
            self.has_launched = True
            status = attend(launch)
            if status.state != "finished":
                raise Unfinished(status)
            self._options = replace(self._options, restart=False)
            self._rows = self._read_rows()
            steps = self._read(question, number)
        assert not any(step.is_open for step in steps), "the loop reads the same rows"
        return steps

    def programs_as_built(self) -> list[str]:
        """Those that could not be linked again in some commit."""
        built = (each for each in Listing.of(self.store).records() if isinstance(each, Built))
        return sorted({name for each in built for name in each.outcome.as_built})

    def _why_unfair(self, step: Sizing) -> str:
        return why_withheld([checked_step(RunData.of(self._experiment), step)])

    def _start(self, loaded: LoadedExperiment, question: Question) -> Launch:
        """A middle commit is to blame only if git fails on it again, just after its ends worked."""
        try:
            return start(loaded, self._options, self._tell, self._watch)
        except GitError as error:
            if question.plan.kind != "halve":
                raise
            problem = error.problem
        low, middle, high = question.commits
        if not (self._checkout_problem(low) or self._checkout_problem(high)):
            if (again := self._checkout_problem(middle)) is None:
                return start(loaded, self._options, self._tell, self._watch)
            if not any(os.strerror(full) in again for full in (errno.ENOSPC, errno.EDQUOT)):
                raise NoCheckout(f"repository: {again}")
        raise DispatcherError(
            f"repository: {problem}\n  -> once git works again, the same command goes on"
        )

    def _checkout_problem(self, place: int) -> str | None:
        repository = Repository(str(self._experiment.repository), os.environ)
        with scratch_folder("sources") as scratch:
            try:
                check_out(repository, self._commits[place].commit, Path(scratch, "checkout"))
            except GitError as error:
                return error.problem
        return None

    def _find_stored(self) -> Experiment | None:
        if (manifest := find_manifest(self.store)) is None:
            return None
        old, digests = manifest.experiment, digest_inputs(self._experiment.inputs, self.store.url)
        most = max(old.most_trials, self._experiment.most_trials)
        same_steps = replace(self._experiment, include=old.include, max_trials=most)
        if changed := conflicts(manifest, same_steps, digests, retry_failed=False):
            self._tell(f"It starts afresh, since the file has changed: {', '.join(changed)}.")
            self._options = replace(self._options, restart=True)
            return None
        self._experiment = replace(self._experiment, max_trials=most)
        return old

    def _was_asked(self, question: Question, number: int) -> bool:
        """A commit that git could not check out has left no step."""
        assert self._stored
        asked = {cell[AXIS] for cell in self._stored.include if cell[BISECT_AXIS] == str(number)}
        return asked == {self._commits[at].commit for at in question.commits}

    def _grow(self, question: Question, number: int) -> None:
        experiment, commits = self._experiment, [self._commits[at] for at in question.commits]
        cells = [
            {AXIS: revision.commit, BISECT_AXIS: str(number), **self._combinations[index]}
            for index in question.combinations
            for revision in commits
        ]
        self._experiment = replace(
            experiment,
            include=(*experiment.include, *cells),
            revisions=experiment.revisions | {each.commit: each for each in commits},
            bisect_steps=(*experiment.bisect_steps, question.plan),
        )

    def _read_rows(self) -> dict[frozenset[tuple[str, str]], dict[int, Row]]:
        """By their cells, and then by their blocks."""
        rows: dict[frozenset[tuple[str, str]], dict[int, Row]] = defaultdict(dict)
        for result in read_results(self.store):
            rows[frozenset(result.row.params.items())][result.row.repetition] = result.row
        return rows

    def _read(self, question: Question, number: int) -> list[BisectTest]:
        rule, steps = rule_of(self._experiment, Cells(self._experiment)), []
        for index in question.combinations:
            place = {BISECT_AXIS: str(number), **self._combinations[index]}
            cells = [{AXIS: self._commits[at].commit, **place} for at in question.commits]
            columns = [self._rows.get(frozenset(cell.items()), {}) for cell in cells]
            steps.append(step := step_for(question.plan, rule))
            # As the loop does, up to the first block that has not ended.
            for block in takewhile(columns[0].__contains__, count(1)):
                step.add([column[block] for column in columns])
        return steps
