"""What `trials: auto` promises, checked against the ledger as it is stored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from dispatcher.config import Cells, Experiment
from dispatcher.statistics.sequential.blocks import pairs_by_variant
from dispatcher.statistics.sequential.candidate import Candidate
from dispatcher.statistics.sequential.rules import rule_of
from dispatcher.store.ledger.records import Decided, Record, Result
from dispatcher.store.status import Status
from measurer.shared.results import Row


class BlockAudit:
    def __init__(self, experiment: Experiment, fail: Callable[[str], None]) -> None:
        self._experiment, self._fail = experiment, fail
        self._blocks: set[tuple] = set()

    def check_segment(self, records: Iterable[Record]) -> None:
        blocks = defaultdict(list)
        for row in (record.row for record in records if isinstance(record, Result)):
            blocks[self._combination(row.params), row.repetition].append(row)
        for block, rows in blocks.items():
            if block in self._blocks or self._experiment.baseline not in map(self._variant, rows):
                self._fail(f"the block {block} was stored in parts")
            self._blocks.add(block)
            # An attempt's id holds its worker's name.
            ran = {(r.folder.rpartition("/")[2], r.host, r.launch) for r in rows if r.host}
            if len(ran) > 1:
                self._fail(f"the block {block} spans two workers or two launches: {ran}")

    def check_end(self, rows: Sequence[Row], stored: Sequence[Decided], status: Status) -> None:
        """Reading the rows afresh, as the report does, has to give the stored decisions."""
        experiment, cells = self._experiment, Cells(self._experiment)
        counts = Counter(tuple(row.params.values()) for row in rows)
        for cell in (cell for cell in cells if cell[experiment.compare] != experiment.baseline):
            own = [r for r in rows if self._combination(r.params) == self._combination(cell)]
            pairs = pairs_by_variant(own, experiment.compare, experiment.baseline)
            afresh = Candidate(rule_of(experiment, cells))
            for pair in pairs.get(cell[experiment.compare], ()):
                afresh.add(*pair)
            decisions = tuple(each.decision for each in stored if each.params == cell)
            if decisions != afresh.decisions:
                self._fail(f"{cell} was decided as {decisions}, and its rows say otherwise")
            if status.state == "finished" and afresh.is_open:
                self._fail(f"the run finished while {cell} was open")
            if counts[tuple(cell.values())] > experiment.max_trials:
                self._fail(f"{cell} ran more than max_trials")

    def _variant(self, row: Row) -> str:
        return row.params[self._experiment.compare]

    def _combination(self, params: dict[str, str]) -> tuple[str, ...]:
        return tuple(value for axis, value in params.items() if axis != self._experiment.compare)
