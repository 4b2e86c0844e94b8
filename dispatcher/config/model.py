"""An experiment with everything resolved: the form that is stored, and read on other machines.

The rules for writing a file are not here. They may tighten; what was stored must always open.
So a field is never removed or renamed, and a new one has a default.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class BuildStep(_Stored):
    """A command that runs once for each combination of the axes in `per`."""

    command: str | tuple[str, ...]
    per: tuple[str, ...] = ()


class Prices(_Stored):
    """US dollars for an hour of one VM."""

    spot: float | None = None
    standard: float | None = None
    dispatcher: float | None = None


class Experiment(_Stored):
    """Fields have the names of the file's keys. Durations are seconds and sizes are bytes."""

    experiment: str = Field(description="The experiment's name. Default: the file's stem.")
    description: str = Field("", description="Free text, shown in the report.")

    matrix: dict[str, tuple[str, ...]] = Field(
        {}, description="Axes, each a list of values or a glob. Each is an environment variable."
    )
    include: tuple[dict[str, str], ...] = Field((), description="Cells to add.")
    exclude: tuple[dict[str, str], ...] = Field((), description="Cells of the matrix to drop.")
    trials: int = Field(1, description="Repetitions of each cell.")
    compare: str | None = Field(None, description="The axis under comparison. Default: the first.")
    seed: int | None = Field(None, description="Fixes the order of trials and their TRIAL_SEED.")

    command: str | tuple[str, ...] | None = Field(
        None, description="What is timed. Text runs in bash; a list runs with no shell."
    )
    worker: str | None = Field(
        None, description="In place of command: module:Class, with run(params) -> dict."
    )
    env: dict[str, str] = Field({}, description="More environment variables.")
    # The name in a trial's folder -> the absolute path on the machine that read the file.
    inputs: dict[str, str] = Field({}, description="Files and folders that trials see.")
    outputs: tuple[str, ...] = Field((), description="Files of a trial to keep.")
    build: tuple[BuildStep, ...] = Field((), description="Untimed steps that write into $BUILD.")
    measure: str | tuple[str, ...] | None = Field(
        None, description="An untimed command that prints one JSON object."
    )
    metrics: dict[str, Literal["lower", "higher"]] = Field(
        {}, description="Which way is better, for each metric."
    )

    timeout: float | None = Field(None, description="Reaching it fails the trial.")
    max_total_time: float | None = Field(
        None, description="Reaching it ends the trial as a success."
    )
    snapshot: tuple[str, ...] = Field(
        (), description="Files that are captured and measured while the trial runs."
    )
    snapshot_period: float = Field(
        900.0, description="How often snapshots and checkpoints are taken."
    )
    checkpoint: tuple[str, ...] = Field(
        (), description="Paths that are saved each period and restored after a lost attempt."
    )
    retries: int = Field(0, description="Reruns after a failure.")
    max_lost_attempts: int = Field(
        25, description="How often a trial may be lost with its worker before it fails."
    )
    warmup: int = Field(0, description="Untimed runs before the timed one.")
    expected_duration: float | None = Field(
        None, description="How long a trial should take: a hint for scaling."
    )
    instrument: Literal["memcheck", "callgrind"] | None = Field(
        None, description="A Valgrind tool to run the command under."
    )
    runner_num_cpu_cores: int = Field(1, description="Physical cores of each trial.")
    runner_memory: int | None = Field(None, description="The memory limit of each trial.")

    experiment_filestore: str | None = Field(
        None, description="A folder or gs:// URL for results. Default: under DISPATCHER_HOME."
    )
    report_filestore: str | None = Field(None, description="A folder or gs:// URL for reports.")
    redis_host: str | None = Field(
        None, description="host[:port] or URL of an existing Redis. Default: a private one."
    )
    worker_timeout: float = Field(
        60.0, description="A worker that is silent for this long loses its attempts."
    )
    local_experiment: bool = Field(
        True, description="Run on this machine. Default: true unless cloud_project is set."
    )

    cloud_project: str | None = Field(None, description="The Google Cloud project's id.")
    cloud_compute_zone: tuple[str, ...] = Field((), description="One zone or a list.")
    docker_registry: str | None = Field(None, description="Where the workers' image is kept.")
    image: str | None = Field(
        None, description="The image. Default: <docker_registry>/measure-worker:<experiment>."
    )
    packages: tuple[str, ...] = Field(
        (), description="Debian packages that `dispatcher image` adds to the image."
    )
    runner_machine_type: str = Field(
        "n2d-standard-4", description="The workers' machine type. The default grows to fit a trial."
    )
    runner_disk_size: int = Field(30 * 2**30, description="The size of each worker's disk.")
    max_instances: int = Field(10, description="The most worker VMs at once.")
    preemptible_runners: bool = Field(True, description="Use Spot VMs.")
    on_demand_fallback: float = Field(
        0.0, description="The share of trials that may move to standard VMs."
    )
    boot_timeout: float = Field(
        600.0, description="A VM whose worker has not reported by then is replaced."
    )
    network: str | None = Field(None, description="The VPC network.")
    subnetwork: str | None = Field(None, description="The subnetwork.")
    external_ip: bool = Field(
        True, description="Give VMs a public address. Without one they need another way to Google."
    )
    service_account: str | None = Field(None, description="The VMs' service account.")
    dispatcher_service_account: str | None = Field(
        None, description="That of the dispatcher VM and Scheduler jobs. Default: service_account."
    )

    deadline: float | None = Field(
        None, description="The longest that the whole run may take. A cloud run always has one."
    )
    budget_usd: float | None = Field(
        None, description="The run stops before its estimated cost passes this."
    )
    prices: Prices = Field(
        default_factory=Prices, description="US dollars for an hour of one VM, for the estimate."
    )
    schedule: str | None = Field(None, description="A cron line, for `dispatcher schedule`.")
    timezone: str = Field("UTC", description="The tz database name that schedule is read in.")

    @property
    def runner_disk_bytes(self) -> int:
        return self.runner_disk_size
