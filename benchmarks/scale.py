"""How the dispatcher holds up at 1,000 VMs and 1,000,000 trials.

Run `python -m benchmarks.scale` on a quiet machine. Each part has a process of its own, so that its
peak memory is its own.
"""

import argparse
import contextlib
import dataclasses
import gzip
import json
import multiprocessing
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import psutil
from msgspec.structs import replace
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from benchmarks.stand_ins import StandInFleet, StandIns
from dispatcher.cli.summary import summarise
from dispatcher.config import Experiment
from dispatcher.fleets.pace import CLOUD_PACE
from dispatcher.fleets.protocol import Fleet
from dispatcher.fleets.site import Site
from dispatcher.loop.loop import Loop
from dispatcher.loop.ports import Bus, SystemClock
from dispatcher.loop.redis_bus import RedisBus
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.work import Work
from dispatcher.planning.planner import plan
from dispatcher.planning.pools import Pool
from dispatcher.planning.views import AddVms, Plan, RunView
from dispatcher.run.python_gc import seldom_collecting
from dispatcher.run.redis_server import RedisServer
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Result
from dispatcher.store.ledger.writer import Ledger
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status, TrialCounts
from measurer.jobs import JobQueue
from measurer.shared.channels import Channels, connect
from measurer.shared.filestore import Filestore, FolderStore
from measurer.shared.results import Row
from measurer.shared.tasks import TrialTask

MIB = 2**20
POOL = Pool("us-central1-a", "n2d-standard-8", "main", slots=4, price_per_hour=0.1)
DISPATCHER = [sys.executable, "-m", "dispatcher"]


@dataclass(frozen=True)
class Size:
    """Of everything, as a share of the full size."""

    share: float

    def of(self, full: int) -> int:
        return max(1, round(full * self.share))


def say(what: str, value: float, unit: str, *, under: float | None = None) -> None:
    verdict = "" if under is None else f"under {under:g}: {'met' if value < under else 'MISSED'}"
    print(f"  {what:66} {value:>10,.{0 if value >= 1000 else 2}f} {unit:6} {verdict}".rstrip())


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def experiment_of(trials: int, vms: int, expected_s: float) -> Experiment:
    """Ten variants, on as many files as make a hundred repetitions."""
    files = max(1, trials // 1000)
    return Experiment(
        experiment="scale",
        matrix={"variant": tuple("abcdefghij"), "file": tuple(map(str, range(files)))},
        trials=max(1, trials // files // 10),
        expected_duration=expected_s,
        max_instances=vms,
        local_experiment=False,
    )


@contextlib.contextmanager
def private_redis() -> Iterator[RedisServer]:
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "socket")) as server:
        server.wait_until_listening()
        yield server


def redis_cpu_s(server: RedisServer) -> float:
    with connect(server.url, None) as redis:
        info = cast(dict[str, float], redis.info("cpu"))
    return info["used_cpu_sys"] + info["used_cpu_user"]


def enqueue_trials(server: RedisServer, count: int) -> None:
    task = TrialTask(id="trial", number=1, params={"variant": "a"}, repetition=1, seed=1)
    with contextlib.closing(RedisBus(server.url, None, "peer")) as bus:
        bus.enqueue("main", {f"job-{number}": [task] for number in range(count)})


class TimedWorld(World):
    tick_ms: list[float]

    def dispatch(self, writer: str, store: Filestore, bus: Bus, fleet: Fleet) -> Iterator[None]:
        self.tick_ms, began = [], time.process_time()
        for _ in super().dispatch(writer, store, bus, fleet):
            self.tick_ms.append(1000 * (time.process_time() - began))
            yield
            began = time.process_time()


