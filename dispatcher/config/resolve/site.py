"""Settles where an experiment runs, and the defaults that follow from that."""

import os
from itertools import pairwise
from typing import Literal

from dispatcher.config.draft import Draft
from dispatcher.config.names import image_tag

Target = Literal["file", "local", "emulate"]

FILESTORES = ("experiment_filestore", "report_filestore")
_OWN_MACHINES = ("hosts", "slurm")
_PLACES = (*_OWN_MACHINES, "cloud_project")
_EMULATED = {
    "cloud_project": "emulated-project",
    "cloud_compute_zone": ("us-central1-a",),
    "docker_registry": "us-central1-docker.pkg.dev/emulated-project/tools",
}
_EMULATED_FILESTORE = "gs://emulated-bucket/experiments"
_NEEDED_IN_THE_CLOUD = {
    "cloud_project": "my-project",
    "cloud_compute_zone": "us-central1-a",
    "experiment_filestore": "gs://my-bucket/experiments",
}
_LEAST_DEADLINE_S = 48 * 3600.0
# Compute Engine bounds a VM's life by at most 120 days.
_LONGEST_DEADLINE_S = 119 * 86_400.0


def absolute_filestore(store: str, folder: str) -> str:
    if store.startswith("gs://"):
        return store
    return os.path.normpath(os.path.join(folder, os.path.expanduser(store)))


def resolve_site(draft: Draft, folder: str, target: Target) -> None:
    values = draft.values
    for key in FILESTORES:
        if key in values:
            values[key] = absolute_filestore(values[key], folder)
    if values.get("container_seccomp") == "default":
        del values["container_seccomp"]  # so that saying it changes no stored experiment
    _apply_target(draft, target)
    _choose_one_place(draft)
    local = values.setdefault("local_experiment", draft.lacks(*_PLACES))
    if "ssh_options" in values:
        values["ssh_options"] = _with_absolute_files(values["ssh_options"], draft, folder)
    _check_locale(draft, runs_here=local or target == "emulate")
    for key in FILESTORES:
        _check_folder(draft, key)
    if not is_in_cloud(draft) or not draft.sound("local_experiment"):
        return
    _check_cloud_keys(draft, target)
    if "image" not in values and "docker_registry" in values and "experiment" in values:
        tag = image_tag(values["experiment"])
        values["image"] = f"{values['docker_registry']}/measure-worker:{tag}"
    four_trials_s = min(4 * values.get("max_total_time", 0), _LONGEST_DEADLINE_S)
    if values.setdefault("deadline", max(_LEAST_DEADLINE_S, four_trials_s)) > _LONGEST_DEADLINE_S:
        remedy = "use at most 119d; running the file again continues it"
        draft.add("deadline", "is longer than a cloud run can be guarded for", remedy)


def is_in_cloud(draft: Draft) -> bool:
    return not draft.values["local_experiment"] and draft.lacks(*_OWN_MACHINES)


def _choose_one_place(draft: Draft) -> None:
    """A place that is given on the command line replaces those of the file."""
    values = draft.values
    given = [key for key in (*_PLACES, "local_experiment") if values.get(key)]
    if not set(given) & set(_OWN_MACHINES):
        return
    chosen = [key for key in given if isinstance(draft.places.get(key), str)] or given
    if "local_experiment" in chosen and "cloud_project" in chosen:
        chosen.remove("cloud_project")
    if len(chosen) > 1:
        problem = f"cannot be combined with `{chosen[1]}`, since a run has one place"
        draft.add(chosen[0], problem, "keep one of them")
    for key in set(given) - {chosen[0]}:
        del values[key]
    if "cloud_project" in given and "cloud_project" not in values:
        _drop_buckets(draft)


def _drop_buckets(draft: Draft) -> None:
    for key in FILESTORES:
        if draft.values.get(key, "").startswith("gs://"):
            del draft.values[key]


def _with_absolute_files(options: tuple[str, ...], draft: Draft, folder: str) -> tuple[str, ...]:
    """Like every path in a file, those after -F and -i start from the file's folder."""
    start = folder if isinstance(draft.places["ssh_options"], int) else os.getcwd()
    return tuple(
        os.path.join(start, os.path.expanduser(word))
        if before in ("-F", "-i") and word != "none"
        else word
        for before, word in pairwise(("", *options))
    )


def _apply_target(draft: Draft, target: Target) -> None:
    values = draft.values
    for key in _OWN_MACHINES if target != "file" else ():
        values.pop(key, None)
    if target == "local":
        values["local_experiment"] = True
        _drop_buckets(draft)
    elif target == "emulate":
        values["local_experiment"] = False
        values.update({key: value for key, value in _EMULATED.items() if not values.get(key)})
        if not values.get("experiment_filestore", "").startswith("gs://"):
            values["experiment_filestore"] = _EMULATED_FILESTORE


def _check_locale(draft: Draft, *, runs_here: bool) -> None:
    """Python encodes paths, arguments and variables as the locale says, and may be unable to."""
    paths = ("experiment", "repository", *FILESTORES)
    for key in draft.values:
        if key in paths or (runs_here and key != "description"):
            try:
                os.fsencode("".join(draft.strings(key)))
            except UnicodeEncodeError as error:
                problem = f"this locale cannot spell U+{ord(error.object[error.start]):04X}"
                draft.add(key, problem, "use a UTF-8 locale, as with `export LC_ALL=C.UTF-8`")
                draft.findings.raise_any()


def _check_folder(draft: Draft, key: str) -> None:
    store = draft.values.get(key, "")
    if any("\ud800" <= character <= "\udfff" for character in store):
        draft.add(key, f"the path {store} is not UTF-8", "rename its folder")
    elif store.startswith("/") and os.path.exists(store) and not os.path.isdir(store):
        draft.add(key, f"{store} is a file", "name a folder; it need not exist yet")


def _check_cloud_keys(draft: Draft, target: Target) -> None:
    values = draft.values
    # A missing key has no line, so these point at the line that asks for the cloud.
    cause = draft.places.get("cloud_project") or draft.places.get("local_experiment")
    cause = cause if isinstance(cause, int) else None
    for key, example in _NEEDED_IN_THE_CLOUD.items():
        if draft.lacks(key):
            remedy = f"add a line such as `{key}: {example}`, or run with --local"
            draft.findings.add(cause, key, "is missing, and a cloud run needs it", remedy)
    if draft.lacks("image", "docker_registry"):
        draft.findings.add(
            cause,
            "docker_registry",
            "is missing, so this cloud run names no image",
            "add `docker_registry: REGION-docker.pkg.dev/PROJECT/REPOSITORY`, or a whole `image`",
        )
    for key in FILESTORES:
        # Emulated VMs share this machine's disk, so a report can still go to a folder.
        if target != "emulate" and not values.get(key, "gs://").startswith("gs://"):
            remedy = "write a URL such as gs://my-bucket/folder, or run with --local"
            draft.add(key, "is a folder, which the VMs of a cloud run cannot reach", remedy)
    if values.get("redis_host", "").startswith("unix:"):
        remedy = "give host:port, or remove the key to get a private server"
        draft.add("redis_host", "is a Unix socket, which VMs cannot reach", remedy)
