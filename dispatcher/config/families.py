"""What the name of a machine type says about it."""

import platform
import re

X86, ARM = "x86-64", "arm64"

_ARM_FAMILIES = {"t2a", "c4a", "n4a", "a4x"}
# Every type of an accelerator-optimized family comes with GPUs attached.
_GPU_FAMILY = re.compile(r"a\d\w*|g[2-9]\w*")


def family_of(machine_type: str) -> str:
    family = machine_type.partition("-")[0]
    return "n1" if family == "custom" else family


def architecture_of(machine_type: str) -> str:
    return ARM if family_of(machine_type) in _ARM_FAMILIES else X86


def architecture_here() -> str:
    return ARM if platform.machine().lower() in ("aarch64", "arm64") else X86


def has_gpus(machine_type: str) -> bool:
    return bool(_GPU_FAMILY.fullmatch(family_of(machine_type)))
