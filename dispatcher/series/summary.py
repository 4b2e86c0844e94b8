"""The little that a series keeps of each run. It outlasts the run's own files."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.comparisons import Outcome
from dispatcher.config.model import Revision
from dispatcher.statistics.nightly import NightlyChange
from dispatcher.statistics.sequential.decisions import Gate

FORMAT = 1

State = Literal["running", "paused", "finished", "stopped", "interrupted", "skipped"]


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    """The fields up to `layouts` are those of a comparison in `report --json`."""

    metric: str
    where: dict[str, str]
    a: str
    b: str
    verdict: Outcome
    ratio: float | None = None
    ratio_ci: tuple[float, float] | None = None
    gate: Gate | None = None
    layouts: int = 1
    better: Literal["lower", "higher"] = "lower"
    step: NightlyChange | None = None
    why_withheld: CautionKind | UnsetType = UNSET
    assumed: bool | UnsetType = UNSET  # set if `better` is only a guess

    @property
    def is_bad(self) -> bool:
        return self.gate == "fail" or self.verdict == "worse"


class Summary(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    started_at: float
    state: State = "running"
    reason: str = ""
    emulated: bool = False
    revisions: dict[str, Revision] = {}
    candidate: str | None = None  # the value of `revision` that the series follows
    is_measured: bool = False  # the candidate was judged, and can serve as the next `last-run`
    has_changed: bool = False  # if so, it can also serve as the next `last-change`
    lacks_baseline: bool = False  # it failed where the candidate worked, and hid any regression
    failing: tuple[str, ...] = ()  # digests of the cells in which it had no success
    file_digest: str = ""
    gate: Gate | None = None
    done: int = 0
    failed: int = 0
    comparisons: tuple[Finding, ...] = ()

    @property
    def varied_layouts(self) -> bool:
        return any(each.layouts > 1 for each in self.comparisons)

    @property
    def branch(self) -> str:
        """The one that was checked out, if the candidate was `HEAD`."""
        own = self.revisions.get(str(self.candidate))
        return own.branch if own else ""
