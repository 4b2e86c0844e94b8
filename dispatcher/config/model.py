"""An experiment with everything resolved: the form that is stored, and read on other machines.

The rules for writing a file are not here. They may tighten; what was stored must always open.
So a field is never removed or renamed, and a new one has a default.
"""

from typing import Literal

from msgspec import Struct

DEFAULT_MAX_TRIALS = 200
DEFAULT_THRESHOLD = 0.02


class BuildStep(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A command that runs once for each combination of the axes in `per`."""

    command: str | tuple[str, ...]
    per: tuple[str, ...] = ()


class Prices(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """US dollars for an hour of one VM."""

    spot: float | None = None
    standard: float | None = None
    dispatcher: float | None = None


class Experiment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Fields have the names of the file's keys. Durations are seconds and sizes are bytes."""

    experiment: str
    description: str = ""

    matrix: dict[str, tuple[str, ...]] = {}
    include: tuple[dict[str, str], ...] = ()
    exclude: tuple[dict[str, str], ...] = ()
    trials: int | Literal["auto"] = 1
    compare: str | None = None
    baseline: str | None = None
    # With `trials: auto`, these two and `baseline` are always set.
    max_trials: int | None = None
    threshold: float | None = None
    gate: bool = False
    seed: int | None = None

    command: str | tuple[str, ...] | None = None
    worker: str | None = None
    env: dict[str, str] = {}
    # The name in a trial's folder -> the absolute path on the machine that read the file.
    inputs: dict[str, str] = {}
    outputs: tuple[str, ...] = ()
    build: tuple[BuildStep, ...] = ()
    measure: str | tuple[str, ...] | None = None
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
    local_experiment: bool = True

    cloud_project: str | None = None
    cloud_compute_zone: tuple[str, ...] = ()
    docker_registry: str | None = None
    image: str | None = None
    packages: tuple[str, ...] = ()
    runner_machine_type: str = "n2d-standard-4"
    runner_disk_size: int = 30 * 2**30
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
    schedule: str | None = None
    timezone: str = "UTC"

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
