"""Reads an experiment file from its bytes to an `Experiment`, creating nothing."""

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from dispatcher.config import written_secrets
from dispatcher.config.draft import Draft, read_keys
from dispatcher.config.findings import Findings, Refused
from dispatcher.config.forms.redis_url import redact
from dispatcher.config.model import Experiment
from dispatcher.config.names import composed, experiment_name
from dispatcher.config.resolve.repository import TagsIn
from dispatcher.config.resolve.secrets import resolve_secrets
from dispatcher.config.resolve.site import Target, absolute_filestore, resolve_site
from dispatcher.config.resolve.trials import resolve_trials
from dispatcher.config.secret_values import in_shell, masked
from dispatcher.config.syntax.dicts import read_dict
from dispatcher.config.syntax.document import parse_document
from dispatcher.config.syntax.nodes import Scalar, Table, TableEntry
from dispatcher.config.syntax.overrides import apply_overrides
from dispatcher.config.syntax.source import read_source
from dispatcher.errors import UsageError

_DICT = "the dict"


@dataclass(frozen=True)
class LoadedExperiment:
    """Only `redis_password` holds the password; everything else may be stored and shown."""

    experiment: Experiment
    path: Path
    source: str
    overrides: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()  # of a command that loads it again; none for a dict
    redis_password: str | None = field(default=None, repr=False)


class Whereabouts(NamedTuple):
    name: str
    project: str | None
    experiment_filestore: str | None


def load_experiment(
    path: str | os.PathLike[str] | Mapping[str, Any],
    *,
    name: str | None = None,
    overrides: Sequence[str] = (),
    target: Target = "file",
    tags_in: TagsIn | None = None,
) -> LoadedExperiment:
    """Raises `ConfigError` with everything that is wrong. A dict stands for a file here."""
    if target not in get_args(Target):  # a slip of the pen must not take a rehearsal to the cloud
        raise UsageError(f"target is {target!r}\n  -> use one of {', '.join(get_args(Target))}")
    overrides = _checked(overrides or ())
    if isinstance(path, Mapping):
        findings, file = Findings(_DICT), _absolute(_DICT)
        root, source = read_dict(path, findings)
        # The same dict continues its run, and another one does not meet that run's results.
        said = redact("\n".join([str(file), source, *overrides]), None)
        stem = f"experiment-{zlib.crc32(said.encode(errors='replace')):08x}"
    else:
        findings, file = Findings(os.fspath(path)), _absolute(path)
        source, stem = read_source(file, findings), _stem(file)
        root = parse_document(source, findings)
    root = apply_overrides(root, overrides, findings)
    if name is not None:
        root.entries["experiment"] = TableEntry("--name", Scalar("--name", name, plain=False))
    draft = read_keys(root, findings)
    del root  # A large file's nodes need not outlive their reading.

    _name_after_file(draft, stem)
    password = None
    if server := draft.values.get("redis_host"):
        draft.values["redis_host"], password = server.url, server.password
    resolve_site(draft, str(file.parent), target)
    narrowed = any(override.lstrip().startswith("matrix") for override in overrides)
    resolve_trials(draft, str(file.parent), matrix_overridden=narrowed, tags_in=tags_in)
    resolve_secrets(draft)
    findings.raise_any()
    experiment = written_secrets.without_values(msgspec.convert(draft.values, Experiment))

    def showable(text: str) -> str:
        text = masked(text, in_shell(experiment), ordinary=False)
        return redact(written_secrets.showable(text), password)

    shown = tuple(map(showable, overrides))
    return LoadedExperiment(
        experiment=experiment,
        path=file,
        source=showable(source),
        overrides=shown,
        arguments=() if isinstance(path, Mapping) else _arguments(file, name, shown, target),
        warnings=tuple(map(written_secrets.hidden, findings.warnings)),
        redis_password=password,
    )


def peek(path: str | os.PathLike[str]) -> Whereabouts:
    """Where a file's experiment would be found, whatever else is wrong with the file.

    Raises `ConfigError` only if it is not YAML, or if its project or filestore makes no sense:
    to overlook those would be to search the wrong place and call it clean.
    """
    file = _absolute(path)
    overlooked, findings = Findings(os.fspath(path)), Findings(os.fspath(path))
    root = parse_document(read_source(file, overlooked), overlooked)

    def read(findings: Findings, *keys: str) -> Draft:
        filled = {
            key: entry
            for key, entry in root.entries.items()
            if key in keys and not (isinstance(entry.value, Scalar) and entry.value.blank)
        }
        return read_keys(Table(root.place, filled), findings)

    name = read(overlooked, "experiment").values.get("experiment") or _stem(file)
    values = read(findings, "cloud_project", "project", "experiment_filestore").values
    findings.raise_any()
    store = values.get("experiment_filestore")
    store = store and absolute_filestore(store, str(file.parent))
    return Whereabouts(name, values.get("cloud_project"), store)


def _checked(overrides: object) -> tuple[str, ...]:
    if isinstance(overrides, Iterable) and not isinstance(overrides, str | Mapping):
        given = tuple(overrides)
        if all(isinstance(each, str) for each in given):
            return given
    raise UsageError(
        'overrides must be a list of KEY=VALUE strings\n  -> write it as in overrides=["trials=20"]'
    )


def _arguments(
    file: Path, name: str | None, overrides: Sequence[str], target: Target
) -> tuple[str, ...]:
    words = [os.fsencode(file).decode(errors="replace")]
    words += [] if name is None else ["--name", name]
    words += [word for override in overrides for word in ("--set", override)]
    return tuple(words if target == "file" else [*words, f"--{target}"])


def _absolute(path: str | os.PathLike[str]) -> Path:
    """A link to the file keeps its own name and folder."""
    file = Path(os.path.expanduser(path))
    return Path(os.path.realpath(file.parent)) / file.name


def _stem(file: Path) -> str:
    return composed(file.stem).strip()


def _name_after_file(draft: Draft, stem: str) -> None:
    if draft.lacks("experiment"):
        try:
            draft.values["experiment"] = experiment_name(stem)
        except Refused as refused:
            draft.add("experiment", f"taken from the file, {refused.problem}", refused.remedy)
