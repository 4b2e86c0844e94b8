"""The fleet over time, under our policy and under a baseline."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.scaling.workloads import SLOTS, Case, Outcome


def plot_fleets(case: Case, outcomes: Mapping[str, Outcome], target: Path) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    grid = figure.subplots(1, len(outcomes), sharex=True, sharey=True, squeeze=False)
    for axes, (policy, outcome) in zip(grid[0], outcomes.items(), strict=True):
        minutes = [at_s / 60 for at_s, _, _ in outcome.fleet]
        billed = [vms for _, vms, _ in outcome.fleet]
        working = [busy_slots / SLOTS for _, _, busy_slots in outcome.fleet]
        axes.fill_between(minutes, billed, step="post", color="#e8a33d", label="booting or idle")
        axes.fill_between(minutes, working, step="post", color="#2b6a99", label="running trials")
        axes.set_title(f"{policy}: {outcome.vm_seconds / 3600:.1f} VM hours", fontsize=11)
        axes.set(xlabel="minutes", xmargin=0.01, ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    grid[0][0].set_ylabel("VMs on the bill")
    grid[0][0].legend(frameon=False)
    figure.suptitle(f"{case.workload.name}, seed {case.seed} (simulated)", fontsize=11)
    figure.savefig(target, dpi=110)
