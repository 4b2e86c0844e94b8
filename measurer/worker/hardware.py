"""What a worker says of the machine that it runs on."""

import os
from pathlib import Path

from measurer.shared.results import Host


def this_host(name: str = "", zone: str | None = None, machine_type: str | None = None) -> Host:
    system = os.uname()
    return Host(
        name=name or system.nodename,
        zone=zone,
        machine_type=machine_type,
        cpu_model=cpu_model_in(Path("/proc/cpuinfo").read_text()),
        hostname=system.nodename,
        kernel=system.release,
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    )


def cpu_model_in(cpuinfo: str) -> str | None:
    """Of the first core. On Arm, Linux gives only the numbers of the maker and of the design."""
    lines = (line.partition(":") for line in cpuinfo.partition("\n\n")[0].splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    if "model name" not in facts and "CPU part" in facts:
        return f"Arm implementer {facts.get('CPU implementer')}, part {facts['CPU part']}"
    return facts.get("model name") or facts.get("cpu") or facts.get("uarch")  # POWER, RISC-V