def tick(size: Size) -> None:
    """Every tick here plans, commits, publishes and reads a second's reports."""
    trials, vms = size.of(1_000_000), size.of(1000)
    scenario = Scenario(
        experiment=experiment_of(trials, vms, 60.0),
        pools=[POOL],
        duration_s=lambda params, _: 60 * random.Random(params["file"]).lognormvariate(0, 0.5),
        boot_s=10.0,
        boot_spread=0.5,
        skip_idle=False,
    )
    _time_ticks(scenario, f"{trials:,} trials")

    comparisons, noise = size.of(10_000), random.Random(0)
    paired = replace(
        scenario.experiment,
        matrix={"variant": ("a", "b"), "file": tuple(map(str, range(comparisons)))},
        compare="variant",
        trials="auto",
        baseline="a",
        threshold=0.001,  # so that every comparison stays open
        expected_duration=15.0,
    )
    blocks = dataclasses.replace(
        scenario, experiment=paired, duration_s=lambda *_: 15 * noise.lognormvariate(0, 0.3)
    )
    _time_ticks(blocks, f"{comparisons:,} open comparisons")

    jobs = size.of(10_000)
    with private_redis() as server, connect(server.url, None) as redis:
        enqueue_trials(server, jobs)
        queue = Queue(Channels("peer").queue("main"), redis, serializer=JSONSerializer)
        began = time.perf_counter()
        for job in Job.fetch_many(queue.get_job_ids(), redis, JSONSerializer):
            assert job and job.get_status() == "queued"
        what = f"fetching each of {jobs:,} RQ jobs and its status, as FuzzBench does"
        say(what, 1000 * (time.perf_counter() - began), "ms")


