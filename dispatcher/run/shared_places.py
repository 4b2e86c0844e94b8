"""Refuses a local run in which this machine's settings would lead all builds to the same code.

Variables, configuration files and installed packages can each do that. So the tools are asked
where they would put or find the code, in a folder that stands in for a build.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from string import Template

from dispatcher.config import Experiment
from dispatcher.config.forms.work import text_of
from dispatcher.config.repository import AXIS, is_path
from dispatcher.errors import UsageError
from measurer.shared.scratch import scratch_folder

_TIMEOUT_S = 60
_MOST_CHARACTERS = 100_000
_MOST_WATCHED = 500
_BIN_FOLDER = re.compile(r"(?<![\w.})])(~?/[\w./+-]*)/bin(?:/activate\b|:)")
_WORD = re.compile(r"[\w./+$-]+")
_FOLDER_OF_FILES = re.compile(r"^(\$BUILD|\$SOURCE|\.|)/")  # `${BUILD}/a` gives the word `/a`
_CARGO_VARIABLES = {"target": "CARGO_TARGET_DIR", "build": "CARGO_BUILD_BUILD_DIR"}
_MODULE = re.compile(r"(?:src|lib|python)/(\w+)(?:/.*)?\.py|(\w+)(?:/__init__)?\.py")
# Installed packages often leave modules of these names behind.
_COMMON_MODULES = {"tests", "docs", "examples", "benchmarks", "scripts", "conftest", "setup"}
_FIND_MODULES = """
import importlib.util, json, sys
specs = filter(None, map(importlib.util.find_spec, sys.argv[1:]))
print(json.dumps({s.name: s.origin or [*s.submodule_search_locations][0] for s in specs}))
"""
_SEARCH_PATH = re.compile(r"(?!PYTHON)\w+(PATH|LIB)")


def check_builds_stay_apart(experiment: Experiment) -> None:
    if not (steps := [text_of(step.command) for step in experiment.build if step.per]):
        return
    named = (own.command for axis in experiment.settings.values() for own in axis.values())
    trials = [text_of(command) for command in (experiment.command, *named) if command]
    environment = os.environ | experiment.env
    # What `setup` exports, or a named value sets, is the author's choice for those trials.
    own = (name for axis in experiment.settings.values() for v in axis.values() for name in v.env)
    chosen = " ".join(f"{name}=" for name in own)
    files = _files_of(experiment) if experiment.repository else {}
    scripts = files.copy()
    scripts.update((name, partial(_text_in, path)) for name, path in experiment.inputs.items())
    steps = [_with_scripts(f"{chosen} {text}", scripts) for text in steps]
    setup = text_of(experiment.setup)
    trials = [_with_scripts(f"{chosen} {setup} {text}", scripts) for text in trials]
    _check_cargo([*steps, *trials], environment)
    if experiment.repository and any(AXIS in step.per for step in experiment.build):
        _check_python(trials, files, environment)
        _check_search_paths(experiment, " ".join(trials), files)


def working_files(experiment: Experiment) -> tuple[str, ...]:
    """A trial that opens one of these, however it gets there, is not measuring its own revision."""
    from dispatcher.revisions.git import GitError, Repository

    top = experiment.repository
    if not (experiment.local_experiment and top and is_path(top)):
        return ()
    repository, names = Repository(top, os.environ), set[str]()
    for pair in pairwise(each.commit for each in experiment.revisions.values()):
        with contextlib.suppress(GitError):
            names.update(filter(str.isprintable, repository.changed_files(*pair)))
    paths = (os.path.join(top, name) for name in sorted(names))
    return tuple(islice(filter(os.path.isfile, paths), _MOST_WATCHED))


def _with_scripts(command: str, files: Mapping[str, Callable[[], str]]) -> str:
    """Add the text of each shell script or Makefile that the command leads to."""
    texts, seen = [command], set()
    for text in texts:  # this grows
        for word in _WORD.findall(text):
            name = "Makefile" if word == "make" else _FOLDER_OF_FILES.sub("", word)
            if name in files and name not in seen and Path(name).suffix in ("", ".sh", ".bash"):
                seen.add(name)
                script = files[name]()
                if name.endswith(("sh", "Makefile")) or re.match(r"#!.*sh\b", script):
                    texts.append(re.sub(r"(?m)^\s*#.*", "", script))
    return "\n".join(texts)


def _text_in(path: str) -> str:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return file.read(_MOST_CHARACTERS)
    return ""


def _check_cargo(commands: Sequence[str], environment: Mapping[str, str]) -> None:
    if not any(
        "cargo" in map(os.path.basename, _WORD.findall(text))
        and not re.search("TARGET_DIR=|unset CARGO_|--target-dir", text)
        for text in commands
    ):
        return
    with scratch_folder("cargo") as folder:
        (folder / "Cargo.toml").write_text("[workspace]\n")
        ask = ("cargo", "metadata", "--no-deps", "--offline", "--format-version=1")
        answer = _answer(ask, folder, environment)
        for key, variable in _CARGO_VARIABLES.items():
            place = answer.get(f"{key}_directory")
            if place and not Path(place).resolve().is_relative_to(folder.resolve()):
                names = [name for name in environment if re.fullmatch("CARGO_.*_DIR", name)]
                cause = next((name for name in names if environment[name] == place), None)
                raise UsageError(
                    f"build: {cause or f'`build.{key}-dir` in the configuration of cargo'} sends "
                    f"every build to {place}, so all variants would run one binary\n"
                    f"  -> remove that setting, or add `env: {{{variable}: target}}`"
                )


def _check_python(
    commands: Sequence[str], files: Collection[str], environment: Mapping[str, str]
) -> None:
    found = filter(None, map(_MODULE.fullmatch, files))
    names = {each[1] or each[2] for each in found} - sys.stdlib_module_names - _COMMON_MODULES
    # With these, the file itself says where its Python or its modules are.
    unsaid = (text for text in commands if not re.search(r"\bPYTHONPATH=|\buv run\b", text))
    pythons = {each for text in unsaid for each in _pythons_in(text, environment)}
    modules = [name for name in sorted(names) if not name.startswith("__")]
    for python in sorted(pythons) if modules else ():
        with scratch_folder("python") as folder:
            places = _answer((python, "-c", _FIND_MODULES, *modules), folder, environment)
        for name, place in places.items():
            raise UsageError(
                f"command: {python} finds the repository's module {name} in {place}, so every "
                "revision could run that copy\n"
                '  -> put the revision first, as in `PYTHONPATH="$BUILD/src:$BUILD" pytest`, or '
                "install it in a venv in $BUILD"
            )


def _pythons_in(command: str, environment: Mapping[str, str]) -> Iterator[str]:
    """The interpreters of this machine that the command names, or that run a script it names."""
    if re.search(r"\bPATH=|/activate\b", command):
        text = Template(command.replace('"', "")).safe_substitute(environment)
        folders = map(os.path.expanduser, _BIN_FOLDER.findall(text))
        yield from (
            f"{each}/bin/python" for each in folders if os.path.exists(f"{each}/pyvenv.cfg")
        )
        return
    for word in _WORD.findall(command):
        if not (program := shutil.which(word, path=environment.get("PATH"))):
            continue
        if re.fullmatch(r"python[\d.]*", os.path.basename(program)):
            yield program
            continue
        with contextlib.suppress(OSError), open(program, "rb") as file:
            if python := re.match(rb"#!.*?(\S*python[\d.]*)\b", file.readline(500)):
                yield os.fsdecode(python[1])
            elif word == "pytest":  # a shim, as of pyenv
                yield "python3"


def _check_search_paths(experiment: Experiment, commands: str, files: Collection[str]) -> None:
    """A variable of the shell, such as NODE_PATH, may lead to code in the working copy."""
    assert experiment.repository
    if not is_path(top := experiment.repository):
        return
    tracked = {Path(top, parent) for file in files for parent in Path(file).parents}
    for name, value in os.environ.items():
        if not _SEARCH_PATH.fullmatch(name) or name in experiment.env or f"{name}=" in commands:
            continue
        for place in (Path(each).resolve() for each in value.split(":") if os.path.isabs(each)):
            # Libraries are built, so git does not know their folder.
            if place in tracked or (name == "LD_LIBRARY_PATH" and place.is_relative_to(top)):
                raise UsageError(
                    f"repository: ${name} leads to {place} in the working copy, so every revision "
                    "could run the code that is there\n"
                    "  -> unset it or, if all revisions should share that folder, set it in `env`"
                )


def _files_of(experiment: Experiment) -> dict[str, Callable[[], str]]:
    """The paths in the last revision that the repository still has, and how to read each."""
    from dispatcher.revisions.git import GitError, Repository

    assert experiment.repository
    repository = Repository(experiment.repository, os.environ)
    for revision in reversed(experiment.revisions.values()):
        with contextlib.suppress(GitError):
            read = partial(repository.text_of, revision.commit)
            return {path: partial(read, path) for path in repository.files(revision.commit)}
    return {}


def _answer(command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The JSON object that a tool prints. If the tool does not work, its trials will say so."""
    with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError):
        output = subprocess.check_output(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT_S,
        )
        return dict(json.loads(output.strip().rpartition(b"\n")[2]))
    return {}
