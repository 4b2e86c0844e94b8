"""Puts an export together beside its place, and moves it there once it is whole."""

import dataclasses
import os
import re
import shlex
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dispatcher.analysis.data import RunData
from dispatcher.config import Experiment, limits
from dispatcher.config.repository import AXIS
from dispatcher.config.secret_values import in_shell, named_in
from dispatcher.errors import UsageError
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.stored.export import csv_of
from dispatcher.reporting.stored.loading import REPORT_NAME, load_run_data
from dispatcher.run.exporting import experiment_file
from dispatcher.run.exporting.files import is_experiment_file, private_files, unpack
from dispatcher.run.exporting.privacy import Finding, privacy_of
from dispatcher.run.exporting.repository import NewRepository, address_for_others
from dispatcher.run.exporting.results import without_author
from dispatcher.run.status_reader import StatusReader
from dispatcher.store.manifest import Manifest, read_manifest
from dispatcher.store.recipe import source_path
from dispatcher.store.registry import RunEntry
from dispatcher.wording import listed
from measurer.shared.scratch import scratch_folder
from measurer.shared.secrets.placeholders import PREFIX
from measurer.shared.stored.filestore import Filestore

FILE, ROWS, SOURCES = "experiment.yaml", "results.csv", "sources.git"

_AGAIN = "-again"  # under its own name, the author's run would be continued and not repeated
_MOST_SHOWN = 10


def write_export(entry: RunEntry, target: Path, allowed: Collection[str] = ()) -> list[str]:
    """Returns what the author should know about it."""
    if os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} exists, and is no empty folder\n  -> name a new folder")
    state = StatusReader(entry).status().state
    if state in ("running", "paused"):
        raise UsageError(
            f"{entry.name} is still {state}\n  -> wait for its end, or `dispatcher stop` it"
        )
    store, target = entry.open(), target.resolve()
    manifest = read_manifest(store)
    export = _Export(manifest, store, load_run_data(manifest, store, state), allowed)
    nearest = next(folder for folder in (target, *target.parents) if folder.exists())
    with scratch_folder("export", nearest) as scratch:
        (folder := scratch / "export").mkdir()
        export.write(folder)
        if nearest == target:  # it may be a shell's current folder, or a mount
            for child in [*folder.iterdir()]:
                child.rename(target / child.name)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            folder.rename(target)
    return [*dict.fromkeys(export.notes)]


