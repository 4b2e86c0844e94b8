"""A resolved experiment, as it is stored and read on other machines, and the table of its keys.

Each field of `Experiment` declares one key: its type, the form in which a file writes it, what an
edit means for a stored run, its default, and the description that editors show. An edit is refused
unless the field says otherwise. Checks between keys are in `resolve/`.

A stored experiment must always open, so it is checked against the types only, and not against the
forms. For the same reason, a field is never removed or renamed, and a new one has a default.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

from msgspec import Struct
from msgspec.structs import force_setattr

from dispatcher.config import limits, names
from dispatcher.config.forms import cloud, cron, quantities, work
from dispatcher.config.forms.basic import AS_TYPED, PATHS, Form, choice, scalar, several, words
from dispatcher.config.forms.matrix import COMMITS, MATRIX, PATTERNS
from dispatcher.config.forms.own_machines import ARGUMENTS, HOSTS, SLURM, Host, Slurm
from dispatcher.config.forms.prices import PRICES
from dispatcher.config.forms.quantities import DURATION, TRUTH, count
from dispatcher.config.forms.redis_url import redis_server
from dispatcher.config.forms.variants import BASELINE, COMPARE
from dispatcher.config.forms.work import COMMAND, Command
from dispatcher.config.keys import OnChange, declared
from dispatcher.config.repository import repository_address
from dispatcher.config.variants import Compare, axes_in, variant_of
from measurer.shared.stored.profiles import Profiling

DEFAULT_MAX_TRIALS = 200
DEFAULT_MIN_TRIALS = 30
DEFAULT_THRESHOLD = 0.02
BISECT_AXIS = "BISECT_STEP"

Harness = Literal[
    "google-benchmark", "pytest-benchmark", "go", "cargo", "jmh", "pyperf", "vitest", "catch2"
]
SuiteKind = Literal["go", "cargo", "pytest", "google-benchmark"]
Direction = Literal["lower", "higher"]
MetricKind = Literal["ignore", "set", "time-to-event"]
Instrument = Literal["memcheck", "callgrind"]
Layouts = Literal["vary", "as-built"]
Event = Literal["regression", "failure", "undecided", "always"]

ACCEPTED, MAY_RISE, OWN_RULE = OnChange.ACCEPTED, OnChange.MAY_RISE, OnChange.OWN_RULE
REFUSED_IN_CLOUD = OnChange.REFUSED_IN_CLOUD
_BETTER: dict[str, Direction] = {"lower": "lower", "time-to-event": "lower"}
_BETTER |= {"higher": "higher", "set": "higher"}
_IN_TRIAL = several(scalar(names.path_in_trial))


class BuildStep(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A command that runs once for each combination of the axes in `per`."""

    command: Command
    per: tuple[str, ...] = ()


