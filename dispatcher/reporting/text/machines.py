"""The machines of a run, with a line for each kind."""

from collections.abc import Sequence

from dispatcher.analysis.cells import grouped
from dispatcher.analysis.data import Machine
from dispatcher.reporting.wording import amount, label
from dispatcher.wording import counted

_MOST_NAMED = 4


def machine_lines(machines: Sequence[Machine], *, with_hosts: bool = True) -> list[str]:
    lines = []
    for kind, own in grouped(machines, _kind).items():
        is_named = with_hosts and len(own) <= _MOST_NAMED
        who = ", ".join(label(m.host) for m in own) if is_named else counted(len(own), "machine")
        lines.append(f"{who}: {kind}")
    return lines


def _kind(machine: Machine) -> str:
    facts = [label(machine.cpu_model or "unknown processor")]
    if machine.kernel:
        facts.append(f"Linux {label(machine.kernel)}")
    if machine.memory_bytes:
        facts.append(f"{amount('bytes', machine.memory_bytes)} of memory")
    return ", ".join(facts)
