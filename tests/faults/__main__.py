"""Run the fault simulation on many seeds: `python -m tests.faults --seeds 0-9999`."""

import argparse
import sys
import time
import traceback
from collections import Counter

from tests.faults.audit import Violation
from tests.faults.seeds import run_seed


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    if not seeds:
        raise ValueError(text)
    return seeds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=seed_range, default=range(200), help="N or A-B")
    seeds = parser.parse_args().seeds
    injected: Counter[str] = Counter()
    endings: Counter[str] = Counter()
    violations = results = 0
    for seed in seeds:
        try:
            world = run_seed(seed)
        except Violation as violation:
            violations += 1
            print(violation, flush=True)
        except Exception:  # noqa: BLE001 (any error in the loop is a finding, and others may follow)
            violations += 1
            print(f"seed {seed}: {traceback.format_exc()}", flush=True)
        else:
            assert world.status
            injected += world.injected
            results += len(world.audit.results)
            endings[world.status.state] += 1
    for fault, count in sorted(injected.items()):
        print(f"{count:>9,}  {fault}")
    print(
        f"{len(seeds):,} seeds, {violations:,} violations; {endings['finished']:,} finished and "
        f"{endings['stopped']:,} stopped at their budget or deadline, with {results:,} results; "
        f"{time.process_time() / len(seeds):.3f} CPU seconds a seed"
    )
    return int(violations > 0)


if __name__ == "__main__":
    sys.exit(main())