class Revision(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    commit: str
    subject: str = ""
    is_aside: bool = False  # a series' baseline that the history of its candidate lacks
    branch: str = ""  # that was checked out, if this is a series' candidate `HEAD`
    is_uncommitted: bool = False  # we made it of the working tree, so no clone has it


class BisectStep(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one step of `dispatcher bisect` has to decide of its commits."""

    kind: Literal["confirm", "halve", "size"]
    metric: str | None = None  # None: any that `trials: auto` would decide
    better: Direction | None = None  # for a metric with no known direction
    counts_failures: bool = True  # as pairs that their side lost
    comparisons: int = 1  # that share the error rate
    threshold: float = 0.0
    max_blocks: int


class MetricOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A value of `metrics` that is a mapping."""

    better: Direction | None = None
    threshold: float | None = None


class Prices(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """US dollars for an hour of one VM."""

    spot: float | None = None
    standard: float | None = None
    dispatcher: float | None = None


class CellSettings(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """What a value of an axis sets for its cells, in place of the file's own keys."""

    env: dict[str, str] = {}
    command: Command | None = None
    timeout: float | None = None
    cpu_timeout: float | None = None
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

    experiment: Annotated[str, scalar(names.experiment_name), ACCEPTED]
    """The experiment's name. Default: the file's stem."""
    description: Annotated[str, AS_TYPED, ACCEPTED] = ""
    """Free text, shown in the report."""

    matrix: Annotated[dict[str, tuple[str, ...]], MATRIX, OWN_RULE] = {}
    """Axes, each a list of values, a glob or tags. Each is an environment variable."""
    include: Annotated[tuple[dict[str, str], ...], PATTERNS, OWN_RULE] = ()
    """Cells to add."""
    exclude: Annotated[tuple[dict[str, str], ...], PATTERNS, OWN_RULE] = ()
    """Cells of the matrix to drop."""
    repository: Annotated[str | None, scalar(repository_address), OWN_RULE] = None
    """A git URL or path. The values of the axis revision become its commits."""
    commits: Annotated[dict[str, str], COMMITS, ACCEPTED] = {}
    """Pins values of the axis revision to commits, by their full ids."""
    revisions: Annotated[dict[str, Revision], OWN_RULE] = {}
    """Not a key: the commit of each value of the axis revision when the run began."""
    tags: Annotated[tuple[str, ...], ACCEPTED] = ()
    """Not a key: the globs of `revision: {tags: ...}`. The matrix has the matching tags."""
    settings: Annotated[dict[str, dict[str, CellSettings]], OWN_RULE] = {}
    """Not a key: what each value of each axis sets. No two axes set the same thing."""
    trials: Annotated[int | Literal["auto"], quantities.TRIALS, OWN_RULE] = 1
    """Repetitions of each cell, or auto: until each comparison is decided."""
    compare: Annotated[Compare, COMPARE, OWN_RULE] = None
    """The axis or axes under comparison. Default: the first; with a repository, revision."""
    baseline: Annotated[str | None, BASELINE, OWN_RULE] = None
    """The variant that each other is compared with: a value, or a mapping of several axes."""
    # With `trials: auto`, `baseline`, `max_trials` and `threshold` are always set.
    max_trials: Annotated[int | None, count(1, limits.MAX_TRIALS), OWN_RULE] = None
    """The most repetitions of a cell under trials: auto. Default: 200."""
    min_trials: Annotated[int | None, count(1, limits.MAX_TRIALS), ACCEPTED] = None
    """The fewest pairs for a pass or a win. Default: 30 with a gate, else 14."""
    precision: Annotated[float | None, quantities.PRECISION, ACCEPTED] = None
    """Under trials: auto, go on until each interval reaches at most this far either way."""
    threshold: Annotated[float | None, quantities.THRESHOLD, ACCEPTED] = None
    """The smallest difference that matters under trials: auto. Default: 2%."""
    gate: Annotated[bool, TRUTH, ACCEPTED] = False
    """Under trials: auto, exit with 4 if a variant is worse than the baseline."""
    layouts: Annotated[Layouts | None, choice(*get_args(Layouts)), OWN_RULE] = None
    """vary: a verdict on time covers many layouts of a build's programs. as-built: only one."""
    bisect_steps: Annotated[tuple[BisectStep, ...], ACCEPTED] = ()
    """Not a key: the steps of `dispatcher bisect` so far. BISECT_AXIS numbers them."""
    seed: Annotated[int | None, count(0, 2**63 - 1), OWN_RULE] = None
    """Fixes the order of trials and their TRIAL_SEED."""

    command: Annotated[Command | None, COMMAND] = None
    """What is timed. Text runs in bash; a list runs with no shell."""
    worker: Annotated[str | None, scalar(names.worker_class)] = None
    """In place of command: module:Class, with run(params) -> dict."""
    setup: Annotated[Command | None, COMMAND] = None
    """An untimed command before each run of command. It may leave a server running."""
    teardown: Annotated[Command | None, COMMAND] = None
    """An untimed command after each run of command."""
    success_codes: Annotated[tuple[int, ...], work.SUCCESS_CODES] = (0,)
    """Exit codes of command that mean success. Default: 0."""
    env: Annotated[dict[str, str], work.ENV] = {}
    """More environment variables."""
    folder: str | None = None
    """Not a key: where `dispatcher compare` runs its commands."""
    # The name in a trial's folder -> the absolute path on the machine that read the file.
    inputs: Annotated[dict[str, str], PATHS, OWN_RULE] = {}
    """Files and folders that trials see."""
    outputs: Annotated[tuple[str, ...], _IN_TRIAL, ACCEPTED] = ()
    """Files of a trial to keep."""
    build: Annotated[tuple[BuildStep, ...], work.BUILD] = ()
    """Untimed steps that write into $BUILD."""
    measure: Annotated[Command | None, COMMAND] = None
    """An untimed command that prints one JSON object."""
    harness: Annotated[Harness | None, choice(*get_args(Harness))] = None
    """The format of what `measure` prints or, without it, of what `command` prints."""
    suite: Annotated[SuiteKind | None, choice(*get_args(SuiteKind))] = None
    """The kind of benchmark suite to build, list and run. It sets `harness`."""
    only: Annotated[tuple[str, ...], several(AS_TYPED)] = ()
    """Globs of the suite's benchmarks to run. Default: all."""
    metrics: Annotated[
        dict[str, Direction | MetricKind | MetricOptions], work.METRICS, OWN_RULE
    ] = {}
    """For each metric: lower, higher, ignore, set, time-to-event, or better and threshold."""
    agree: Annotated[tuple[str, ...] | None, several(AS_TYPED), ACCEPTED] = None
    """What variants must have in common: exit_code, stdout or metrics. Default: exit_code."""

    timeout: Annotated[float | None, DURATION, MAY_RISE] = None
    """Reaching it fails the trial."""
    cpu_timeout: Annotated[float | None, DURATION, MAY_RISE] = None
    """Like timeout, for the CPU time of all the trial's processes together."""
    max_total_time: Annotated[float | None, DURATION] = None
    """Reaching it ends the trial as a success."""
    snapshot: Annotated[tuple[str, ...], _IN_TRIAL] = ()
    """Files that are captured and measured while the trial runs."""
    snapshot_period: Annotated[float, DURATION] = 900.0
    """How often snapshots and checkpoints are taken."""
    checkpoint: Annotated[tuple[str, ...], _IN_TRIAL] = ()
    """Paths that are saved each period and restored after a lost attempt."""
    retries: Annotated[int, count(0, 10_000), ACCEPTED] = 0
    """Reruns after a failure."""
    max_lost_attempts: Annotated[int, count(1, 10_000), ACCEPTED] = 25
    """How often a trial may be lost with its worker before it fails."""
    warmup: Annotated[int, count(0, 10_000)] = 0
    """Untimed runs before the timed one."""
    expected_duration: Annotated[float | None, DURATION, ACCEPTED] = None
    """How long a trial should take: a hint for scaling."""
    instrument: Annotated[Instrument | None, choice(*get_args(Instrument))] = None
    """A Valgrind tool to run the command under."""
    profiler: Annotated[Command | None, COMMAND, ACCEPTED] = None
    """For `dispatcher explain`: perf, py-spy, callgrind or a command. Default: the best one."""
    profiling: Profiling | None = None
    """Not a key: set in the run that `dispatcher explain` makes for its profiles."""
    runner_num_cpu_cores: Annotated[int, quantities.CORES] = 1
    """Physical cores of each trial."""
    runner_memory: Annotated[int | None, quantities.MEMORY, MAY_RISE] = None
    """The memory limit of each trial."""

    experiment_filestore: Annotated[str | None, cloud.FILESTORE, ACCEPTED] = None
    """A folder or gs:// URL for results. Default: under DISPATCHER_HOME."""
    report_filestore: Annotated[str | None, cloud.FILESTORE, ACCEPTED] = None
    """A folder or gs:// URL for reports."""
    redis_host: Annotated[str | None, scalar(redis_server), ACCEPTED] = None
    """host[:port] or URL of an existing Redis. Default: a private one."""
    worker_timeout: Annotated[float, DURATION, ACCEPTED] = 60.0
    """A worker that is silent for this long loses its attempts."""
    secrets: Annotated[tuple[str, ...], words(scalar(names.secret_name)), ACCEPTED] = ()
    """Names of shell variables for git, builds, trials and notify. No value is stored."""
    notify: Annotated[str | None, scalar(str), ACCEPTED] = None
    """A URL, or $NAME of a secret, that is sent a message when a run ends."""
    notify_on: Annotated[tuple[Event, ...], words(choice(*get_args(Event))), ACCEPTED] = (
        "regression",
        "failure",
        "undecided",
    )
    """Any of regression, failure, undecided and always. Default: the first three."""
    local_experiment: Annotated[bool, TRUTH, OWN_RULE] = True
    """Run on this machine. Default: true unless hosts, slurm or cloud_project is set."""
    hosts: Annotated[tuple[Host, ...], HOSTS, OWN_RULE] = ()
    """Machines to run on, as ssh takes them, or mappings with host, cpus and python."""
    ssh_options: Annotated[tuple[str, ...], ARGUMENTS, ACCEPTED] = ()
    """More arguments for ssh, such as [-F, ssh_config]."""
    slurm: Annotated[Slurm | None, SLURM, OWN_RULE] = None
    """Run the workers as Slurm jobs, with this partition, time, cores and sbatch options."""

    cloud_project: Annotated[str | None, scalar(cloud.project), REFUSED_IN_CLOUD] = None
    """The Google Cloud project's id."""
    cloud_compute_zone: Annotated[tuple[str, ...], cloud.ZONES, ACCEPTED] = ()
    """One zone or a list."""
    docker_registry: Annotated[str | None, cloud.REGISTRY, ACCEPTED] = None
    """Where the workers' image is kept."""
    image: Annotated[str | None, cloud.IMAGE, REFUSED_IN_CLOUD] = None
    """The image. Default: <docker_registry>/measure-worker:<experiment>."""
    packages: Annotated[tuple[str, ...], words(cloud.PACKAGE), REFUSED_IN_CLOUD] = ()
    """Debian packages that `dispatcher image` adds to the image."""
    # Empty: the default for each cell's size. `size_of` gives the types of a cell.
    runner_machine_type: Annotated[str | tuple[str, ...], cloud.MACHINE_TYPES, OWN_RULE] = (
        "n2d-standard-4",
    )
    """The workers' machine type, or a list of them. The default grows to fit a trial."""
    runner_disk_size: Annotated[int, quantities.DISK, ACCEPTED] = 30 * 2**30
    """The size of each worker's disk."""
    runner_disk_type: Annotated[str | None, cloud.DISK_TYPE, REFUSED_IN_CLOUD] = None
    """The type of each worker's disk, such as pd-ssd."""
    min_cpu_platform: Annotated[str | None, cloud.CPU_PLATFORM, REFUSED_IN_CLOUD] = None
    """The oldest processor that a worker may have, such as AMD Milan."""
    labels: Annotated[dict[str, str], cloud.LABELS, ACCEPTED] = {}
    """Labels for the VMs and their disks, by which the bill can be split."""
    container_seccomp: Annotated[
        Literal["unconfined"] | None, choice("default", "unconfined"), REFUSED_IN_CLOUD
    ] = None
    """With unconfined, trials may make the system calls that Docker blocks."""
    max_instances: Annotated[int, count(1, 100_000), ACCEPTED] = 10
    """The most worker VMs, or Slurm jobs, at once."""
    preemptible_runners: Annotated[bool, TRUTH, ACCEPTED] = True
    """Use Spot VMs."""
    on_demand_fallback: Annotated[float, quantities.SHARE, ACCEPTED] = 0.0
    """The share of trials that may move to standard VMs."""
    boot_timeout: Annotated[float, DURATION, ACCEPTED] = 600.0
    """A VM whose worker has not reported by then is replaced."""
    network: Annotated[str | None, cloud.NETWORK, ACCEPTED] = None
    """The VPC network."""
    subnetwork: Annotated[str | None, cloud.SUBNETWORK, ACCEPTED] = None
    """The subnetwork."""
    external_ip: Annotated[bool, TRUTH, ACCEPTED] = True
    """Give VMs a public address. Without one they need another way to Google."""
    service_account: Annotated[str | None, cloud.ACCOUNT, ACCEPTED] = None
    """The VMs' service account. Default: those of `doctor --script`, or the project's own."""
    dispatcher_service_account: Annotated[str | None, cloud.ACCOUNT, ACCEPTED] = None
    """The account of the dispatcher VM and Scheduler jobs. Default: service_account."""

    deadline: Annotated[float | None, DURATION, ACCEPTED] = None
    """The longest that the whole run may take. A cloud run always has one."""
    budget_usd: Annotated[float | None, quantities.BUDGET, ACCEPTED] = None
    """The run stops before its estimated cost passes this."""
    prices: Annotated[Prices, PRICES, ACCEPTED] = Prices()
    """US dollars for an hour of one VM, for the estimate."""
    machine_prices: Annotated[dict[str, Prices], ACCEPTED] = {}
    """Not a key: the prices of each machine type, if there are several."""
    schedule: Annotated[str | None, scalar(cron.cron_line), ACCEPTED] = None
    """A cron line, for `dispatcher schedule`."""
    timezone: Annotated[str, scalar(cron.time_zone), ACCEPTED] = "UTC"
    """The tz database name that schedule is read in."""

    def __post_init__(self) -> None:
        if isinstance(self.runner_machine_type, str):  # as formats 1 and 2 stored a single type
            force_setattr(self, "runner_machine_type", (self.runner_machine_type,))

    def settings_of(self, params: Mapping[str, str]) -> CellSettings:
        found = _NO_SETTINGS
        for axis, values in self.settings.items():
            if own := values.get(params.get(axis, "")):
                found = own if found is _NO_SETTINGS else found | own
        return found

    def variant_of(self, params: Mapping[str, str]) -> str:
        return variant_of(self.compare, params)

    @property
    def compared(self) -> tuple[str, ...]:
        return axes_in(self.compare)

    def prices_of(self, machine_type: str) -> Prices:
        if not self.machine_prices:
            return self.prices
        return self.machine_prices.get(machine_type, Prices(dispatcher=self.prices.dispatcher))

    @property
    def directions(self) -> dict[str, Direction]:
        """The keys of `metrics` that say which way is better."""
        said = {k: v.better if isinstance(v, MetricOptions) else v for k, v in self.metrics.items()}
        return {key: _BETTER[way] for key, way in said.items() if way and way != "ignore"}

    @property
    def sets(self) -> tuple[str, ...]:
        return tuple(key for key, value in self.metrics.items() if value == "set")

    @property
    def events(self) -> tuple[str, ...]:
        return tuple(key for key, value in self.metrics.items() if value == "time-to-event")

    @property
    def agreed(self) -> tuple[str, ...]:
        if self.agree is not None:
            return self.agree
        return () if self.harness else ("exit_code",)

    @property
    def ignored(self) -> tuple[str, ...]:
        return tuple(key for key, value in self.metrics.items() if value == "ignore")

    @property
    def thresholds(self) -> dict[str, float]:
        """The keys of `metrics` that have a threshold of their own."""
        return {
            key: value.threshold
            for key, value in self.metrics.items()
            if isinstance(value, MetricOptions) and value.threshold is not None
        }

    @property
    def is_auto(self) -> bool:
        return self.trials == "auto"

    @property
    def runs_groups(self) -> bool:
        """A block runs some of the suite's open benchmarks. Otherwise a trial runs them all."""
        return self.suite is not None and self.is_auto and not (self.bisect_steps or self.profiling)

    @property
    def most_trials(self) -> int:
        """The most trials of one cell. Under `trials: auto`, the baseline may have more."""
        return (self.max_trials or DEFAULT_MAX_TRIALS) if self.trials == "auto" else self.trials

    @property
    def falls_back(self) -> bool:
        """Some trials may move from Spot VMs to standard ones."""
        return self.in_cloud and self.preemptible_runners and self.on_demand_fallback > 0

    @property
    def in_cloud(self) -> bool:
        """Its workers are VMs, which have machine types and prices."""
        return not (self.local_experiment or self.hosts or self.slurm)

    @property
    def spans_own_machines(self) -> bool:
        """Its trials may run on several machines, of which nothing says that they are alike."""
        return len(self.hosts) > 1 or self.slurm is not None


FORMS = declared(Experiment, Form)
ON_CHANGE = dict.fromkeys(Experiment.__struct_fields__, OnChange.REFUSED)
ON_CHANGE |= declared(Experiment, OnChange)
COMMAND_KEYS = tuple(name for name, form in FORMS.items() if form is COMMAND)
