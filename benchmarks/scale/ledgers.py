"""Reading a large ledger, to resume a run and to sum it up."""

import contextlib
import gzip
import json
import multiprocessing
import os
import random
import tempfile
import time
from pathlib import Path

from benchmarks.scale.common import MIB, Size, experiment_of, peak_mib, say
from dispatcher.cli.summary import summarise
from dispatcher.config import Experiment
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.work import Work
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status, TrialCounts
from measurer.shared.results import Row
from measurer.shared.stored.filestore import Filestore, FolderStore


def resume(size: Size) -> None:
    manifest = Manifest(experiment=experiment_of(size.of(1_000_000), 1, 60.0), uid="x", seed=0)
    with tempfile.TemporaryDirectory() as folder:
        store = FolderStore(Path(folder))
        writer = multiprocessing.get_context("fork").Process(target=_fill, args=[manifest, store])
        writer.start()
        writer.join()
        files = list(Path(folder, "ledger").iterdir())

        began = time.process_time()
        results = sum(1 for _ in read_results(store))
        say(
            f"streaming {results:,} results from {len(files)} files",
            time.process_time() - began,
            "s",
        )
        say("  peak memory", peak_mib(), "MiB")
        began = time.process_time()
        work = Work(manifest, store, "second", time.time())
        say("resuming that ledger", time.process_time() - began, "s")
        say("  peak memory", peak_mib(), "MiB", under=1e9 // MIB)
        if not work.is_complete:
            raise SystemExit("the ledger lacks some results")
        began = time.process_time()
        for file in files:
            with gzip.open(file) as lines:
                for line in lines:
                    json.loads(line)
        say("only parsing it, with the standard library", time.process_time() - began, "s")


def _fill(manifest: Manifest, store: Filestore, noisy_metrics: int = 0) -> None:
    catalog, ledger = Catalog(manifest.experiment, manifest.seed), Ledger(store, "first")
    for cell, params in enumerate(catalog.cells):
        for repetition in range(1, manifest.experiment.most_trials + 1):
            trial, seconds = catalog.trial_id(cell, repetition), random.uniform(50, 70)
            row = Row(
                trial=trial,
                params=params,
                repetition=repetition,
                state="done",
                attempts=1,
                wall_s=seconds,
                cpu_s=seconds,
                host=f"vm-{cell % 1000}",
                metrics={f"m{n}": random.uniform(1, 2) for n in range(noisy_metrics)}
                or {"bytes": cell},
                folder=f"attempts/{trial}/1-0123abcd",
            )
            ledger.add(Result(row=row, slot_s=seconds))
        if cell % 10 == 9:
            ledger.commit()
    ledger.commit()


def summary(size: Size) -> None:
    """All that `run` prints after its last trial."""
    files = tuple(map(str, range(size.of(1000))))
    matrix = {"variant": ("a", "b"), "file": files}
    experiment = Experiment(experiment="scale", matrix=matrix, compare="variant", trials=5)
    manifest = Manifest(experiment=experiment, uid="x", seed=0)
    trials = 10 * len(files)
    counts = TrialCounts(total=trials, done=trials)
    with tempfile.TemporaryDirectory() as folder:
        store = FolderStore(Path(folder))
        _fill(manifest, store, noisy_metrics=200)
        with (
            open(os.devnull, "w") as null,
            contextlib.redirect_stdout(null),
            contextlib.redirect_stderr(null),
        ):
            began = time.process_time()
            summarise(manifest, store, Status(experiment="scale", state="finished", trials=counts))
            took_s = time.process_time() - began
    say(f"the summary of {2 * len(files):,} cells x 5 trials x 200 metrics", took_s, "s", under=5)
