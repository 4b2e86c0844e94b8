"""The CPU time of one tick of the loop, in a simulated fleet."""

import dataclasses
import random
import statistics
import time
from collections.abc import Iterator

from msgspec.structs import replace
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from benchmarks.scale.common import (
    MIB,
    POOL,
    Size,
    enqueue_trials,
    experiment_of,
    peak_mib,
    private_redis,
    say,
)
from dispatcher.fleets.protocol import Fleet
from dispatcher.loop.ports import Bus
from dispatcher.planning.planner import plan
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import World
from measurer.shared.channels import Channels, connect
from measurer.shared.stored.filestore import Filestore


class TimedWorld(World):
    tick_ms: list[float]

    def dispatch(self, writer: str, store: Filestore, bus: Bus, fleet: Fleet) -> Iterator[None]:
        self.tick_ms, began = [], time.process_time()
        for _ in super().dispatch(writer, store, bus, fleet):
            self.tick_ms.append(1000 * (time.process_time() - began))
            yield
            began = time.process_time()


def tick(size: Size) -> None:
    """At one tick a second, each plans, commits, publishes and reads a second's heartbeats."""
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
    often = dataclasses.replace(blocks, step_s=blocks.pace.tick_s)
    _time_ticks(often, "those, 20 times a second")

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
    seconds_ms, total_ms = [], 0.0
    for _ in range(watched_s):
        world.tick_ms.clear()
        world.clock.sleep(1.0)
        seconds_ms.append(max(world.tick_ms))
        total_ms += sum(world.tick_ms)
    what = f"a tick at {vms:,} VMs and {load}"
    say(f"{what}, median CPU time", statistics.median(seconds_ms), "ms", under=100)
    say(f"the slowest in {watched_s} s", max(seconds_ms), "ms", under=100)
    say("all ticks, as a share of a core", total_ms / watched_s / 10, "%")
    say("peak memory, with the simulated world's", peak_mib(), "MiB", under=1e9 // MIB)
