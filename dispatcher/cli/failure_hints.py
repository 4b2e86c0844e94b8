"""The key that a newcomer's file most likely lacks, judging by how its trials failed."""

from collections.abc import Iterator, Sequence

from dispatcher.config import Experiment
from dispatcher.reporting.stored.failures import Failure

_SOLVERS_CODES = ("exit code 10", "exit code 20")


def hints(failures: Sequence[Failure], experiment: Experiment) -> Iterator[str]:
    if experiment.success_codes == (0,) and any(f.reason in _SOLVERS_CODES for f in failures):
        yield "If 10 and 20 are a solver's answers, add `success_codes: [10, 20]`."
    if any("No such file or directory" in line for each in failures for line in each.log):
        yield "Each trial starts in a fresh folder. List the files that it needs in `inputs`."
