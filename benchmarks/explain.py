"""How often `dispatcher explain` names the right function, and how often it names a wrong one.

    python -m benchmarks.explain --slowed 20 --identical 40
    python -m benchmarks.explain --simulated 2000

Each program has 50 functions of unequal cost. In the variant `slowed`, one of them does enough more
work to add 10% to the whole, and `same` is a second build of the baseline. Every slowed run has its
own function, build and comparison. The identical runs of a language profile one comparison afresh.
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
from pathlib import Path
from random import Random
from statistics import mean

from dispatcher.analysis.profiles.explanations import Explanation, Pair, explanation_of
from dispatcher.analysis.profiles.subjects import Subject, Timing
from dispatcher.statistics.sign_flips import LOOKS
from measurer.shared.stored.profiles import Profile

FUNCTIONS = 50
COSTS = [1 + n % 5 for n in range(FUNCTIONS)]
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


def compare(folder: Path, language: str, slowed: int | None) -> None:
    variants = {"base": None, "same" if slowed is None else "slowed": slowed}
    for name, function in variants.items():
        (folder / name).mkdir(exist_ok=True)
        (folder / name / FILES[language]).write_text(source(language, function))
    program = [sys.executable, "-S", "$BUILD/main.py"] if language == "python" else ["$BUILD/main"]
    keys = {
        "matrix": {"code": [*variants]},
        "inputs": [*variants],
        "build": [{"command": BUILDS[language], "per": ["code"]}],
        "command": program,
        "trials": 6,
    }
    (folder / "fifty.yaml").write_text(json.dumps(keys))
    dispatcher("run", str(folder / "fifty.yaml"), "--restart")


def measure(language: str, runs: int, *, is_slowed: bool) -> None:
    hits, times, random = 0, [], Random(language)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DISPATCHER_HOME"] = f"{folder}/home"
        for run in range(runs):
            slowed = random.randrange(FUNCTIONS) if is_slowed else None
            if is_slowed or not run:
                compare(Path(folder), language, slowed)
            began = time.monotonic()
            found = json.loads(dispatcher("explain", "fifty", "--json"))
            times.append(time.monotonic() - began)
            named = [each for each in found["functions"] if each["verdict"] != "unclear"]
            first = found["functions"][0]
            is_right = first["name"].split()[0].removeprefix("main.") == f"f{slowed}"
            hits += is_right and first["verdict"] == "slower" if is_slowed else bool(named)
            print(
                f"  {language}, {f'f{slowed} slowed' if is_slowed else 'identical'}: "
                f"named {[each['name'] for each in named]}, explaining "
                f"{found['explained_share']:.0%}; {found['pairs']} pairs under "
                f"{found['profiler']} in {times[-1]:.1f} s",
                flush=True,
            )
    if runs:
        what = "the slowed function is first" if is_slowed else "a function is named"
        took = f"a mean of {mean(times):.1f} s, and at most {max(times):.1f} s"
        print(f"{language}: {what} in {hits} of {runs} runs; {took}", flush=True)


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
    for language in options.languages:
        measure(language, options.slowed, is_slowed=True)
        measure(language, options.identical, is_slowed=False)


if __name__ == "__main__":
    main()
