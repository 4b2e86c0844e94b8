"""Which service accounts a run's VMs use."""

from typing import NamedTuple

from dispatcher.config import Experiment
from gcp.compute import Compute, Ref
from gcp.errors import Kind
from gcp.retries import tolerating
from gcp.storage import Bucket

DEFAULT = "default"


class Accounts(NamedTuple):
    workers: str
    dispatcher: str


def account_domain(project: str) -> str:
    """An old project's id may start with its owner's domain, as in `example.com:lab`."""
    return ".".join([*reversed(project.split(":")), "iam.gserviceaccount.com"])


def own_accounts(project: str) -> Accounts:
    """The two that the set-up script makes for a file that names none."""
    domain = account_domain(project)
    return Accounts(f"md-worker@{domain}", f"md-dispatcher@{domain}")


def named_accounts(experiment: Experiment) -> Accounts | None:
    if not (experiment.service_account or experiment.dispatcher_service_account):
        return None
    workers = experiment.service_account or DEFAULT
    return Accounts(workers, experiment.dispatcher_service_account or workers)


def buckets_of(experiment: Experiment) -> list[str]:
    """The first holds the results. A second holds only the report."""
    urls = (experiment.experiment_filestore, experiment.report_filestore)
    return [*dict.fromkeys(url.split("/")[2] for url in urls if url and url.startswith("gs://"))]


def accounts_of(compute: Compute, experiment: Experiment, own_vm: Ref | None = None) -> Accounts:
    """A file that names none gets the script's accounts if they are set up, or the default one."""
    accounts = named_accounts(experiment)
    if accounts is None:
        own = own_accounts(compute.project)
        is_set_up = _runs_as(compute, own_vm, own) if own_vm else _are_admitted(experiment, own)
        accounts = own if is_set_up else Accounts(DEFAULT, DEFAULT)
    if DEFAULT not in accounts:
        return accounts
    default = compute.default_service_account()
    return Accounts(*(default if account == DEFAULT else account for account in accounts))


def _are_admitted(experiment: Experiment, accounts: Accounts) -> bool:
    """The script's last step gives the accounts a role on the bucket of the results."""
    with tolerating(Kind.DENIED, Kind.NOT_FOUND):
        bindings = Bucket(buckets_of(experiment)[0]).policy()
        members = {member for binding in bindings for member in binding["members"]}
        return members.issuperset(f"serviceAccount:{account}" for account in accounts)
    return False


def _runs_as(compute: Compute, vm: Ref, accounts: Accounts) -> bool:
    """The dispatcher may not read a bucket's policy, so it follows the choice that made its VM."""
    attached = (compute.get(vm) or {}).get("serviceAccounts", ())
    return any(account["email"] == accounts.dispatcher for account in attached)
