"""How the dispatcher holds up at 1,000 VMs and 1,000,000 trials.

Run `python -m benchmarks.scale` on a quiet machine. Each part has a process of its own, so that its
peak memory is its own.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable

from benchmarks.scale.commands import local, planning
from benchmarks.scale.common import (
    Size,
)
from benchmarks.scale.ledgers import resume, summary
from benchmarks.scale.throughput import throughput
from benchmarks.scale.ticks import tick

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
        process.start()
        process.join()
        failed |= bool(process.exitcode)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
