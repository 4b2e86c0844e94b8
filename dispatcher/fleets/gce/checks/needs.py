"""What a project must have for an experiment. `doctor` checks it, and its script provides it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from dispatcher.config import Experiment
from dispatcher.fleets.gce.accounts import Accounts, buckets_of
from dispatcher.fleets.gce.checks import roles
from dispatcher.fleets.gce.machines.images import dispatcher_image, worker_images
from dispatcher.fleets.gce.preflight import project_of
from gcp import project
from gcp.discovery import Json
from gcp.storage import Bucket

SET_UP = "dispatcher doctor FILE --script | sh"


@dataclass(frozen=True)
class Resource:
    group: str  # of gcloud's commands, such as "storage buckets"
    name: str
    flags: tuple[str, ...] = ()
    policy: Callable[[], list[Json]] = list  # its own, apart from the project's
    is_elsewhere: bool = False  # so that roles on the run's project do not hold for it


@dataclass(frozen=True)
class Need:
    account: str
    role: str
    on: Resource
    # Without this role, or a wider one, the account's VM is sure to fail.
    least_role: str | None = None


def images_of(experiment: Experiment) -> tuple[str, ...]:
    return (*worker_images(experiment).values(), dispatcher_image(experiment))


def apis_of(experiment: Experiment) -> list[str]:
    names = ["compute", "cloudscheduler", "secretmanager"]
    names += ["artifactregistry"] * any(map(project.is_in_artifact_registry, images_of(experiment)))
    return [f"{name}.googleapis.com" for name in names]


def repositories_of(experiment: Experiment) -> Iterator[Resource]:
    for path in dict.fromkeys(filter(None, map(project.repository_of, images_of(experiment)))):
        home, location, name = path.split("/")[1::2]
        yield Resource(
            "artifacts repositories",
            name,
            (f"--location={location}", f"--project={home}"),
            partial(project.repository_policy, path),
            is_elsewhere=home != project_of(experiment),
        )


def role_needs(experiment: Experiment, accounts: Accounts) -> Iterator[Need]:
    """The roles on the bucket of the results come last, since they show that all is set up."""
    name, (workers, dispatcher) = project_of(experiment), accounts
    both, on_project = [*dict.fromkeys(accounts)], Resource("projects", name)
    # A Redis server of the user's own may have no password to read.
    reading = roles.SECRET_ROLE if experiment.redis_host is None else None
    if workers != dispatcher:
        yield Need(workers, roles.SECRET_ROLE, on_project, reading)
    yield Need(dispatcher, roles.SECRETS_ADMIN_ROLE, on_project, reading)
    for role in (roles.VM_ROLE, roles.SCHEDULER_ROLE):
        yield Need(dispatcher, role, on_project, role)
    yield Need(dispatcher, roles.FIREWALL_ROLE, on_project)
    # If the images are in different places, a VM can start without reading all of them.
    is_shared = len(set(map(project.repository_of, images_of(experiment)))) == 1
    for account in both:
        for repository in repositories_of(experiment):
            yield Need(account, roles.PULL_ROLE, repository, roles.PULL_ROLE if is_shared else None)
        policy = partial(project.account_policy, account)
        on_account = Resource("iam service-accounts", account, (), policy)
        yield Need(dispatcher, roles.ACT_AS_ROLE, on_account)
    results, *others = buckets_of(experiment)
    for bucket in (*others, results):
        on_bucket = Resource("storage buckets", f"gs://{bucket}", (), Bucket(bucket).policy)
        for account in both if bucket == results else [dispatcher]:
            yield Need(account, roles.BUCKET_ROLE, on_bucket)
