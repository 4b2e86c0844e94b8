"""The storage and the report of a long fuzzing study, whose trials are made up.

    python -m benchmarks.sets [--trials 20] [--branches 50000] [--times 10]

Each of 5 fuzzers has 92 snapshots in each trial. The sets and the ledger are written by the
product's own code. The snapshots' archives are left out, since their size is that of the corpus.
"""

import argparse
import gzip
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import msgspec

from benchmarks.scale.common import peak_mib, say
from dispatcher.analysis.result import analyse
from dispatcher.config import Experiment
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Result, SnapshotMeasured, SnapshotStored
from dispatcher.store.ledger.rows import with_snapshots
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from measurer.shared.results import Outcome, Row
from measurer.shared.stored.filestore import FolderStore
from measurer.shared.stored.sets import TrialSets

FUZZERS = ("afl", "aflplusplus", "honggfuzz", "libafl", "libfuzzer")
SNAPSHOTS = 92
PERIOD_S = 900.0
BUGS = 20
UNITS = {"storage": "MB", "time": "s", "CPU time": "s", "memory": "MiB"}
TARGETS = {"storage": 200, "time": 30, "memory": 1024}

_T = TypeVar("_T")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--branches", type=int, default=50_000, help="in each trial's set")
    parser.add_argument("--times", type=int, default=10, help="as many trials next; 1 skips that")
    options = parser.parse_args()
    first = _study(options.trials, options.branches, TARGETS)
    if options.times > 1:
        larger = _study(options.trials * options.times, options.branches, {})
        for what in first:
            say(
                f"growth of {what}", larger[what] / first[what], "times", under=options.times + 0.05
            )


def _study(trials: int, branches: int, targets: dict[str, int]) -> dict[str, float]:
    print(f"{len(FUZZERS)} fuzzers x {trials} trials, with {branches:,} branches each")
    experiment = Experiment(
        experiment="sets",
        matrix={"fuzzer": FUZZERS},
        compare="fuzzer",
        trials=trials,
        snapshot=("corpus",),
        max_total_time=PERIOD_S * SNAPSHOTS,
        metrics={"branches": "set", "bugs": "set"},
    )
    manifest = Manifest(experiment=experiment, uid="x", seed=0)
    with tempfile.TemporaryDirectory() as folder:
        store = FolderStore(Path(folder))
        _in_a_process(_fill, manifest, store, branches)
        found = {"storage": sum(each.stat().st_blocks for each in Path(folder).rglob("*")) * 512e-6}
        for view in ("page", "JSON"):
            figures = _in_a_process(_report, manifest, store, view == "page")
            found |= {f"{view}: {what}": value for what, value in figures.items()}
        parsing_s = _in_a_process(_only_parse, store)
    for what, value in found.items():
        kind = what.rpartition(": ")[2]
        say(what, value, UNITS[kind], under=targets.get(kind))
    say("only parsing the sets, with the standard library", parsing_s, "s")
    say("the page against that", found["page: time"] / parsing_s, "times")
    sys.stdout.flush()
    return found


def _in_a_process(function: Callable[..., _T], *arguments: object) -> _T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def _fill(manifest: Manifest, store: FolderStore, branches: int) -> None:
    """A trial finds five sixths of the program: a third of that at once, and then ever less."""
    noise = random.Random(0)
    files = [f"lib/{noise.randbytes(4).hex()}/{noise.randbytes(5).hex()}.c" for _ in range(400)]
    program = [
        f"{noise.choice(files)}:{noise.randrange(3000)}:{noise.randrange(80)}:{'TF'[number % 2]}"
        for number in range(branches * 6 // 5)
    ]
    reached = [round(branches * ((n + 1) / SNAPSHOTS) ** 0.25) for n in range(SNAPSHOTS)]
    catalog, ledger = Catalog(manifest.experiment, manifest.seed), Ledger(store, "first")
    for cell, params in enumerate(catalog.cells):
        for repetition in range(1, manifest.experiment.most_trials + 1):
            trial, order = catalog.trial_id(cell, repetition), noise.sample(program, branches)
            due = [noise.expovariate((1 + cell) / 15 / (1 + bug)) for bug in range(BUGS)]
            sets = TrialSets(trial, (), store.read)
            for index, end in enumerate(reached):
                time_s = PERIOD_S * (index + 1)
                given = {
                    "branches": order[sets.size("branches") : end],
                    "bugs": [f"bug-{bug}" for bug in range(BUGS) if due[bug] <= index],
                }
                sets.add(given, time_s, store.write)
                outcome = Outcome(measured={key: sets.size(key) for key in given}, sets=sets.paths)
                ledger.add(SnapshotStored(task=trial, attempt="1-0", time_s=time_s))
                ledger.add(SnapshotMeasured(task=f"m-{index}", trial=trial, outcome=outcome))
            row = Row(
                trial=trial, params=params, repetition=repetition, state="done", wall_s=time_s
            )
            ledger.add(with_snapshots(Result(row=row), ledger.state.history(trial).snapshots))
            ledger.commit()


def _report(manifest: Manifest, store: FolderStore, is_page: bool) -> dict[str, float]:
    began = time.monotonic()
    analysis = analyse(load_run_data(manifest, store, "finished"))
    if is_page:
        from dispatcher.reporting.page.render import render_html

        render_html(analysis.data, analysis)
    else:
        msgspec.json.encode(analysis_json(analysis))
    return {"time": time.monotonic() - began, "CPU time": time.process_time(), "memory": peak_mib()}


def _only_parse(store: FolderStore) -> float:
    began = time.monotonic()
    for path in (path for result in read_results(store) for path in result.row.sets):
        for line in gzip.decompress(store.read(path)).splitlines():
            json.loads(line)
    return time.monotonic() - began


if __name__ == "__main__":
    main()
