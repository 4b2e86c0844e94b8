"""Installs a Python project, with what it declares for its benchmarks, in a new venv."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from measurer.suites.pytest_benchmark import benchmark_files
from measurer.suites.python_constraints import locked_versions, own_packages

_FOR_BENCHMARKS = re.compile(r"(?i)(?<![a-z])(test|bench|perf)")
_FOR_DEVELOPERS = re.compile(r"(?i)(?<![a-z])dev")
_PLUGIN = re.compile(r"(?i)pytest[-_.]benchmark")
_EXTRA = re.compile(r"""extra == ['"]([^'"]+)['"]""")
_ALWAYS = "python_version >= '3'"  # a marker in place of that one
_IMPORT = re.compile(r"^\s*(?:from|import) +([\w.]+(?:, *[\w.]+)*)", re.MULTILINE)
_FILES = ("*requirements*.txt", "requirements/*.txt")
_MAIN_FILES = ("requirements.txt", "requirements/base.txt")


def install(top: Path) -> int:
    """Return an exit status. The venv is `.venv`, and the project is installed as editable."""
    try:
        _install(top.resolve())
    except subprocess.CalledProcessError as error:
        return error.returncode
    except tomllib.TOMLDecodeError as error:
        raise SystemExit(f"pyproject.toml or a lock file: {error}") from None
    return 0


def _install(top: Path) -> None:
    # With the shell's PYTHONPATH, pip would take what it finds there as installed.
    os.environ.pop("PYTHONPATH", None)
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    pip = partial(_run_pip, _make_venv(top / ".venv"), top)
    tests = list(benchmark_files(top))
    folders = sorted(
        {top, *(each for test in tests for each in test.parents if top in each.parents)}
    )
    projects = [folder for folder in folders if _is_project(folder)]
    if not projects:
        (site,) = top.glob(".venv/lib/*/site-packages")
        (site / "project.pth").write_text(f"{top / 'src'}\n{top}\n")
    locked = [pin for folder in folders for pin in locked_versions(folder)]
    # A lock file may say that a package of the repository is to come from an index.
    own = [pin for pin in own_packages(top, projects) if _name_of(pin) not in map(_name_of, locked)]
    (top / ".venv/own.txt").write_text("\n".join(own))
    (top / ".venv/locked.txt").write_text("\n".join(locked))
    limits = ("-c", ".venv/own.txt", "-c", ".venv/locked.txt")
    # Each file goes alone, since pip wants hashes for everything if one requirement has them.
    for file in _requirements_files(top, folders):
        pip(*limits[:2], "-r", str(file))
    groups = [_groups_in(_settings(folder)) for folder in folders]
    wanted = [need for each in groups for name in chosen(each) for need in each[name]]
    optional = [need for each in groups for needs in each.values() for need in needs]
    if projects:
        with tempfile.NamedTemporaryFile() as report:
            editable = (word for folder in projects for word in ("-e", str(folder)))
            pip(*limits, "--report", report.name, *editable)
            installed = json.loads(Path(report.name).read_bytes())["install"]
        for project in (each["metadata"] for each in installed if each["requested"]):
            extras = _extras_in(project)
            # Without the version, pip may replace the project with a release, on both sides.
            wanted.append(f"{project['name']}[{','.join(chosen(extras))}]=={project['version']}")
            optional += [need for needs in extras.values() for need in needs]
    sources = [*tests, *(file for folder in folders for file in folder.glob("conftest.py"))]
    pip(*limits, "pytest-benchmark", *wanted, *_imported(optional, sources, wanted))


def chosen(declared: Mapping[str, Sequence[object]]) -> list[str]:
    """Which of these extras, groups or files the benchmarks may need."""
    names = [name for name in declared if _FOR_BENCHMARKS.search(name)]
    with_plugin = [name for name, needs in declared.items() if _PLUGIN.search(str(needs))]
    if not set(names) & set(with_plugin):
        names += with_plugin[:1]
    return names or [name for name in declared if _FOR_DEVELOPERS.search(name)]


def _make_venv(venv: Path) -> list[str]:
    """Return its pip. One of its own adds seconds and 1,500 files, so it is the last resort."""
    subprocess.run(["python3", "-m", "venv", "--clear", "--without-pip", venv], check=True)
    pip = ["python3", "-m", "pip", "--python", str(venv / "bin/python")]
    if subprocess.run([*pip, "--version"], capture_output=True, check=False).returncode == 0:
        return pip
    subprocess.run(["python3", "-m", "venv", venv], check=True)
    return [str(venv / "bin/python"), "-m", "pip"]


def _run_pip(pip: Sequence[str], top: Path, *arguments: str) -> None:
    print(f"pip install {shlex.join(arguments)}", flush=True)
    subprocess.run([*pip, "install", "--quiet", "--no-input", *arguments], cwd=top, check=True)


def _settings(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    return tomllib.loads(file.read_text("utf-8")) if file.exists() else {}


def _is_project(folder: Path) -> bool:
    settings = _settings(folder)
    is_package = "project" in settings or "build-system" in settings
    return is_package or (folder / "setup.py").exists()


def _requirements_files(top: Path, folders: Sequence[Path]) -> list[Path]:
    files = sorted({file for folder in folders for each in _FILES for file in folder.glob(each)})
    declared = {str(file.relative_to(top)): [file.read_text(errors="replace")] for file in files}
    main = [name for name in _MAIN_FILES if name in declared]
    return [top / name for name in dict.fromkeys([*main, *chosen(declared)])]


def _imported(optional: Sequence[str], sources: Sequence[Path], wanted: Sequence[str]) -> list[str]:
    """A benchmark of an optional feature imports a package that only some other extra lists."""
    lines = (line for file in sources for line in _IMPORT.findall(file.read_text(errors="replace")))
    words = {word.lower() for line in lines for word in re.findall(r"\w+", line)}
    first = {_name_of(need): need for need in reversed(optional)}
    return [first[name] for name in sorted(first.keys() & words - set(map(_name_of, wanted)))]


def _name_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0].lower().replace("-", "_")


def _extras_in(metadata: Mapping[str, Any]) -> dict[str, list[str]]:
    extras = defaultdict(list)
    for requirement in metadata.get("requires_dist", ()):
        for extra in _EXTRA.findall(requirement):
            extras[extra].append(_EXTRA.sub(_ALWAYS, requirement))
    return extras


def _groups_in(settings: Mapping[str, Any]) -> dict[str, list[str]]:
    groups = dict(settings.get("dependency-groups", {}))
    tools = settings.get("tool", {})
    if older := tools.get("uv", {}).get("dev-dependencies"):
        groups["dev"] = [*groups.get("dev", ()), *older]
    # Poetry writes versions in a way of its own, so only its names are taken.
    poetry = tools.get("poetry", {})
    for name, group in poetry.get("group", {}).items():
        groups.setdefault(name, list(group.get("dependencies", ())))
    groups.setdefault("dev", list(poetry.get("dev-dependencies", ())))
    return {name: list(_with_included(name, groups)) for name in groups}


def _with_included(first: str, groups: Mapping[str, Any]) -> Iterator[str]:
    names = [first]
    for name in names:  # this grows
        for entry in groups.get(name, ()):
            if isinstance(entry, str):
                yield entry
            elif (included := entry["include-group"]) not in names:
                names.append(included)
