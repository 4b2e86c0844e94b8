"""Whether a run's service accounts have their roles, by the policies that we can read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from dispatcher.fleets.backend import Finding
from dispatcher.fleets.gce.checks import roles
from gcp import project
from gcp.discovery import Json
from gcp.errors import CloudError
from gcp.storage import Bucket


@dataclass(frozen=True)
class _Need:
    accounts: Sequence[str]
    role: str
    on: str
    gcloud: str  # the command that grants it, short of the member and the role
    policy: Callable[[], list[Json]] = list  # the resource's own
    is_elsewhere: bool = False  # so that roles on the run's project do not hold for it


def check_accounts(
    name: str, workers: str, dispatcher: str, buckets: Sequence[str], images: Sequence[str]
) -> Iterator[Finding]:
    """A role may also come from a folder, a group or a custom role, so a lack is a warning."""
    on_project = project.policy(name)
    findings = []
    for need in _needs(name, workers, dispatcher, buckets, images):
        inherited = [] if need.is_elsewhere else on_project
        lacking = [each for each in need.accounts if not roles.gives(inherited, each, need.role)]
        try:
            policy = need.policy() if lacking else []
        except CloudError as error:
            findings.append(Finding("unknown", f"not checked: {need.role} on {need.on}: {error}"))
            continue
        findings += (
            Finding(
                "warning",
                f"no policy that was read gives {account} {need.role} on {need.on}",
                roles.grant(need.gcloud, f"--member=serviceAccount:{account}", need.role),
            )
            for account in lacking
            if not roles.gives(policy, account, need.role)
        )
    yield from findings
    if not findings and workers == dispatcher:
        shared = "which trials can use: see dispatcher_service_account"
        yield Finding("ok", f"{workers} has its roles, {shared}")
    elif not findings:
        yield Finding("ok", f"{workers} and {dispatcher} have their roles")


def _needs(
    name: str, workers: str, dispatcher: str, buckets: Sequence[str], images: Sequence[str]
) -> Iterator[_Need]:
    both = [*dict.fromkeys((workers, dispatcher))]
    on_project = {workers: roles.WORKER_ACCOUNT} | {dispatcher: roles.DISPATCHER_ACCOUNT}
    for account, needed in on_project.items():
        for role in needed:
            yield _Need([account], role, name, f"projects add-iam-policy-binding {name}")
    for bucket in buckets:
        gcloud = f"storage buckets add-iam-policy-binding gs://{bucket}"
        accounts = both if bucket == buckets[0] else [dispatcher]  # the other is for the report
        yield _Need(accounts, roles.BUCKET_ROLE, f"gs://{bucket}", gcloud, Bucket(bucket).policy)
    for path in dict.fromkeys(filter(None, map(project.repository_of, images))):
        home, location, repository = path.split("/")[1::2]
        gcloud = f"artifacts repositories add-iam-policy-binding {repository}"
        gcloud += f" --location={location} --project={home}"
        policy = partial(project.repository_policy, path)
        yield _Need(both, roles.PULL_ROLE, path, gcloud, policy, is_elsewhere=home != name)
    for account in both:
        gcloud = f"iam service-accounts add-iam-policy-binding {account} --project={name}"
        policy = partial(project.account_policy, account)
        yield _Need([dispatcher], roles.ACT_AS_ROLE, account, gcloud, policy)
