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
from pathlib import Path
from typing import Any

from measurer.suites.pytest_benchmark import benchmark_files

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
        raise SystemExit(f"pyproject.toml: {error}") from None
    return 0


def _install(top: Path) -> None:
    # With the shell's PYTHONPATH, pip would take what it finds there as installed.
    os.environ.pop("PYTHONPATH", None)
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    subprocess.run(["python3", "-m", "venv", "--clear", top / ".venv"], check=True)
    tests = list(benchmark_files(top))
    folders = sorted(
        {top, *(each for test in tests for each in test.parents if top in each.parents)}
    )
    projects = [folder for folder in folders if _is_project(folder)]
    if not projects:
        (site,) = top.glob(".venv/lib/*/site-packages")
        (site / "project.pth").write_text(f"{top / 'src'}\n{top}\n")
    # Each file goes alone, since pip wants hashes for everything if one requirement has them.
    for file in _requirements_files(top, folders):
        _pip(top, "-r", str(file))
    groups = [_groups_in(_settings(folder)) for folder in folders]
    wanted = [need for each in groups for name in chosen(each) for need in each[name]]
    optional = [need for each in groups for needs in each.values() for need in needs]
    if projects:
        with tempfile.NamedTemporaryFile() as report:
            editable = (word for folder in projects for word in ("-e", str(folder)))
            _pip(top, "--report", report.name, *editable)
            installed = json.loads(Path(report.name).read_bytes())["install"]
        for project in (each["metadata"] for each in installed if each["requested"]):
            extras = _extras_in(project)
            # pip takes this name to mean the project that it has just installed.
            wanted.append(f"{project['name']}[{','.join(chosen(extras))}]")
            optional += [need for needs in extras.values() for need in needs]
    sources = [*tests, *(file for folder in folders for file in folder.glob("conftest.py"))]
    _pip(top, "pytest-benchmark", *wanted, *_imported(optional, sources, wanted))


def chosen(declared: Mapping[str, Sequence[object]]) -> list[str]:
    """Which of these extras, groups or files the benchmarks may need."""
    names = [name for name in declared if _FOR_BENCHMARKS.search(name)]
    with_plugin = [name for name, needs in declared.items() if _PLUGIN.search(str(needs))]
    if not set(names) & set(with_plugin):
        names += with_plugin[:1]
    return names or [name for name in declared if _FOR_DEVELOPERS.search(name)]


def _pip(top: Path, *arguments: str) -> None:
    print(f"pip install {shlex.join(arguments)}", flush=True)
    pip = [str(top / ".venv/bin/python"), "-m", "pip", "install", "--quiet", "--no-input"]
    subprocess.run([*pip, *arguments], cwd=top, check=True)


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
