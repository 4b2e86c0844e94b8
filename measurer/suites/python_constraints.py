"""Constraints for pip, so that each revision runs its own packages and its own locked versions."""

import contextlib
import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from measurer.suites.programs import files_in

# A project in one of these is a sample, and may have the name of a real dependency.
_SAMPLES = {"tests", "test", "testdata", "fixtures", "examples", "build", "node_modules"}
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")


def own_packages(top: Path, editable: Collection[Path]) -> Iterator[str]:
    """pip would take the other packages of a monorepo from an index, which hides their changes."""
    folders: dict[str, list[Path]] = defaultdict(list)
    for file in files_in(top):
        if file.name == "pyproject.toml" and _SAMPLES.isdisjoint(file.relative_to(top).parts):
            with contextlib.suppress(OSError, ValueError, KeyError):  # such as a template
                settings = tomllib.loads(file.read_text("utf-8"))
                name = (settings.get("project") or settings["tool"]["poetry"])["name"]
                if re.fullmatch(r"[A-Za-z0-9][\w.-]*", name):
                    folders[re.sub(r"[-_.]+", "-", name).lower()].append(file.parent)
    for name, found in folders.items():
        if not any(folder in editable for folder in found):
            yield f"{name} @ {min(found, key=lambda folder: len(folder.parts)).as_uri()}"


def locked_versions(folder: Path) -> Iterator[str]:
    """Otherwise a change that only upgrades a dependency would be the same on both sides."""
    if file := next(filter(Path.exists, (folder / name for name in _LOCK_FILES)), None):
        packages = tomllib.loads(file.read_text("utf-8")).get("package", ())
        pins: dict[str, dict[str, str]] = defaultdict(dict)
        for package in filter(_is_from_an_index, packages):
            pins[package["name"]][package["version"]] = _marker_of(package)
        for name, markers in pins.items():
            for version, marker in markers.items():
                if len(markers) == 1:
                    yield f"{name}=={version}"
                elif marker:
                    yield f"{name}=={version}; {marker}"


def _is_from_an_index(package: Mapping[str, Any]) -> bool:
    if source := package.get("source"):
        return "registry" in source or source.get("type") == "legacy"
    return package.keys().isdisjoint(("path", "git", "url"))


def _marker_of(package: Mapping[str, Any]) -> str:
    """Where this version is used, if the file has several. pip cannot tell extras apart."""
    markers = package.get("resolution-markers") or [package.get("markers") or package.get("marker")]
    is_plain = all(isinstance(each, str) and "extra" not in each for each in markers)
    return " or ".join(f"({each})" for each in markers) if is_plain else ""
