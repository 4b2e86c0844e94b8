"""How many results a second the real loop and Redis take from stand-in workers."""

import multiprocessing
import random
import tempfile
import time
from pathlib import Path

from benchmarks.scale.common import (
    POOL,
    Size,
    enqueue_trials,
    experiment_of,
    private_redis,
    redis_cpu_s,
    say,
)
from benchmarks.scale.stand_ins import StandInFleet, StandIns
from dispatcher.fleets.pace import CLOUD_PACE
from dispatcher.fleets.site import Site
from dispatcher.loop.loop import Loop
from dispatcher.loop.ports import SystemClock
from dispatcher.loop.redis_bus import RedisBus
from dispatcher.loop.tasks.work import Work
from dispatcher.planning.planner import plan
from dispatcher.planning.views import AddVms, Plan, RunView
from dispatcher.simulation.scenario import Scenario
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import Manifest
from measurer.shared.channels import Channels, connect
from measurer.shared.job_queue import JobQueue
from measurer.shared.stored.filestore import FolderStore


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
