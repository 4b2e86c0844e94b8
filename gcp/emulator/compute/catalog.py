"""The zones, machine types and images that exist."""

import re
from dataclasses import dataclass

_THREE_ZONES = """
    africa-south1 asia-east1 asia-east2 asia-northeast1 asia-northeast2 asia-northeast3
    asia-south1 asia-south2 asia-southeast1 asia-southeast2 australia-southeast1
    australia-southeast2 europe-central2 europe-north1 europe-north2 europe-southwest1 europe-west2
    europe-west3 europe-west4 europe-west6 europe-west8 europe-west9 europe-west10 europe-west12
    me-central1 me-central2 me-west1 northamerica-northeast1 northamerica-northeast2
    northamerica-south1 southamerica-east1 southamerica-west1 us-east4 us-east5 us-south1 us-west1
    us-west2 us-west3 us-west4
"""
_ZONE_LETTERS = {
    **dict.fromkeys(_THREE_ZONES.split(), "abc"),
    "us-central1": "abcf",
    "us-east1": "bcd",
    "europe-west1": "bcd",
}
REGIONS = {
    region: tuple(f"{region}-{letter}" for letter in letters)
    for region, letters in _ZONE_LETTERS.items()
}
ZONES = {zone: region for region, zones in REGIONS.items() for zone in zones}


@dataclass(frozen=True)
class _Family:
    platform: str
    sizes: tuple[int, ...]
    gb_per_cpu: tuple[float, float, float] = (4, 8, 1)  # standard, highmem, highcpu; 0: no such
    default_disk: str = "pd-standard"
    quota: str = "CPUS_PER_VM_FAMILY"
    has_threads: bool = True


_N2_SIZES = (2, 4, 8, 16, 32, 48, 64, 80, 96, 128)
_HYPERDISK = "hyperdisk-balanced"
_FAMILIES = {
    "e2": _Family("Intel Broadwell", (2, 4, 8, 16, 32), quota="CPUS"),
    "n1": _Family("Intel Haswell", (1, 2, 4, 8, 16, 32, 64, 96), (3.75, 6.5, 0.9), quota="CPUS"),
    "n2": _Family("Intel Cascade Lake", _N2_SIZES, quota="N2_CPUS"),
    "n2d": _Family("AMD Milan", (*_N2_SIZES, 224), quota="N2D_CPUS"),
    "t2d": _Family(
        "AMD Milan", (1, 2, 4, 8, 16, 32, 48, 60), (4, 0, 0), quota="T2D_CPUS", has_threads=False
    ),
    "t2a": _Family(
        "Ampere Altra", (1, 2, 4, 8, 16, 32, 48), (4, 0, 0), quota="T2A_CPUS", has_threads=False
    ),
    "c2": _Family("Intel Cascade Lake", (4, 8, 16, 30, 60), (4, 0, 0), quota="C2_CPUS"),
    "c2d": _Family("AMD Milan", (2, 4, 8, 16, 32, 56, 112), (4, 8, 2), quota="C2D_CPUS"),
    "c3": _Family(
        "Intel Sapphire Rapids", (4, 8, 22, 44, 88, 176), (4, 8, 2), "pd-balanced", "C3_CPUS"
    ),
    "c3d": _Family("AMD Genoa", (4, 8, 16, 30, 60, 90, 180, 360), (4, 8, 2), "pd-balanced"),
    "c4": _Family(
        "Intel Emerald Rapids", (2, 4, 8, 16, 24, 32, 48, 96, 192), (3.75, 7.75, 2), _HYPERDISK
    ),
    "c4a": _Family(
        "Google Axion", (1, 2, 4, 8, 16, 32, 48, 64, 72), (4, 8, 2), _HYPERDISK, has_threads=False
    ),
    "c4d": _Family(
        "AMD Turin", (2, 4, 8, 16, 32, 48, 64, 96, 192, 384), (3.875, 7.875, 1.875), _HYPERDISK
    ),
    "n4": _Family("Intel Emerald Rapids", _N2_SIZES[:8], (4, 8, 2), _HYPERDISK),
    "z3": _Family("Intel Sapphire Rapids", (88, 176), (0, 8, 0), _HYPERDISK),
}
# vCPUs and MB.
_SHARED_CORE = {
    "e2-micro": (2, 1024),
    "e2-small": (2, 2048),
    "e2-medium": (2, 4096),
    "f1-micro": (1, 614),
    "g1-small": (1, 1740),
}
_CLASSES = ("standard", "highmem", "highcpu")
CPU_QUOTAS = sorted({family.quota for family in _FAMILIES.values()} - {"CPUS_PER_VM_FAMILY"})


@dataclass(frozen=True)
class MachineType:
    name: str
    series: str
    cpus: int
    memory_mb: int
    shared_core: bool = False

    @property
    def family(self) -> _Family:
        return _FAMILIES[self.series]

    @property
    def is_arm(self) -> bool:
        return self.series in ("t2a", "c4a")

    def boots_from(self, disk_type: str) -> bool:
        if self.family.default_disk == _HYPERDISK:
            return disk_type == _HYPERDISK
        if self.family.default_disk == "pd-balanced":
            return disk_type in ("pd-balanced", "pd-ssd", _HYPERDISK)
        return disk_type in ("pd-standard", "pd-balanced", "pd-ssd")


def find_machine_type(name: str) -> MachineType | None:
    if name in _SHARED_CORE:
        series = "e2" if name.startswith("e2") else "n1"
        return MachineType(name, series, *_SHARED_CORE[name], shared_core=True)
    if custom := re.fullmatch(r"(?:(e2|n2|n2d|n4)-)?custom-(\d{1,3})-(\d{1,7})(-ext)?", name):
        series, cpus, memory_mb = custom[1] or "n1", int(custom[2]), int(custom[3])
        sizes = _FAMILIES[series].sizes
        fits = sizes[0] <= cpus <= sizes[-1] and (cpus == 1 or cpus % 2 == 0)
        return MachineType(name, series, cpus, memory_mb) if fits and memory_mb % 256 == 0 else None
    found = re.fullmatch(rf"(\w+)-({'|'.join(_CLASSES)})-([1-9]\d{{0,2}})", name)
    if not found or found[1] not in _FAMILIES:
        return None
    family, cpus = _FAMILIES[found[1]], int(found[3])
    gb_per_cpu = family.gb_per_cpu[_CLASSES.index(found[2])]
    if cpus not in family.sizes or not gb_per_cpu:
        return None
    return MachineType(name, found[1], cpus, int(cpus * gb_per_cpu * 1024))