class _Export:
    def __init__(
        self, manifest: Manifest, store: Filestore, data: RunData, allowed: Collection[str]
    ) -> None:
        self.notes: list[str] = []
        self._manifest, self._store, self._data = manifest, store, data
        self._experiment = manifest.experiment
        secrets, hosts = in_shell(manifest.experiment), {row.host for row in data.rows if row.host}
        self._unset = [name for name in manifest.experiment.secrets if name not in secrets]
        self._privacy = privacy_of(manifest, store.url, secrets, hosts, allowed)
        self._renumber = _renumbering(manifest.experiment)
        self._findings: dict[str, Finding] = {}

    def write(self, folder: Path) -> None:
        study = self._study()
        for where, text in experiment_file.strings_in(experiment_file.keys_of(study)):
            if finding := self._privacy.find_in_key(text):
                self._findings.setdefault(where, finding)
            elif re.search(r"(?<![\w/])~/|\$\{?HOME\b", text):
                self.notes.append(f"warning: {where} uses your home, whose files are not exported")
        own_files = self._write_inputs(folder)
        tops = sorted(os.listdir(folder))
        if self._experiment.repository:
            study = self._with_revisions(study, folder)
        self._refuse_findings()
        study = replace(study, inputs=dict.fromkeys(tops, ""))
        text = experiment_file.text_of(study)
        for name in (FILE, *own_files):
            (folder / name).write_text(text, encoding="utf-8")
        experiment_file.check_means(folder / FILE, study)

        data = without_author(self._data, self._privacy, self._renumber)
        name = study.experiment.removesuffix(_AGAIN)
        data = dataclasses.replace(data, name=name, source=text, is_exported=True)
        with self._free_path(folder, ROWS).open("wb") as file:
            file.writelines(csv_of(lambda: data.rows))
        self._free_path(folder, REPORT_NAME).write_text(render_html(data), encoding="utf-8")
        self._note_what_differs(study)

    def _study(self) -> Experiment:
        experiment = self._experiment
        study = replace(
            experiment_file.study_of(experiment), repository=None, commits={}, inputs={}
        )
        # A secret that only git or `notify` was given would be of no use to anyone else.
        used = named_in(msgspec.json.encode(study).decode())
        spare = {*named_in(f"{experiment.notify} {experiment.repository}")} - {*used}
        name = experiment.experiment
        is_too_long = len(f"{name}{_AGAIN}".encode()) > limits.NAME_CHARACTERS
        study = replace(
            study,
            experiment=("study" if is_too_long or self._privacy.find(name.encode()) else name)
            + _AGAIN,
            description=self._privacy.in_log(study.description),
            secrets=tuple(name for name in study.secrets if name not in spare),
            seed=self._manifest.seed,
        )
        text = self._renumber(msgspec.json.encode(study).decode())
        return msgspec.json.decode(text, type=Experiment)

    def _write_inputs(self, folder: Path) -> list[str]:
        """Returns those that are the experiment's own file, and must make way for the new one."""
        if not self._manifest.inputs:
            return []
        masked = unpack(self._store, self._manifest.inputs, folder)
        found = dict(private_files(folder, self._privacy, masked, with_histories=True))
        own = [n for n in {*found, FILE} if is_experiment_file(folder / n, self._manifest.source)]
        for name in own:
            found.pop(name, None)
            self.notes.append(f"The input {name} was your file, and is now the export's.")
        if FILE not in own and (folder / FILE).exists():
            raise UsageError(
                f"inputs: {FILE} has the name of the export's own file\n"
                "  -> rename it or leave it out, and run the experiment again"
            )
        self._findings |= {f"inputs: {name}": finding for name, finding in found.items()}
        return own

    def _with_revisions(self, study: Experiment, folder: Path) -> Experiment:
        stored = {value: each.commit for value, each in self._experiment.revisions.items()}
        # They differ if this run is itself the repeat of an export.
        commits = {value: self._experiment.commits.get(value, stored[value]) for value in stored}
        if address := address_for_others(self._experiment, self._privacy):
            self.notes.append(f"Whoever runs it needs access to {address}.")
            return replace(study, repository=address, commits=commits)
        repository = NewRepository(sources := self._free_path(folder, SOURCES))
        for commit, value in {commit: value for value, commit in commits.items()}.items():
            with scratch_folder("export") as checkout:
                if any(AXIS in step.per for step in study.build):
                    self._unpack_source(stored[value], value, checkout)
                if finding := self._privacy.find(repository.add(commit, checkout).encode()):
                    self._findings[f"the tag of {value}"] = finding
        repository.finish()
        self.notes.append(f"{sources.name} has the files of each revision, without their history.")
        return replace(study, repository=sources.name, commits=commits)

    def _free_path(self, folder: Path, name: str) -> Path:
        """An input keeps its name, because commands use it."""
        free = name
        while (folder / free).exists():
            free = f"exported-{free}"
        if free != name:
            self.notes.append(f"{name} is an input, so the export's own is {free}.")
        return folder / free

    def _unpack_source(self, commit: str, value: str, checkout: Path) -> None:
        # Unlike inputs, these files were never searched for the secrets that the file lists.
        for name in self._unset:
            if not (name.startswith(PREFIX) or name in self._privacy.allowed):
                raise UsageError(
                    f"secrets: {name} is not set, so the sources cannot be searched for it\n"
                    f"  -> export {name} or, if no file holds its value, pass --allow {name}"
                )
        masked = unpack(self._store, source_path(commit), checkout)
        found = dict(private_files(checkout, self._privacy, masked, with_histories=False))
        for name, finding in found.items():
            if is_experiment_file(checkout / name, self._manifest.source):
                (checkout / name).unlink()
                self.notes.append(f"Your file {name} is left out of the sources.")
            else:
                self._findings[f"{name} in {value}"] = finding

    def _refuse_findings(self) -> None:
        if not self._findings:
            return
        lines = [f"{where} holds {each.what}" for where, each in self._findings.items()]
        if more := lines[_MOST_SHOWN:]:
            lines[_MOST_SHOWN:] = [f"and {len(more):,} more"]
        lines.append(
            "-> take that out, and run the experiment again; a file that trials need goes in "
            "`inputs`, and commands name it by its relative path"
        )
        if texts := [*dict.fromkeys(each.text for each in self._findings.values() if each.text)]:
            flags = " ".join(f"--allow {shlex.quote(text)}" for text in texts[:_MOST_SHOWN])
            lines.append(f"-> or, to keep a name or path that others may see, pass {flags}")
        message = "\n  ".join(["nothing was exported, because", *lines])
        raise UsageError(self._privacy.without_secrets(message))

    def _note_what_differs(self, study: Experiment) -> None:
        experiment = self._experiment
        if self._data.state != "finished":
            self.notes.append("warning: the run is unfinished, so the export has only some results")
        if study.secrets:
            self.notes.append(f"Whoever runs it must set {listed(study.secrets)}.")
        if experiment.in_cloud or experiment.hosts or experiment.slurm:
            self.notes.append(
                "It runs on one machine, which needs the programs that your workers had."
            )
        if self._data.machine_axes:
            axes = listed(self._data.machine_axes)
            self.notes.append(f"warning: there, the machine types of {axes} have no effect")


def _renumbering(experiment: Experiment) -> Callable[[str], str]:
    """The name of a secret that was written in the file could confirm a guess at its value."""
    written = (name for name in experiment.secrets if name.startswith(PREFIX))
    names = {name: f"{PREFIX}{number}" for number, name in enumerate(written, 1)}
    return lambda text: re.sub(rf"{PREFIX}\w+", lambda name: names.get(name[0], name[0]), text)