def _time_ticks(scenario: Scenario, load: str) -> None:
    vms, watched_s = scenario.experiment.max_instances, 60
    world = TimedWorld(scenario, planner=plan)
    world.run_until(lambda: False, 30)
    if len(world.workers()) != vms:
        raise SystemExit(f"only {len(world.workers())} of {vms} VMs are up")
    seconds_ms = []
    for _ in range(watched_s):
        world.tick_ms.clear()
        world.clock.sleep(1.0)
        seconds_ms.append(max(world.tick_ms))
    what = f"a tick at {vms:,} VMs and {load}"
    say(f"{what}, median CPU time", statistics.median(seconds_ms), "ms", under=100)
    say(f"the slowest in {watched_s} s", max(seconds_ms), "ms", under=100)
    say("peak memory, with the simulated world's", peak_mib(), "MiB", under=1e9 // MIB)


def throughput(size: Size) -> None:
    """Each trial is an RQ job of its own, which is the dearest way for them to travel."""
    with private_redis() as server, connect(server.url, None) as redis:
        enqueue_trials(server, jobs := size.of(1000))
        queue, before_s = JobQueue(redis, Channels("peer").queue("main"), "w"), redis_cpu_s(server)
        while queue.take():
            pass
        dequeue_s = (redis_cpu_s(server) - before_s) / jobs
    for offered, seconds in ((1250, 20), (8000, 4)):
        _stand_in_run(size.of(1000), size.of(offered), seconds, dequeue_s)


def _stand_in_run(vms: int, offered: int, seconds: float, dequeue_s: float) -> None:
    def keep_every_vm(run: RunView) -> Plan:
        plan(run)  # for its cost; it would buy fewer VMs for so short a run
        return Plan((AddVms(POOL, run.room, "benchmark"),), "benchmark")

    trial_s, jitter = vms * POOL.slots / offered, random.Random(0)
    experiment = experiment_of(round(offered * seconds), vms, trial_s)
    manifest = Manifest(experiment=experiment, uid="scale", seed=0)
    scenario = Scenario(
        experiment=experiment,
        pools=[POOL],
        duration_s=lambda *_: trial_s * jitter.uniform(0.5, 1.5),
    )
    ours, theirs = multiprocessing.Pipe()
    with private_redis() as server, tempfile.TemporaryDirectory() as folder:
        stand_ins = multiprocessing.get_context("fork").Process(
            target=lambda: StandIns(scenario, server.url, manifest.uid).serve(theirs), daemon=True
        )
        stand_ins.start()
        store, bus = FolderStore(Path(folder)), RedisBus(server.url, None, manifest.uid)
        work = Work(manifest, store, "scale", time.time())
        work.ledger.commit()
        site = Site(fleet=StandInFleet(POOL, ours))
        loop = Loop(
            manifest, store, work, site, bus, SystemClock(), CLOUD_PACE, planner=keep_every_vm
        )
        marks: list[tuple[float, ...]] = []
        total, ending = work.counts().total, None
        while ending is None:
            began = time.monotonic()
            ending = loop.tick(CLOUD_PACE.idle_s)
            # The steady part: every slot is busy, and trials still wait.
            if (done := len(work.ledger.state.done)) >= total * (0.2, 0.8, 2)[len(marks)]:
                marks.append((done, time.monotonic(), time.process_time(), redis_cpu_s(server)))
            time.sleep(max(0.0, began + CLOUD_PACE.tick_s - time.monotonic()))
        status = loop.close(ending)
        ended = ours.recv()
        stand_ins.join()
        stored = [result.row.trial for result in read_results(store)]
    if status.state != "finished" or len(stored) != total or set(stored) != set(ended):
        raise SystemExit(f"{len(stored)} of {total} results are stored: {status.reason}")
    results, wall_s, loop_s, redis_s = (b - a for a, b in zip(*marks, strict=True))
    say(
        f"{vms:,} stand-ins that could give {offered:,} results a second gave",
        results / wall_s,
        "/s",
    )
    say(f"  attempts lost, of {total:,}", status.lost_attempts, "", under=1)
    say("  attempts that ran twice", len(ended) - total, "")
    say("  the dispatcher's share of a core", 100 * loop_s / wall_s, "%")
    say("  so that it would fill a core at", results / loop_s, "/s")
    say(
        "  and Redis, with the cost of real dequeues added, at",
        1 / (redis_s / results + dequeue_s),
        "/s",
    )


def _command(settings: Mapping[str, Any], verb: str) -> tuple[float, float]:
    """The wall time of a `dispatcher` command, and the peak of its processes' summed memory."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        file = Path(folder, "scale.yaml")
        file.write_text(json.dumps(settings))
        began, peak = time.perf_counter(), 0
        environment = os.environ | {"DISPATCHER_HOME": folder}
        process = psutil.Popen([*DISPATCHER, verb, file], stdout=log, stderr=log, env=environment)
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(map(_resident, family)))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                exit_status = process.wait(1.0)
                break
        elapsed_s = time.perf_counter() - began
        log.seek(0)
        if exit_status:
            raise SystemExit(f"dispatcher {verb} exited with {exit_status}:\n{log.read()}")
    return elapsed_s, peak / MIB


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0


def local(size: Size) -> None:
    per_trial_ms = []
    for trials in (size.of(10_000), size.of(100_000)):
        elapsed_s, peak = _command({"command": ["/bin/true"], "trials": trials}, "run")
        per_trial_ms.append(1000 * elapsed_s / trials)
        say(f"a local run of {trials:,} x /bin/true, for each trial", per_trial_ms[-1], "ms")
        say(
            "  peak memory of the dispatcher, Redis and the worker together", peak, "MiB", under=300
        )
    say("the larger over the smaller", per_trial_ms[1] / per_trial_ms[0], "times", under=1.2)


def planning(size: Size) -> None:
    for files, repetitions in ((size.of(100), 100), (size.of(10_000), 1)):
        settings = {
            "command": "true",
            "matrix": {"variant": list(range(100)), "file": list(range(files))},
            "trials": repetitions,
            "expected_duration": "1m",
            "max_instances": 1000,
            "cloud_project": "my-project",
            "cloud_compute_zone": "us-central1-a",
            "docker_registry": "us-central1-docker.pkg.dev/my-project/tools",
            "experiment_filestore": "gs://my-bucket/experiments",
        }
        what = f"`dispatcher plan` on {100 * files:,} cells x {repetitions}, with a forecast"
        say(what, _command(settings, "plan")[0], "s", under=10)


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


PARTS: dict[str, Callable[[Size], None]] = {
    "tick": tick,
    "throughput": throughput,
    "local": local,
    "plan": planning,
    "resume": resume,
    "summary": summary,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="may be repeated")
    parser.add_argument("--share", type=float, default=1.0, help="of the full sizes (1)")
    options = parser.parse_args()
    failed = False
    for name in options.only or PARTS:
        print(name, flush=True)
        process = multiprocessing.get_context("fork").Process(
            target=PARTS[name], args=[Size(options.share)]
        )
        with seldom_collecting():  # as in a real run
            process.start()
        process.join()
        failed |= bool(process.exitcode)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
