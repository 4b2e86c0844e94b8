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
from packaging.utils import parse_wheel_filename

from dispatcher.fleets.bundle.facts import HostUnfit, Platform
from dispatcher.store import registry

# None of them needs another package. Redis and RQ stay on the dispatcher's side of the link.
_LIBRARIES = ("inotify_simple", "msgspec", "psutil", "tenacity")
_DOWNLOAD_WITHIN_S = 300


def library_files(platform: Platform) -> dict[str, bytes]:
    """The content of each file, by its path in `site-packages`."""
    files: dict[str, bytes] = {}
    for name in _LIBRARIES:
        ours = metadata.distribution(name)
        if ours.files and _fits(ours, platform):
            files |= {str(path): path.read_binary() for path in ours.files if _is_needed(str(path))}
        else:
            files |= _wheel_files(name, ours.version, platform)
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


def _wheel_files(name: str, version: str, platform: Platform) -> dict[str, bytes]:
    folder = registry.home() / "wheels"
    stored = sorted(folder.glob(f"{name}-{version}-*.whl"))
    fitting = (
        each for each in stored if parse_wheel_filename(each.name)[3] & platform.wheel_tags()
    )
    path = next(fitting, None) or _download(folder, f"{name}=={version}", platform)
    try:
        with zipfile.ZipFile(path) as wheel:
            return {file: wheel.read(file) for file in wheel.namelist() if _is_needed(file)}
    except zipfile.BadZipFile as error:
        raise HostUnfit(f"{path} is damaged: {error}\n  -> delete it") from error


def _download(folder: Path, requirement: str, platform: Platform) -> Path:
    """pip does it, so the user's index, proxy and certificates apply."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as partial:
        command = [
            *(sys.executable, "-P", "-m", "pip", "download", requirement, "--dest", partial),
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
