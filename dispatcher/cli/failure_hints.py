"""The key that a newcomer's file most likely lacks, judging by how its trials failed."""

from collections.abc import Iterator, Sequence

from dispatcher.analysis.data import Failure
from dispatcher.config import Experiment
from measurer.shared.causes import Cause

_SOLVERS_CODES = (10, 20)


def hints(failures: Sequence[Failure], experiment: Experiment) -> Iterator[str]:
    codes = {each.example.exit_code for each in failures if each.example.cause is Cause.EXIT_CODE}
    if experiment.success_codes == (0,) and codes.intersection(_SOLVERS_CODES):
        yield "If 10 and 20 are a solver's answers, add `success_codes: [10, 20]`."
    if any("No such file or directory" in line for each in failures for line in each.log):
        yield "Each trial starts in a fresh folder. List the files that it needs in `inputs`."
