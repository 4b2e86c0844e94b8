"""Finds the files of the worker's libraries for a platform: ours if they fit, or else a wheel's."""

import os
import platform as this_platform
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from dispatcher.fleets.bundle.facts import HostUnfit, Platform
from dispatcher.store import registry

_IMPORTED = ("inotify-simple", "msgspec", "psutil", "redis", "rq", "tenacity")
# RQ needs these only for its own command and its scheduler.
_UNUSED = ("click", "croniter")
_DOWNLOAD_WITHIN_S = 300


def library_files(platform: Platform) -> dict[str, bytes]:
    """The content of each file, by its path in `site-packages`."""
    files: dict[str, bytes] = {}
    markers = {
        "python_version": "{}.{}".format(*platform.version),
        "python_full_version": platform.python_version,
        "platform_machine": platform.architecture,
        "platform_system": "Linux",
        "sys_platform": "linux",
        "extra": "",
    }
    wanted = [Requirement(name) for name in _IMPORTED]
    seen = set(_UNUSED)
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        if name in seen or (requirement.marker and not requirement.marker.evaluate(markers)):
            continue
        seen.add(name)
        ours = next(iter(metadata.distributions(name=name)), None)
        if ours and ours.files and _fits(ours, platform):
            paths = (path for path in ours.files if _is_needed(str(path)))
            files |= {str(path): path.read_binary() for path in paths}
        else:
            versions = f"=={ours.version}" if ours else requirement.specifier
            files |= _wheel_files(Requirement(f"{name}{versions}"), platform)
        wanted += map(Requirement, (ours and ours.requires) or ())
    return files


def _is_needed(path: str) -> bool:
    if ".dist-info/" in path:
        return path.endswith("/METADATA")
    return not path.startswith("..") and not path.endswith(("/", ".pyc", ".pyi"))


def _fits(ours: metadata.Distribution, platform: Platform) -> bool:
    # A package that was compiled on this machine needs this machine's libc, or a later one.
    libc, version = this_platform.libc_ver()
    is_as_new = libc == "glibc" and (platform.glibc or ()) >= tuple(map(int, version.split(".")))
    loadable = platform.wheel_tags(*[f"linux_{platform.architecture}"] if is_as_new else [])
    lines = (ours.read_text("WHEEL") or "").splitlines()
    named = (line.removeprefix("Tag:").strip() for line in lines if line.startswith("Tag:"))
    return any(tags.parse_tag(tag) & loadable for tag in named)


def _wheel_files(requirement: Requirement, platform: Platform) -> dict[str, bytes]:
    folder = registry.home() / "wheels"
    path = _stored_wheel(folder, requirement, platform) or _download(folder, requirement, platform)
    try:
        with zipfile.ZipFile(path) as wheel:
            return {name: wheel.read(name) for name in wheel.namelist() if _is_needed(name)}
    except zipfile.BadZipFile as error:
        raise HostUnfit(f"{path} is damaged: {error}\n  -> delete it") from error


def _stored_wheel(folder: Path, requirement: Requirement, platform: Platform) -> Path | None:
    for path in sorted(folder.glob(f"{requirement.name.replace('-', '_')}-*.whl")):
        _, version, _, its_tags = parse_wheel_filename(path.name)
        if version in requirement.specifier and its_tags & platform.wheel_tags():
            return path
    return None


def _download(folder: Path, requirement: Requirement, platform: Platform) -> Path:
    """pip does it, so the user's index, proxy and certificates apply."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as partial:
        command = [
            *(sys.executable, "-P", "-m", "pip", "download", str(requirement), "--dest", partial),
            *("--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"),
            *("--retries=1", "--implementation=cp", f"--abi={platform.abi}"),
            f"--python-version={platform.python_version}",
            *(f"--platform={name}" for name in platform.wheel_platforms),
        ]
        try:
            subprocess.run(command, capture_output=True, check=True, timeout=_DOWNLOAD_WITHIN_S)
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it timed out").decode(errors="replace")
            raise HostUnfit(
                f"the worker needs {requirement} for {platform}, and pip could not get its wheel: "
                f"{said.strip().splitlines()[-1]}\n"
                f"  -> let this machine reach PyPI, or put that wheel in {folder}"
            ) from error
        (name,) = os.listdir(partial)
        return Path(partial, name).replace(folder / name)
