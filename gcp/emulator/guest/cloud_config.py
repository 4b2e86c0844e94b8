"""Reads the part of cloud-init's `#cloud-config` that the emulator models."""

import base64
import re
import shlex
from dataclasses import dataclass
from typing import Any

import yaml

from gcp.emulator.guest.hardware import BootError

_FILE_KEYS = {"path", "content", "permissions", "owner", "encoding"}


@dataclass(frozen=True)
class CloudConfig:
    files: list[tuple[str, bytes]]
    bootcmd: list[list[str]]
    runcmd: list[list[str]]


def parse_cloud_config(text: str) -> CloudConfig:
    if text.partition("\n")[0].strip() != "#cloud-config":
        raise BootError("user-data does not start with #cloud-config")
    try:
        document = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise BootError(f"user-data is not YAML: {error}") from None
    _check_keys("user-data", document, {"write_files", "bootcmd", "runcmd"})
    for key, value in document.items():
        if not isinstance(value, list):
            raise BootError(f"{key} must be a list")
    return CloudConfig(
        files=[_file(entry) for entry in document.get("write_files", ())],
        bootcmd=[_command(entry) for entry in document.get("bootcmd", ())],
        runcmd=[_command(entry) for entry in document.get("runcmd", ())],
    )


def _check_keys(where: str, value: object, known: set[str]) -> None:
    if not isinstance(value, dict):
        raise BootError(f"{where} must be a mapping")
    if unknown := set(value) - known:
        raise BootError(f"{where}: the emulator does not know {sorted(map(str, unknown))}")


def _file(entry: Any) -> tuple[str, bytes]:
    _check_keys("write_files", entry, _FILE_KEYS)
    path, content = entry.get("path"), entry.get("content", "")
    if not isinstance(path, str) or not isinstance(content, str):
        raise BootError("write_files: path and content must be text")
    encoding = entry.get("encoding", "text/plain")
    if encoding in ("b64", "base64"):
        return path, base64.b64decode(content)
    if encoding != "text/plain":
        raise BootError(f"write_files: the emulator does not know the encoding {encoding}")
    return path, content.encode()


def _command(entry: object) -> list[str]:
    if isinstance(entry, str) and entry.strip():
        if re.search(r"[|&;<>()$`*?~#\n]", re.sub(r"'[^']*'|\"[^\"$`]*\"", "", entry)):
            raise BootError(f"the emulator has no shell to run {entry!r}")
        return shlex.split(entry)
    if isinstance(entry, list) and entry and all(isinstance(word, str) for word in entry):
        return entry
    raise BootError(f"a command must be text or a list of text, not {entry!r}")
