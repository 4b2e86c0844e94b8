"""An experiment with everything resolved: the form that is stored, and read on other machines.

The rules for writing a file are not here. They may tighten; what was stored must always open.
So a field is never removed or renamed, and a new one has a default.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

DEFAULT_MAX_TRIALS = 200
DEFAULT_THRESHOLD = 0.02
BISECT_AXIS = "BISECT_STEP"


class BuildStep(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A command that runs once for each combination of the axes in `per`."""

    command: str | tuple[str, ...]
    per: tuple[str, ...] = ()


class Revision(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    commit: str
    subject: str = ""


class BisectStep(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one step of `dispatcher bisect` has to decide of its commits."""

    kind: Literal["confirm", "halve", "size"]
    metric: str | None = None  # None: any that `trials: auto` would decide
    counts_failures: bool = True  # as pairs that their side lost
    comparisons: int = 1  # that share the error rate
    threshold: float = 0.0
    max_blocks: int


class Prices(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """US dollars for an hour of one VM."""

    spot: float | None = None
    standard: float | None = None
    dispatcher: float | None = None


class CellSettings(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """What a value of an axis sets for its cells, over the file's own keys."""

    env: dict[str, str] = {}
    command: str | tuple[str, ...] | None = None
    timeout: float | None = None
    runner_num_cpu_cores: int | None = None
    runner_memory: int | None = None
    runner_machine_type: tuple[str, ...] = ()

    @property
    def sets_size(self) -> bool:
        return bool(self.runner_num_cpu_cores or self.runner_memory or self.runner_machine_type)

    def __or__(self, other: "CellSettings") -> "CellSettings":
        given = {key: getattr(other, key) or getattr(self, key) for key in self.__struct_fields__}
        given["env"] = self.env | other.env
        return CellSettings(**given)


_NO_SETTINGS = CellSettings()


class Experiment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Fields have the names of the file's keys. Durations are seconds and sizes are bytes."""

    experiment: str
    description: str = ""

    matrix: dict[str, tuple[str, ...]] = {}
    include: tuple[dict[str, str], ...] = ()
    exclude: tuple[dict[str, str], ...] = ()
    repository: str | None = None
    # No key of the file: what each value of the axis `revision` was when the run began.
    revisions: dict[str, Revision] = {}
    # No key of the file: axis -> value -> what it sets. No two axes set the same thing.
    settings: dict[str, dict[str, CellSettings]] = {}
    trials: int | Literal["auto"] = 1
    compare: str | None = None
    baseline: str | None = None
    # With `trials: auto`, these two and `baseline` are always set.
    max_trials: int | None = None
    threshold: float | None = None
    gate: bool = False
    # No key of the file: the steps of `dispatcher bisect` so far. `BISECT_AXIS` numbers them.
    bisect_steps: tuple[BisectStep, ...] = ()
    seed: int | None = None

    command: str | tuple[str, ...] | None = None
    worker: str | None = None
    setup: str | tuple[str, ...] | None = None
    teardown: str | tuple[str, ...] | None = None
    success_codes: tuple[int, ...] = (0,)
    env: dict[str, str] = {}
    # No key of the file: `dispatcher compare` runs its commands here. See `Recipe.folder`.
    folder: str | None = None
    # The name in a trial's folder -> the absolute path on the machine that read the file.
    inputs: dict[str, str] = {}
    outputs: tuple[str, ...] = ()
    build: tuple[BuildStep, ...] = ()
    measure: str | tuple[str, ...] | None = None
    harness: Literal["google-benchmark", "pytest-benchmark", "go", "cargo"] | None = None
    metrics: dict[str, Literal["lower", "higher"]] = {}

    timeout: float | None = None
    max_total_time: float | None = None
    snapshot: tuple[str, ...] = ()
    snapshot_period: float = 900.0
    checkpoint: tuple[str, ...] = ()
    retries: int = 0
    max_lost_attempts: int = 25
    warmup: int = 0
    expected_duration: float | None = None
    instrument: Literal["memcheck", "callgrind"] | None = None
    runner_num_cpu_cores: int = 1
    runner_memory: int | None = None

    experiment_filestore: str | None = None
    report_filestore: str | None = None
    redis_host: str | None = None
    worker_timeout: float = 60.0
    secrets: tuple[str, ...] = ()  # names; `secret_values.py` reads the values
    notify: str | None = None
    notify_on: tuple[Literal["regression", "failure", "always"], ...] = ("regression", "failure")
    local_experiment: bool = True

    cloud_project: str | None = None
    cloud_compute_zone: tuple[str, ...] = ()
    docker_registry: str | None = None
    image: str | None = None
    packages: tuple[str, ...] = ()
    # Empty: the default for each cell's size. `size_of` gives the types of a cell.
    runner_machine_type: str | tuple[str, ...] = "n2d-standard-4"
    runner_disk_size: int = 30 * 2**30
    runner_disk_type: str | None = None
    min_cpu_platform: str | None = None
    labels: dict[str, str] = {}
    container_seccomp: Literal["unconfined"] | None = None  # None is Docker's default
    max_instances: int = 10
    preemptible_runners: bool = True
    on_demand_fallback: float = 0.0
    boot_timeout: float = 600.0
    network: str | None = None
    subnetwork: str | None = None
    external_ip: bool = True
    service_account: str | None = None
    dispatcher_service_account: str | None = None

    deadline: float | None = None
    budget_usd: float | None = None
    prices: Prices = Prices()
    # No key of the file: `prices` for each machine type, where there are several.
    machine_prices: dict[str, Prices] = {}
    schedule: str | None = None
    timezone: str = "UTC"

    def settings_of(self, params: Mapping[str, str]) -> CellSettings:
        found = _NO_SETTINGS
        for axis, values in self.settings.items():
            if own := values.get(params.get(axis, "")):
                found = own if found is _NO_SETTINGS else found | own
        return found

    def prices_of(self, machine_type: str) -> Prices:
        if not self.machine_prices:
            return self.prices
        return self.machine_prices.get(machine_type, Prices(dispatcher=self.prices.dispatcher))

    @property
    def is_auto(self) -> bool:
        return self.trials == "auto"

    @property
    def most_trials(self) -> int:
        """Of a cell. With `trials: auto`, of a variant that is not the baseline."""
        return (self.max_trials or DEFAULT_MAX_TRIALS) if self.trials == "auto" else self.trials

    @property
    def falls_back(self) -> bool:
        """Some trials may move from Spot VMs to standard ones."""
        return (
            not self.local_experiment and self.preemptible_runners and self.on_demand_fallback > 0
        )
