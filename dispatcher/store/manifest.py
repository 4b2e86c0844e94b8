"""`experiment.json`: all that a dispatcher needs to run an experiment, without the user's files."""

import re

import msgspec

from dispatcher.config import Experiment, written_secrets
from dispatcher.errors import DispatcherError
from dispatcher.store.versioned import read_versioned
from measurer.shared.stored.filestore import Filestore

FORMAT = 3
PATH = "experiment.json"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    experiment: Experiment
    uid: str
    seed: int
    salt: str = ""  # of the digests in rows. It is never shown.
    source: str = ""
    overrides: tuple[str, ...] = ()
    inputs: str | None = None
    input_digests: dict[str, str] = {}
    emulated: bool = False
    versions: dict[str, str] = {}
    series: str | None = None  # the name of the series that it is a run of
    snapshots_at_zero: bool = False  # a run that began without them goes on without them

    # These belong to the latest `dispatcher run`.
    arguments: tuple[str, ...] = ()  # with a `repository` or `secrets`: what loads its file again
    launch: str = ""
    cpus: tuple[int, ...] | None = None
    retry_failed: bool = False
    deadline_at: float | None = None


def find_manifest(store: Filestore) -> Manifest | None:
    manifest = read_versioned(store, PATH, Manifest, FORMAT)
    if manifest and manifest.format < 3:
        as_built = msgspec.structs.replace(manifest.experiment, layouts="as-built")
        manifest = msgspec.structs.replace(manifest, experiment=as_built)
        return _without_secrets(_with_default_events(manifest))
    return manifest


def _without_secrets(manifest: Manifest) -> Manifest:
    """Formats 1 and 2 hold the secrets that were written in the file."""
    return msgspec.structs.replace(
        manifest,
        experiment=written_secrets.without_values(manifest.experiment, keeps_axes=True),
        source=written_secrets.showable(manifest.source),
        overrides=tuple(map(written_secrets.showable, manifest.overrides)),
        arguments=tuple(map(written_secrets.showable, manifest.arguments)),
    )


def _with_default_events(manifest: Manifest) -> Manifest:
    """Format 2 stored its own default of `notify_on` as if the user had chosen it."""
    experiment, typed = manifest.experiment, (manifest.source, *manifest.overrides)
    is_chosen = any(re.search(r"^[^#\n]*notify_on", text, re.MULTILINE) for text in typed)
    if is_chosen or experiment.notify_on != ("regression", "failure"):
        return manifest
    experiment = msgspec.structs.replace(experiment, notify_on=Experiment(experiment="").notify_on)
    return msgspec.structs.replace(manifest, experiment=experiment)


def read_manifest(store: Filestore) -> Manifest:
    manifest = find_manifest(store)
    if manifest is None:
        raise DispatcherError(f"{store.url} holds no experiment: it has no {PATH}")
    return manifest


def create_manifest(store: Filestore, manifest: Manifest) -> bool:
    return store.create(PATH, _encode(manifest))


def write_manifest(store: Filestore, manifest: Manifest) -> None:
    store.write(PATH, _encode(manifest))


def _encode(manifest: Manifest) -> bytes:
    current = msgspec.structs.replace(manifest, format=FORMAT)
    return msgspec.json.format(msgspec.json.encode(current), indent=1)
