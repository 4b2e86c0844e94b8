"""Reads the profiles of a run as they come, until they say which functions changed."""

from collections import defaultdict

import msgspec

from dispatcher.analysis.profiles.explanations import Explanation, Pair, explanation_of
from dispatcher.analysis.profiles.subjects import Subject, Timing
from dispatcher.errors import DispatcherError
from dispatcher.reporting.stored.failures import Failures
from dispatcher.reporting.wording import label
from dispatcher.statistics.sign_flips import LOOKS
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Result
from measurer.shared.causes import Cause
from measurer.shared.stored.filestore import Filestore
from measurer.shared.stored.profiles import PROFILE_FILE, Profile

_FAILURES_TO_GIVE_UP = 4


class Reading:
    def __init__(self, store: Filestore, subject: Subject, timing: Timing) -> None:
        self.explanation: Explanation | None = None
        self.problem: DispatcherError | None = None
        self.pairs: list[Pair] = []
        self._store, self._subject, self._timing = store, subject, timing
        self._blocks = 0  # that have been read

    @property
    def is_over(self) -> bool:
        found = self.explanation
        return bool(self.problem or (found and (found.is_settled or found.pairs == LOOKS[-1])))

    def catch_up(self) -> None:
        blocks: dict[int, dict[bool, Result]] = defaultdict(dict)
        for result in read_results(self._store):
            blocks[result.row.repetition][self._is_variant(result)] = result
        # Quick pairs end first, so reading past a gap would favour them.
        while not self.is_over and (block := blocks.get(self._blocks + 1)):
            self._take([block[False], block[True]])
            self._blocks += 1

    def _is_variant(self, result: Result) -> bool:
        return result.row.params == self._subject.cells[1]

    def _take(self, results: list[Result]) -> None:
        if failed := next((each for each in results if each.row.state != "done"), None):
            failures = self._blocks + 1 - len(self.pairs)
            is_usual = failures >= max(_FAILURES_TO_GIVE_UP, len(self.pairs))
            if is_usual or failed.row.cause in (Cause.CANNOT_START, Cause.BUILD):
                self.problem = DispatcherError(self._describe(failed))
            return
        files = (self._store.read(f"{each.row.folder}/{PROFILE_FILE}") for each in results)
        self.pairs.append(pair := Pair(*(msgspec.json.decode(f, type=Profile) for f in files)))
        if len(used := {each.profiler for each in (*pair, *self.pairs[0])}) > 1:
            self.problem = DispatcherError(
                f"some trials ran under {' and some under '.join(sorted(used))}, whose profiles "
                "cannot be compared\n  -> choose one with --profiler"
            )
        elif len(self.pairs) in LOOKS:
            self.explanation = explanation_of(self._subject, self._timing, self.pairs)

    def _describe(self, failed: Result) -> str:
        """The run is about to be removed, so its log is shown now."""
        failures = Failures(self._store)
        failures.add(failed)
        log = [f"  | {line}" for line in failures.commonest_first()[0].log]
        problem, *remedies = (failed.row.reason or "").split("\n")
        variant = label(
            self._subject.variant if self._is_variant(failed) else self._subject.baseline
        )
        return "\n".join([f"cannot profile {variant}: {problem}", *log, *remedies])
