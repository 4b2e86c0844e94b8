"""What is known of a whole run, for the tests of cautions and for their sentences."""

from collections import Counter
from collections.abc import Callable, Sequence

from dispatcher.analysis.cautions.omissions import Omissions
from dispatcher.analysis.cells import Combination
from dispatcher.analysis.data import RunData
from dispatcher.statistics.metric_keys import is_glob, unmatched
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import Row


class RunFacts:
    def __init__(
        self, data: RunData, metrics: Sequence[Metric], combinations: Sequence[Combination]
    ) -> None:
        self.data, self.combinations = data, combinations
        self.cells = [cell for each in combinations for cell in each.cells.values()]
        self.done = sum(cell.done for cell in self.cells)
        self.trials = [row for row in data.rows if row.parent is None]
        self.children = [row for row in data.rows if row.parent is not None]
        self.compared = [metric for metric in metrics if metric.compared]
        self.assumed = [metric for metric in self.compared if metric.assumed]
        self.without_baseline = sum(data.baseline not in each.cells for each in combinations)
        counts = ({cell.done for cell in each.cells.values()} for each in combinations)
        self.unequal_counts = [each for each in counts if len(each) > 1]  # of successes
        curves = [*(row.snapshots for row in self.trials), *(c.snapshots for c in data.live)]
        self.snapshot_errors = [each.error for curve in curves for each in curve if each.error]
        self.missing_values = self._missing_values()  # by metric
        self.omissions = Omissions(data)
        for row in data.rows:
            self.omissions.add(row, data.unmatched.get(row.trial, ()))

    def mixes(self, setting: Callable[[Row], str | None]) -> bool:
        """Whether the trials had more values of it than the file's axes ask for."""
        found = {
            (tuple(map(row.params.get, self.data.machine_axes)), value)
            for row in self.trials
            if (value := setting(row)) is not None
        }
        return len(found) > len({asked for asked, _ in found})

    def _missing_values(self) -> Counter[str]:
        keys = (key for key in self.data.directions if not is_glob(key))
        compared = dict.fromkeys(metric.name for metric in self.compared)
        names = dict.fromkeys([*unmatched(keys, compared), *compared], 0)
        gaps = Counter(names)
        for cell in self.cells:
            if self.data.is_grouped:
                ran = Counter(b for r in cell.rows if r.state == "done" for b in r.benchmarks or ())
                asked = ((name, ran[benchmark_and_unit(name)[0]]) for name in names)
                gaps.update({name: n - len(cell.samples.get(name, ())) for name, n in asked})
                continue
            fewest = min(map(len, cell.samples.values()), default=0)
            if fewest < cell.done or not names.keys() <= cell.samples.keys():
                gaps.update({name: cell.done - len(cell.samples.get(name, ())) for name in names})
        return +gaps
