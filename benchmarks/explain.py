"""How often `dispatcher explain` names the right function, and how often it names a wrong one.

    python -m benchmarks.explain --slowed 20 --identical 14
    python -m benchmarks.explain --simulated 2000

Each program has 50 functions of unequal cost. In each of five variants, one of them does enough
more work to add 10% to the whole, and `same` is a second build of the baseline. One comparison
serves all runs of a language, since each `explain` draws new pairs in new layouts.
`--simulated` runs nothing, and feeds made-up profiles to the same stopping rule.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import mean

from dispatcher.analysis.profiles.explanations import Explanation, Pair, explanation_of
from dispatcher.analysis.profiles.subjects import Subject, Timing
from dispatcher.statistics.sign_flips import LOOKS
from measurer.shared.stored.profiles import Profile

FUNCTIONS = 50
COSTS = [1 + n % 5 for n in range(FUNCTIONS)]
SLOWED = (0, 49, 22, 11, 38)  # one of each cost, from the first that runs to the last
# The steps that one unit of cost takes. py-spy needs longer runs than perf.
STEPS = {"c": 10_000, "go": 10_000, "python": 1000}
ROUNDS = 20
FILES = {"c": "main.c", "go": "main.go", "python": "main.py"}
BUILDS = {
    "c": 'gcc -O2 -fno-omit-frame-pointer -o "$BUILD/main" $code/main.c',
    "go": 'go build -o "$BUILD/main" $code/main.go',
    "python": 'cp $code/main.py "$BUILD"',
}


def source(language: str, slowed: int | None = None, scale: float = 1.0) -> str:
    costs = [cost + 0.1 * sum(COSTS) * (n == slowed) for n, cost in enumerate(COSTS)]
    steps = list(enumerate(round(cost * STEPS[language] * scale) for cost in costs))
    if language == "c":
        loop = "for (long i = 0; i < %d; i++) x = (x ^ x >> 7) * 31 + %d; return x;"
        head = "__attribute__((noipa)) unsigned long f%d(unsigned long x) { "
        bodies = "".join(f"{head % n}{loop % (count, n)} }}\n" for n, count in steps)
        calls = "".join(f"x = f{n}(x); " for n, _ in steps)
        rounds = f"for (int r = 0; r < {ROUNDS}; r++) {{ {calls}}}"
        return f"{bodies}int main(void) {{ unsigned long x = 1; {rounds} return x == 42; }}\n"
    if language == "go":
        loop = "for i := 0; i < %d; i++ { x = (x^x>>7)*31 + %d }; return x"
        head = "//go:noinline\nfunc f%d(x uint64) uint64 { "
        bodies = "".join(f"{head % n}{loop % (count, n)} }}\n" for n, count in steps)
        calls = "".join(f"x = f{n}(x); " for n, _ in steps)
        rounds = f"for r := 0; r < {ROUNDS}; r++ {{ {calls}}}"
        return f"package main\n{bodies}func main() {{ x := uint64(1); {rounds} }}\n"
    loop = "def f%d(x):\n    for _ in repeat(0, %d):\n        x = (x * 31 + 7) %% 65521\n"
    bodies = "".join(loop % each for each in steps)
    calls = "".join(f"    f{n}(1)\n" for n, _ in steps)
    return f"from itertools import repeat\n{bodies}for _ in range({ROUNDS}):\n{calls}"


def dispatcher(*arguments: str) -> str:
    command = [sys.executable, "-m", "dispatcher", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 4, 5):
        sys.exit(done.stderr)
    return done.stdout


def compare(folder: Path, language: str, variants: dict[str, int | None]) -> None:
    for name, function in variants.items():
        (folder / name).mkdir()
        (folder / name / FILES[language]).write_text(source(language, function))
    keys = {
        "matrix": {"code": [*variants]},
        "inputs": [*variants],
        "build": [{"command": BUILDS[language], "per": ["code"]}],
        "command": [sys.executable, "$BUILD/main.py"] if language == "python" else ["$BUILD/main"],
        "trials": 10,
    }
    (folder / "fifty.yaml").write_text(json.dumps(keys))
    dispatcher("run", str(folder / "fifty.yaml"))


def measure(language: str, variants: list[str]) -> None:
    """Each variant is `same`, or has the name of the function that is slowed in it."""
    hits, times = 0, []
    for variant in variants:
        began, cpu_s = time.monotonic(), sum(os.times()[2:4])
        found = json.loads(dispatcher("explain", "fifty", "--variant", variant, "--json"))
        times.append(time.monotonic() - began)
        named = [each for each in found["functions"] if each["verdict"] != "unclear"]
        first = found["functions"][0]
        is_right = first["name"].removeprefix("main.") == variant and first["verdict"] == "slower"
        hits += bool(named) if variant == "same" else is_right
        print(
            f"  {language}, {variant}: named {[each['name'] for each in named]}, explaining "
            f"{found['explained_share']:.0%}; {found['pairs']} pairs under {found['profiler']} "
            f"in {times[-1]:.1f} s and {sum(os.times()[2:4]) - cpu_s:.1f} CPU-seconds",
            flush=True,
        )
    if variants:
        what = "a function is named" if "same" in variants else "the slowed function is first"
        took = f"a mean of {mean(times):.1f} s, and at most {max(times):.1f} s"
        print(f"{language}: {what} in {hits} of {len(times)} runs; {took}", flush=True)


def run(language: str, slowed: int, identical: int) -> None:
    functions = {f"f{n}": n for n in SLOWED[:slowed]}
    variants = {"base": None, **functions, **dict.fromkeys(["same"] * identical)}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DISPATCHER_HOME"] = f"{folder}/home"
        compare(Path(folder), language, variants)
        measure(language, [*islice(cycle(functions), slowed)])
        measure(language, ["same"] * identical)


def simulated(random: Random, slowed: int | None, noise: str) -> Explanation:
    """Profiles of 500 samples, on a machine whose speed varies by 5% from run to run."""

    def profile(is_variant: bool) -> Profile:
        costs = [c + 0.1 * sum(COSTS) * (is_variant and n == slowed) for n, c in enumerate(COSTS)]
        if noise == "layouts":  # three functions have a fast and a slow mode
            costs[:3] = (cost * random.choice((5, 6.5)) for cost in costs[:3])
        speed = random.lognormvariate(0, 0.05) * (
            3 if noise == "stalls" and random.random() < 0.1 else 1
        )
        samples = round(500 * speed * sum(costs) / sum(COSTS))
        counts = Counter(random.choices(range(FUNCTIONS), costs, k=samples))
        return Profile(profiler="perf", stacks=[((f"f{n}",), k / 500) for n, k in counts.items()])

    differs, ratio = slowed is not None, 1.0 if slowed is None else 1.1
    subject = Subject(
        cells=({}, {}),
        variant="b",
        baseline="a",
        where={},
        metric="wall_s",
        benchmark=None,
        ratio=ratio,
        differs=differs,
    )
    change_s = 0.1 if differs else None
    timing = Timing(baseline_s=1, variant_s=ratio, change_s=change_s, has_layouts=False)
    pairs: list[Pair] = []
    for look in LOOKS:
        pairs += [Pair(profile(False), profile(True)) for _ in range(look - len(pairs))]
        if (found := explanation_of(subject, timing, pairs)).is_settled:
            break
    return found


def simulate(runs: int) -> None:
    for noise in ("steady", "stalls", "layouts"):
        random = Random(noise)
        same = [simulated(random, None, noise) for _ in range(runs)]
        slowed = [simulated(random, 7, noise) for _ in range(runs)]
        first = sum([each.name for each in found.named[:1]] == ["f7"] for found in slowed)
        print(
            f"{noise}: identical code has a function named in "
            f"{sum(bool(found.named) for found in same) / runs:.1%}, after a mean of "
            f"{mean(found.pairs for found in same):.0f} pairs; the slowed one is first in "
            f"{first / runs:.1%}, after {mean(found.pairs for found in slowed):.0f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--slowed", type=int, default=0, metavar="RUNS", help="of each language")
    parser.add_argument("--identical", type=int, default=0, metavar="RUNS", help="likewise")
    parser.add_argument("--simulated", type=int, default=0, metavar="RUNS")
    parser.add_argument("--languages", nargs="+", choices=[*FILES], default=[*FILES])
    options = parser.parse_args()
    if not (options.slowed or options.identical or options.simulated):
        parser.error("give a number of runs")
    if options.simulated:
        simulate(options.simulated)
    for language in options.languages if options.slowed or options.identical else ():
        run(language, options.slowed, options.identical)


if __name__ == "__main__":
    main()
