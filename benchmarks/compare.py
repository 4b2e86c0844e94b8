"""How long it takes to learn which of two short commands is the quicker, beside hyperfine.

Run `python -m benchmarks.compare` on a quiet machine. Both have their defaults, are timed from
start to exit, and take turns in a shuffled order.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from statistics import median

COMMANDS = ("sleep 0.03", "sleep 0.06")
CONTESTANTS = {
    "dispatcher compare": (sys.executable, "-m", "dispatcher", "compare", "--json"),
    "hyperfine": ("hyperfine",),
}


def timed(name: str) -> float:
    began = time.perf_counter()
    done = subprocess.run([*CONTESTANTS[name], *COMMANDS], capture_output=True, check=True)
    elapsed_s = time.perf_counter() - began
    if name != "hyperfine":
        (comparison,) = json.loads(done.stdout)["comparisons"]
        if comparison["verdict"] != "worse":
            raise SystemExit(f"the verdict was {comparison['verdict']}")
    return elapsed_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of each (5)")
    rounds = parser.parse_args().rounds
    if rounds < 1 or not shutil.which("hyperfine"):
        parser.error("this needs hyperfine, and at least one round")
    times: dict[str, list[float]] = {name: [] for name in CONTESTANTS}
    for _ in range(rounds):
        for name in random.sample(list(CONTESTANTS), len(CONTESTANTS)):
            times[name].append(timed(name))
    for name, each in times.items():
        print(f"{name}: median {median(each):.2f} s ({min(each):.2f} to {max(each):.2f})")
    ours, theirs = map(median, times.values())
    sys.exit(0 if ours < theirs else "hyperfine ended sooner")


if __name__ == "__main__":
    main()
