"""Cost and finish time of the autoscaler and of models of others, on simulated fleets."""

import argparse
import dataclasses
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.lifetimes import read_lifetimes
from benchmarks.scaling.advice import STALE, advice_rows, compare_advice, render_advice
from benchmarks.scaling.production import run_production
from benchmarks.scaling.scarcity import SCARCE, compare_lists, render_lists
from benchmarks.scaling.table import OURS, Row, compare, render, run_baseline
from benchmarks.scaling.workloads import Case, draw, workloads, young_vms_die_sooner
from dispatcher.errors import UsageError


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    add = parser.add_argument
    add("--lifetimes", type=Path, metavar="CSV", help="VM lifetimes for the 400 x 2 h workload")
    add("--seeds", type=_seeds, default="1-9", metavar="A-B", help="both included (1-9)")
    add("--json", action="store_true", help="print a list of {workload, policy, cost, finish}")
    names = [workload.name for workload in (*workloads(), SCARCE, STALE)]
    add("--workload", action="append", choices=names, help="only this one; may be repeated")
    add("--plot", type=Path, metavar="PNG", help="instead, draw the first workload and seed")
    options = parser.parse_args(arguments)
    try:
        lifetimes = read_lifetimes(options.lifetimes) if options.lifetimes else young_vms_die_sooner
    except UsageError as error:
        parser.error(str(error))
    chosen = [each for each in workloads(lifetimes) if each.name in (options.workload or names)]
    if options.plot:
        if not chosen:
            parser.error(f"{options.workload[0]} has no baseline to draw; choose another workload")
        _plot(draw(chosen[0], options.seeds[0]), options.plot)
        return

    rows: list[Row] = []
    for workload in chosen:
        print(f"simulating {workload.name}", file=sys.stderr)
        rows += compare([draw(workload, seed) for seed in options.seeds])
    lists = [*compare_lists(options.seeds)] if SCARCE.name in (options.workload or names) else []
    advised = compare_advice(options.seeds) if STALE.name in (options.workload or ()) else {}
    if options.json:
        rows += [*lists, *advice_rows(advised)]
        print(json.dumps([dataclasses.asdict(row) for row in rows], indent=2))
        return
    if advised:
        print("\n".join(render_advice(advised)), end="\n\n")
    if lists:
        print("\n".join(render_lists(*lists)), end="\n\n")
    if rows:
        print("\n".join(render(rows)))


def _seeds(text: str) -> range:
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    if not match or not (seeds := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise argparse.ArgumentTypeError(f"{text!r} is no range of seeds; write one like 1-5")
    return seeds


def _plot(case: Case, target: Path) -> None:
    from benchmarks.scaling.plot import plot_fleets

    plot_fleets(
        case, {OURS: run_production(case), "dask (model)": run_baseline("dask", case)}, target
    )


if __name__ == "__main__":
    main()
