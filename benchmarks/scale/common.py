"""What the parts share: sizes, an experiment, a Redis, and how a figure is printed."""

import contextlib
import resource
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from dispatcher.config import Experiment
from dispatcher.loop.redis_bus import RedisBus
from dispatcher.planning.pools import Pool
from dispatcher.run.serving.redis_server import RedisServer
from measurer.shared.channels import connect
from measurer.shared.tasks import TrialTask

MIB = 2**20
POOL = Pool("us-central1-a", "n2d-standard-8", "main", slots=4, price_per_hour=0.1)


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
