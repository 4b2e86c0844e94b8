"""What `trials: auto` promises, checked against the ledger as it is stored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from dispatcher.analysis.cells import gather, place_of
from dispatcher.analysis.sequential import gate_of, read_pairs
from dispatcher.config import Cells, Experiment
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.statistics.sequential.blocks import pairs_by_variant
from dispatcher.statistics.sequential.candidate import Candidate
from dispatcher.statistics.sequential.rules import rule_of
from dispatcher.statistics.units import benchmark_and_unit
from dispatcher.store.ledger.records import Decided, Record, Result
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from measurer.shared.results import Row
from measurer.shared.stored.filestore import Filestore


class BlockAudit:
    def __init__(self, experiment: Experiment, fail: Callable[[str], None]) -> None:
        self._experiment, self._fail = experiment, fail
        self._blocks: set[tuple] = set()

    def check_segment(self, records: Iterable[Record]) -> None:
        blocks = defaultdict(list)
        for row in (record.row for record in records if isinstance(record, Result)):
            for benchmark in row.benchmarks or [None]:
                blocks[self._combination(row.params), benchmark, row.repetition].append(row)
        for block, rows in blocks.items():
            if block in self._blocks or self._experiment.baseline not in map(self._variant, rows):
                self._fail(f"the block {block} was stored in parts")
            self._blocks.add(block)
            if len({self._variant(row) for row in rows}) < len(rows):
                self._fail(f"the block {block} counts twice")
            if len({row.layout for row in rows if row.state == "done"}) > 1:
                self._fail(f"the block {block} mixes layouts")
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
            if any(len(each.differences) > experiment.max_trials for each in afresh.summaries()):
                self._fail(f"{cell} read more values than max_trials")
            # With layouts, the limit in pairs rises as they are read.
            ahead = experiment.max_trials * any(row.layout for row in own)
            if counts[tuple(cell.values())] > max(experiment.max_trials, afresh.pairs) + ahead:
                self._fail(f"{cell} ran more than max_trials")

    def check_suite(self, store: Filestore, manifest: Manifest, status: Status) -> None:
        """The report, with no stored decision to lean on, has to agree with the loop."""
        data = load_run_data(manifest, store, status.state)
        afresh = replace(data, decisions=())
        readings = read_pairs(afresh, gather(afresh)[1])
        found = {(r.candidate.place, each) for r in readings for each in r.candidate.decisions}
        stored = [(place_of(data, each.params), each.decision) for each in data.decisions]
        # Once a gate has failed, the loop reads no further than it needs to.
        has_failed = status.comparisons.gate == "fail"
        if len(set(stored)) < len(stored) or set(stored) - found:
            self._fail(f"{stored} were decided, and its rows say otherwise")
        if found - set(stored) and not has_failed:
            self._fail(f"{found - set(stored)} were not decided, and its rows say otherwise")
        if status.state != "finished":
            return
        if not has_failed and any(each.candidate.is_open for each in readings):
            self._fail("the run finished while a benchmark was open")
        if self._experiment.gate and gate_of(readings) != status.comparisons.gate:
            self._fail(f"the gate is {status.comparisons.gate}, and its rows say otherwise")
        for row in data.rows:
            listed = data.benchmarks[place_of(data, row.params)]
            ran = {benchmark_and_unit(name)[0] for name in row.metrics}
            if row.state == "done" and ran != set(row.benchmarks).intersection(listed):
                self._fail(f"{row.trial} was for {row.benchmarks}, and ran {ran}")

    def _variant(self, row: Row) -> str:
        return row.params[self._experiment.compare]

    def _combination(self, params: dict[str, str]) -> tuple[str, ...]:
        return tuple(value for axis, value in params.items() if axis != self._experiment.compare)
