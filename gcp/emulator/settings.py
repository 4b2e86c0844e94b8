"""How the emulated cloud behaves. Every field may be changed while it runs."""

from dataclasses import dataclass, field


@dataclass(kw_only=True, slots=True)
class EmulatorSettings:
    boot_s: float = 0.2
    operation_s: float = 0.05
    page_size: int | None = None
    run_processes: bool = True

    # Scarcity and unreliability.
    stockout_zones: set[str] = field(default_factory=set)
    stockout_types: set[str] = field(default_factory=set)
    unreachable_zones: set[str] = field(default_factory=set)
    quota_cpus: int | None = None
    reported_quotas: dict[str, int] = field(default_factory=dict)  # by metric; not enforced
    api_error_rate: float = 0.0
    seed: int | None = None
    preempt_after_s: float | None = None
    preempt_grace_s: float = 5.0
    fail_boot: bool = False
    stuck_methods: set[str] = field(default_factory=set)
    member_error: str | None = None
    stalled_units: set[str] = field(default_factory=set)  # of the OS: they never finish starting
    double_delivery: bool = False
    object_write_interval_s: float = 1.0

    # Advice on Spot VMs. It does not change what happens to them.
    gives_advice: bool = True
    spot_prices: dict[str, float] = field(default_factory=dict)  # by type, from the start
    price_changes: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # date, USD
    preempted_shares: dict[str, float] = field(default_factory=dict)  # by type
    obtainability: dict[str, float] = field(default_factory=dict)  # by zone

    # A project that is not set up.
    missing_projects: set[str] = field(default_factory=set)
    missing_buckets: set[str] = field(default_factory=set)
    missing_images: set[str] = field(default_factory=set)
    missing_networks: set[str] = field(default_factory=set)
    denied_permissions: set[str] = field(default_factory=set)
    disabled_apis: set[str] = field(default_factory=set)
    quota_project: str | None = None  # of the caller's login: `disabled_apis` are then its own
    constraints: set[str] = field(default_factory=set)  # of the organisation's policy
    private_google_access: bool = True
    soft_delete_s: int = 0  # how long every bucket says that it keeps deleted objects
    # The service accounts that have each role. This is reported, but not enforced.
    # By default a group is an owner too, so any account that a file names may be one.
    project_roles: dict[str, set[str]] = field(
        default_factory=lambda: {"roles/owner": {"default", "group:accounts@example.com"}}
    )
    parent: str | None = None  # of every project: "organization" or "folder"
    organisation_roles: dict[str, set[str]] = field(default_factory=dict)
    resource_roles: dict[str, set[str]] = field(default_factory=dict)  # on any other resource

    # What Google's documents leave open. A client should be right with either value.
    actions_between_restarts: bool = True
    console_when_stopped: bool = False
    groups_take_notice: bool = True
    migrating_families: set[str] = field(default_factory=lambda: {"e2", "z3"})
    stockout_stopping_s: float = 0.0
    duplicate_member_status: int = 409
    literal_wall_clock: bool = True
    preemption_listing_lag_s: float = 0.0
    record_preemptions: bool = True
    repair_keeps_id: bool = False
    replay_request_id: bool = True
    report_quotas: bool = True
    spot_reads_preemptible: bool = True
    wait_returns_early: bool = False

    def lacks_image(self, reference: str) -> bool:
        return any(text in reference for text in tuple(self.missing_images))
