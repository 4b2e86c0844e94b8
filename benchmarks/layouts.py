"""Real gates at 5% on programs that differ only in layout, or by 10% more work.

    python -m benchmarks.layouts --gates 40 --lua LUA_SOURCE

Run it on a quiet machine. For Lua, unpack the `.orig.tar.gz` of `apt-get source lua5.4`, since
Debian's patches need its own build. Lua is compiled once beforehand.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import median

import dispatcher

PROGRAMS = Path(__file__).with_name("programs")
MORE_WORK = 1.1
CASES = ("unused", "work", "time")

# Both sides have `$before` bytes of older code, so that each gate starts from another layout.
BUILD = """
echo "void older(void) {{ __asm__(\\".skip $before\\"); }}" > other.c
[ "$added" = 0 ] || echo "void unused(void) {{ __asm__(\\".skip $added\\"); }}" >> other.c
cc -O2 other.c {files} -lm -o "$BUILD/program"
"""


@dataclass(frozen=True)
class Program:
    name: str
    files: Sequence[Path]  # sources or objects
    script: Sequence[str] = ()  # arguments, before the number of rounds

    @property
    def build(self) -> str:
        return BUILD.format(files=" ".join(each.name for each in self.files))


@dataclass(frozen=True)
class Answer:
    gate: str
    pairs: int
    layouts: int
    seconds: float


def lua_from(source: Path, folder: Path) -> Program:
    left_out = ("luac.c", "onelua.c", "ltests.c")
    sources = sorted(path for path in source.resolve().rglob("l*.c") if path.name not in left_out)
    subprocess.run(["cc", "-O2", "-w", "-DLUA_USE_POSIX", "-c", *sources], cwd=folder, check=True)
    return Program("Lua", sorted(folder.glob("l*.o")), [str(PROGRAMS / "arithmetic.lua")])


def seconds_of(command: Sequence[object]) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def calibrate(program: Program, folder: Path, seconds: float) -> int:
    """Show how far padding alone moves it, and return the rounds that take so many seconds."""
    work = Path(tempfile.mkdtemp(dir=folder))
    for path in program.files:
        (work / path.name).symlink_to(path)
    commands = []
    for before in range(8, 128, 16):
        variables = os.environ | {"before": str(before), "added": "0", "BUILD": str(work)}
        subprocess.run(["bash", "-ec", program.build], cwd=work, env=variables, check=True)
        commands.append([(work / "program").rename(work / str(before)), *program.script])
    rounds = 3000
    for _ in range(2):
        rounds = round(rounds * seconds / min(seconds_of([*each, rounds]) for each in commands))
    runs = [[seconds_of([*each, rounds]) for each in commands] for _ in range(5)]
    least = [min(each) for each in zip(*runs, strict=True)]
    shown = " ".join(f"{1000 * each:.1f}" for each in least)
    print(f"{program.name} in 8 layouts, ms: {shown}; {max(least) / min(least):.2f} times apart")
    return rounds


def run_gate(
    program: Program, rounds: int, folder: Path, seed: int, work: float, layouts: str
) -> Answer:
    random, name = Random(seed), f"{program.name.lower()}-{100 * work:.0f}-{layouts}-{seed}"
    before, added = (random.randrange(1, 2000) for _ in range(2))
    sides = ("old", 0, rounds), ("new", added, round(rounds * work))
    command = ["$BUILD/program", *program.script]
    values = [
        {"name": side, "env": {"added": size}, "command": [*command, count]}
        for side, size, count in sides
    ]
    experiment = {
        "matrix": {"code": values},
        "inputs": list(map(str, program.files)),
        "env": {"before": before},
        "build": [{"command": program.build, "per": ["code"]}],
        "trials": "auto",
        "threshold": "5%",
        "gate": True,
        "agree": [],
        "layouts": layouts,
    }
    (file := folder / f"{name}.yaml").write_text(json.dumps(experiment))
    began, run = time.perf_counter(), [sys.executable, "-m", "dispatcher", "run", str(file)]
    ended = subprocess.run(run, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - began
    if ended.returncode not in (0, 4, 5):
        sys.exit(f"dispatcher run exited with {ended.returncode}:\n{ended.stderr}")
    (test,) = dispatcher.Run(name).report()["comparisons"]
    print(
        f"  {name}: {test['gate']}, a ratio of {test['ratio']:.3f}, {test['pairs']} pairs, "
        f"{test['layouts']} layouts, {seconds:.1f} s {' '.join(test['cautions'])}".rstrip(),
        flush=True,
    )
    return Answer(test["gate"], test["pairs"], test["layouts"], seconds)


def tally(title: str, answers: Sequence[Answer]) -> None:
    gates = Counter(each.gate for each in answers)
    print(
        f"{title}: {gates['pass']} pass, {gates['undecided']} undecided, {gates['fail']} fail; "
        f"a median of {median(each.pairs for each in answers):g} pairs, "
        f"{median(each.layouts for each in answers):g} layouts and "
        f"{median(each.seconds for each in answers):.1f} s",
        flush=True,
    )


def compare_times(program: Program, folder: Path, gates: range, seconds: float) -> None:
    rounds = calibrate(program, folder, seconds)
    for title, work in (("unchanged", 1.0), ("10% more work", MORE_WORK)):
        both = [
            [run_gate(program, rounds, folder, n, work, way) for way in ("vary", "as-built")]
            for n in gates
        ]
        for way, answers in zip(("vary", "as-built"), zip(*both, strict=True), strict=True):
            tally(f"{program.name}, {title}, {way}", answers)
        ratios = [ours.seconds / theirs.seconds for ours, theirs in both]
        print(f"Time to an answer: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layouts", description=__doc__)
    parser.add_argument("--gates", type=int, default=40, help="of each kind; an eighth for `time`")
    parser.add_argument("--lua", type=Path, help="Lua's source, to use in place of our interpreter")
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--layouts", choices=("vary", "as-built"), default="vary")
    parser.add_argument("--seconds", type=float, default=0.02, help="of one trial (0.02)")
    options = parser.parse_args()
    cases = options.only or (CASES[:2] if options.lua else CASES)
    with tempfile.TemporaryDirectory(prefix="layouts-") as name:
        folder, os.environ["DISPATCHER_HOME"] = Path(name), f"{name}/home"
        own = Program("interpreter", [PROGRAMS / "interpreter.c"])
        program, rounds = lua_from(options.lua, folder) if options.lua else own, 0
        for case, title, work in (
            ("unused", "an unused function", 1.0),
            ("work", "that and 10% more work", MORE_WORK),
        ):
            if case in cases:
                rounds = rounds or calibrate(program, folder, options.seconds)
                answers = [
                    run_gate(program, rounds, folder, seed, work, options.layouts)
                    for seed in range(options.gates)
                ]
                tally(f"{program.name}, {title}, {options.layouts}", answers)
        if "time" in cases:
            gates = range(max(1, options.gates // 8))
            compare_times(Program("chain", [PROGRAMS / "chain.c"]), folder, gates, options.seconds)


if __name__ == "__main__":
    main()
