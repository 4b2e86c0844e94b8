"""Sets up what the loop needs for a cloud run, on the dispatcher's VM or with `--here`."""

import contextlib
import ipaddress
import socket
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlsplit

from msgspec.structs import replace

from dispatcher.config.families import ARM, architecture_of
from dispatcher.config.secret_values import Secrets
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.backend import tell_of_wait
from dispatcher.fleets.gce import password, user_secrets
from dispatcher.fleets.gce.cleanup.removal import remove_experiment
from dispatcher.fleets.gce.machines.adviser import Adviser
from dispatcher.fleets.gce.machines.blueprint import REDIS_PORT, Blueprint
from dispatcher.fleets.gce.machines.machine_types import overhead_per_hour
from dispatcher.fleets.gce.preflight import Preflight, network_of, preflight, project_of
from dispatcher.fleets.gce.remedies import explained
from dispatcher.fleets.gce.workers.fleet import GceFleet
from dispatcher.fleets.site import Site
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import read_status, write_status
from gcp import clients, metadata
from gcp.compute import Compute, Ref
from gcp.errors import Kind
from gcp.retries import tolerating
from gcp.secrets import Version
from measurer.shared.stored.filestore import Filestore


def cloud_site(
    manifest: Manifest,
    store: Filestore,
    *,
    redis_password: str | None = None,
    secrets: Secrets | None = None,
    vm: Ref | None = None,
) -> Site:
    """`redis_password` is that of `redis_host`. The dispatcher's `vm` has it in a secret."""
    experiment = manifest.experiment
    adviser = Adviser(project_of(experiment), experiment)
    found = preflight(manifest, store, vm)
    blueprint = found.blueprint
    with undone_on_failure(found, spare=vm), explained("set up the run"):
        bind = version = None
        if experiment.secrets:
            version = user_secrets.keep(experiment, blueprint.mark, secrets or {})
        secret: Version | None
        if experiment.redis_host is None:
            bind = (metadata.internal_address(), REDIS_PORT) if vm else _reachable_address()
            secret = password.private_password(blueprint)
            if vm:
                _admit_workers(blueprint, vm)
        elif vm:
            secret = password.stored_password(blueprint)
        else:
            secret = password.given_password(blueprint, redis_password)
        adviser.settle()
        return Site(
            fleet=GceFleet(
                blueprint,
                found.specs,
                found.existing,
                own_vm=vm,
                on_wait=partial(_note_wait, store),
            ),
            redis_bind=bind,
            redis_password=secret.value if secret else None,
            password_secret=secret.name if secret else None,
            secrets_version=version,
            image_digest=blueprint.worker_image.partition("@")[2] or None,
            arm_image_digests={
                spec.machine_type: blueprint.arm.worker_image.partition("@")[2] or None
                for spec in found.specs
                if blueprint.arm and architecture_of(spec.machine_type) == ARM
            },
            overhead_per_hour=overhead_per_hour(experiment) if vm else 0.0,
            advice=adviser.latest,
        )


@contextlib.contextmanager
def undone_on_failure(found: Preflight, *, spare: Ref | None = None) -> Iterator[None]:
    """A first set-up that fails leaves nothing. A later one spares the workers that it found."""
    try:
        yield
    except DispatcherError as error:
        project, name = project_of(found.blueprint.experiment), found.blueprint.mark.name
        adopting = any(spare is None or item.ref != spare for item in found.existing)
        if adopting or remove_experiment(project, name, spare=spare).left:
            remedy = f"`dispatcher stop NAME --project {project}` removes what {name} has there"
            raise type(error)(f"{error}\n  -> {remedy}") from error
        raise


def _note_wait(store: Filestore, text: str) -> None:
    """The loop writes no status during its teardown, and may be on a VM that nobody sees."""
    tell_of_wait(text)
    with contextlib.suppress(OSError, DispatcherError):
        if (status := read_status(store)) and status.stage == "ending":
            write_status(store, replace(status, notes=(*status.notes, text)))


def _admit_workers(blueprint: Blueprint, dispatcher_vm: Ref) -> None:
    compute = Compute(project_of(blueprint.experiment))
    network = network_of(blueprint.experiment)
    # The rules of a Shared VPC belong to its host project, and are for its owners to make.
    if network.startswith(f"projects/{compute.project}/"):
        with tolerating(Kind.EXISTS):
            compute.insert(*blueprint.firewall(network, dispatcher_vm.name))


def _reachable_address() -> tuple[str, int]:
    """The address by which this machine reaches Google, and a free port on it."""
    google = urlsplit(clients.service_root("compute"))
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((google.hostname, google.port or 443))  # picks a route; sends nothing
            host = probe.getsockname()[0]
    except OSError as error:
        raise DispatcherError(f"this machine has no IPv4 address for Redis: {error}") from error
    if ipaddress.ip_address(host).is_global:
        raise UsageError(
            f"--here would put Redis on {host}, which is a public address\n"
            "  -> leave out --here, or name a server in the VMs' network with redis_host"
        )
    with socket.create_server((host, 0)) as listener:
        return host, listener.getsockname()[1]
