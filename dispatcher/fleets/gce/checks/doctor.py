"""Checks that a project is ready for an experiment. It changes nothing."""

from collections.abc import Callable, Iterator
from functools import partial

from dispatcher.config import Experiment, sizes_in
from dispatcher.config.secret_values import problems_in_shell
from dispatcher.errors import ConfigError
from dispatcher.fleets.backend import Finding
from dispatcher.fleets.gce.accounts import accounts_of, buckets_of
from dispatcher.fleets.gce.checks import needs, roles
from dispatcher.fleets.gce.checks.account_checks import check_roles
from dispatcher.fleets.gce.checks.quotas import reports_vcpu_quota, shortages
from dispatcher.fleets.gce.machines.blueprint import REDIS_PORT, subnetwork_path
from dispatcher.fleets.gce.machines.machine_types import specs_for
from dispatcher.fleets.gce.machines.offers import checked_offers
from dispatcher.fleets.gce.preflight import network_of, project_of
from dispatcher.planning.pools import region_of
from gcp import clients, project
from gcp.compute import Compute, last_part
from gcp.errors import CloudError, Kind
from gcp.retries import classified
from gcp.storage import Bucket

_YOU = '--member="user:$(gcloud config get account)"'
_LOG_IN = "gcloud auth application-default login"


Findings = Iterator[Finding]


def examine(experiment: Experiment) -> Iterator[tuple[str, Finding]]:
    """Each finding, with the name of its check."""
    doctor = _Doctor(experiment)
    checks: dict[str, Callable[[], Findings]] = {
        "credentials": doctor.credentials,
        "APIs": doctor.apis,
        "permissions": doctor.permissions,
        "accounts": doctor.accounts,
        "bucket": doctor.buckets,
        "image": doctor.images,
        "network": doctor.network,
        "policies": doctor.policies,
        "machine type": doctor.machine_type,
        "quota": doctor.quota,
    }
    if experiment.secrets:
        checks["secrets"] = doctor.secrets
    for name, check in checks.items():
        findings = [*_findings_of(check)]
        yield from ((name, finding) for finding in findings)
        if name == "credentials" and findings[0].level == "problem":
            return


def _findings_of(check: Callable[[], Findings]) -> Findings:
    try:
        yield from check()
    except CloudError as error:
        yield Finding("unknown", f"could not be checked: {error}")


def _soft_delete(bucket: str) -> Findings:
    if kept_s := Bucket(bucket).soft_delete_s():
        yield Finding(
            "warning",
            f"gs://{bucket} keeps deleted objects for {kept_s / 86400:.0f} days, "
            "so you pay for every checkpoint that a run replaces",
            f"gcloud storage buckets update gs://{bucket} --clear-soft-delete",
        )


