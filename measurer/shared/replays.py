"""What `dispatcher replay` tells the worker process that it turns into."""

from msgspec import Struct

from measurer.shared.recipe import Recipe
from measurer.shared.results import Row
from measurer.shared.tasks import TrialTask

BUILD_AGAIN = (
    "restore it from a copy, or run the file with more trials, which makes that build again"
)


class Replay(Struct, frozen=True, kw_only=True):
    filestore: str
    recipe: Recipe
    task: TrialTask
    children: dict[str, Row]  # what `measure-worker wait` gives the trial
    opens_shell: bool