class _Doctor:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._project = experiment, project_of(experiment)
        self._compute = Compute(self._project)
        self._regions = [*dict.fromkeys(map(region_of, experiment.cloud_compute_zone))]

    def credentials(self) -> Findings:
        try:
            with classified():
                clients.credentials()
            self._compute.default_service_account()
        except CloudError as error:
            if error.kind is not Kind.API_DISABLED:
                remedies = {
                    Kind.NO_CREDENTIALS: _LOG_IN,
                    Kind.NOT_FOUND: "gcloud projects list",
                    Kind.DENIED: self._grant(_YOU, "roles/compute.instanceAdmin.v1"),
                }
                text = f"cannot reach {self._project}: {error}"
                yield Finding("problem", text, remedies.get(error.kind, ""))
                return
        yield Finding("ok", f"{self._project} answers")

    def apis(self) -> Findings:
        apis = needs.apis_of(self._experiment)
        names = [api.partition(".")[0] for api in apis]
        off = " ".join(api for api in apis if not project.api_is_enabled(self._project, api))
        if off:
            remedy = f"gcloud services enable {off} --project={self._project}"
            yield Finding("problem", f"not enabled: {off}", remedy)
        else:
            yield Finding("ok", f"{', '.join(names)} are enabled")

    def permissions(self) -> Findings:
        more = roles.FOR_SECRETS if self._experiment.secrets else {}
        by_role = {role: (*some, *more.get(role, ())) for role, some in roles.CALLER.items()}
        wanted = [permission for some in by_role.values() for permission in some]
        held = project.granted(self._project, [*wanted, roles.ACT_AS])
        for role, permissions in by_role.items():
            if missing := [permission for permission in permissions if permission not in held]:
                yield Finding("problem", f"you lack {', '.join(missing)}", self._grant(_YOU, role))
        if roles.ACT_AS not in held:
            for account in dict.fromkeys(accounts_of(self._compute, self._experiment)):
                bind = f"iam service-accounts add-iam-policy-binding {account}"
                yield Finding(
                    "warning",
                    f"you need {roles.ACT_AS} on {account}, and do not have it on the project",
                    roles.grant(f"{bind} --project={self._project}", _YOU, roles.ACT_AS_ROLE),
                )
        elif held.issuperset(wanted):
            yield Finding("ok", "you may create and delete all that a run needs")

    def secrets(self) -> Findings:
        problems = problems_in_shell(self._experiment)
        yield from (Finding("problem", text, remedy) for text, remedy in problems)
        if not problems:
            yield Finding("ok", f"this shell has {', '.join(self._experiment.secrets)}")

    def accounts(self) -> Findings:
        workers, dispatcher = accounts = accounts_of(self._compute, self._experiment)
        findings = [*check_roles(self._experiment, needs.role_needs(self._experiment, accounts))]
        yield from findings
        if not findings and workers == dispatcher:
            shared = "which trials can use: see dispatcher_service_account"
            yield Finding("ok", f"{workers} has its roles, {shared}")
        elif not findings:
            yield Finding("ok", f"{workers} and {dispatcher} have their roles")

    def buckets(self) -> Findings:
        for name in buckets_of(self._experiment):
            try:
                missing = sorted({*roles.BUCKET} - Bucket(name).granted([*roles.BUCKET]))
            except CloudError as error:
                if error.kind is not Kind.NOT_FOUND:
                    raise
                yield Finding(
                    "problem",
                    f"gs://{name} does not exist",
                    f"gcloud storage buckets create gs://{name} --location={self._regions[0]} "
                    "--uniform-bucket-level-access --soft-delete-duration=0 "
                    f"--project={self._project}",
                )
                continue
            if missing:
                yield Finding(
                    "problem",
                    f"you lack {', '.join(missing)} on gs://{name}",
                    roles.grant(
                        f"storage buckets add-iam-policy-binding gs://{name}",
                        _YOU,
                        roles.BUCKET_ROLE,
                    ),
                )
            else:
                yield Finding("ok", f"you may read and write gs://{name}")
            yield from _findings_of(partial(_soft_delete, name))

    def images(self) -> Findings:
        for image in needs.images_of(self._experiment):
            try:
                digest = project.image_digest(image)
            except CloudError as error:
                if error.kind is not Kind.NOT_FOUND:
                    raise
                yield Finding("problem", f"{image} does not exist", "dispatcher image FILE")
                continue
            if digest:
                yield Finding("ok", f"{image} exists")
            else:
                yield Finding("unknown", f"{image} was not checked: it is no Artifact Registry tag")

    def network(self) -> Findings:
        try:
            findings = [*self._network_findings()]
        except CloudError as error:
            if error.kind is not Kind.NOT_FOUND:
                raise
            name = last_part(self._experiment.network or "default")
            remedy = f"gcloud compute networks create {name} --project={self._project}"
            if self._experiment.subnetwork:
                remedy = f"gcloud compute networks subnets list --project={self._project}"
            findings = [Finding("problem", str(error), remedy)]
        yield from findings or [Finding("ok", "it exists, and gives VMs a way to Google")]
        yield Finding("unknown", "not checked: whether firewall rules let workers reach Redis")

    def policies(self) -> Findings:
        yield Finding("unknown", "not checked: your organisation's; a run names one that refuses")

    def _network_findings(self) -> Findings:
        experiment = self._experiment
        _, host, *_, name = network_of(experiment).split("/")
        automatic = Compute(host).network(name).get("autoCreateSubnetworks")
        if not automatic and not experiment.subnetwork:
            remedy = f"gcloud compute networks subnets list --network={name} --project={host}"
            yield Finding("problem", f"{name} is a custom network: set `subnetwork`", remedy)
            return
        if host != self._project and experiment.redis_host is None:
            yield Finding(
                "warning",
                f"{name} belongs to {host}, where a rule must let workers reach port {REDIS_PORT}",
                f"gcloud compute firewall-rules list --filter=network:{name} --project={host}",
            )
        for zone in {region_of(zone): zone for zone in experiment.cloud_compute_zone}.values():
            path = subnetwork_path(experiment, zone)
            region, subnet = path.split("/")[3::2] if path else (region_of(zone), name)
            if region != region_of(zone):
                text = f"the subnetwork is in {region}, and {zone} is not: give only its name"
                yield Finding("problem", text)
            elif not (
                Compute(host).subnetwork(region, subnet).get("privateIpGoogleAccess")
                or experiment.external_ip
            ):
                yield Finding(
                    "problem",
                    f"with no external IP, VMs in {region} need Private Google Access",
                    f"gcloud compute networks subnets update {subnet} --region={region} "
                    f"--enable-private-ip-google-access --project={host}",
                )

    def machine_type(self) -> Findings:
        experiment = self._experiment
        try:
            offers = checked_offers(self._compute, experiment)
        except ConfigError as error:
            for problem in error.problems:
                yield Finding("problem", f"{problem.where}: {problem.problem}", problem.remedy)
            return
        for zone, machine in sorted(offers.lacking):
            yield Finding("ok", f"{zone} has no {machine}, so the other zones get its VMs")
        slots = {spec.machine_type: spec.slots for spec in specs_for(experiment, offers.vcpus)}
        for machine, count in slots.items():
            sizes = [size for size in sizes_in(experiment) if machine in size.machine_types]
            least = min(size.cores for size in sizes)
            needed = max((size.memory or 0) * (count * least // size.cores) for size in sizes)
            if needed > (memory_mib := offers.shapes[machine]["memoryMb"]) << 20:
                text = f"{count} trials at runner_memory need more than its {memory_mib} MiB"
                remedy = "choose a highmem runner_machine_type"
                yield Finding("warning", f"{machine}: {text}", remedy)
            else:
                yield Finding("ok", f"{machine} has room for {count} of the trials at once")

    def quota(self) -> Findings:
        experiment = self._experiment
        try:
            shapes = checked_offers(self._compute, experiment).shapes
        except ConfigError:
            yield Finding("unknown", "not checked, for want of a usable machine type")
            return
        vcpus = {machine: shape["guestCpus"] for machine, shape in shapes.items()}
        page = f"https://console.cloud.google.com/iam-admin/quotas?project={self._project}"
        for region in self._regions:
            found = self._compute.region(region)
            short = shortages(experiment, vcpus, found, self._compute.project_quotas())
            unread = [each for each in vcpus if not reports_vcpu_quota(experiment, each, found)]
            if short is None:
                yield Finding("unknown", f"{region} did not report its quotas")
            elif unread:
                text = f"{region} does not report the vCPU quota of {', '.join(unread)}"
                yield Finding("unknown", text, f"look for CPUS_PER_VM_FAMILY at {page}")
            elif not short:
                yield Finding("ok", f"no quota reported for {region} is below max_instances")
            for shortage in short or ():
                yield Finding(
                    "warning"
                    if shortage.vms or shortage.has_others or len(self._regions) > 1
                    else "problem",
                    f"{shortage.metric} for {region} leaves room for {shortage.vms} of "
                    f"{experiment.max_instances} VMs",
                    f"ask for {shortage.needed:.0f} at {page}",
                )

    def _grant(self, member: str, role: str) -> str:
        return roles.grant(f"projects add-iam-policy-binding {self._project}", member, role)
