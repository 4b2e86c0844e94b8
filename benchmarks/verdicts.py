"""How often real runs report a difference that is not there, and how often they find one that is.

Run it on a quiet machine: python -m benchmarks.verdicts
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

WORK = "BEGIN { for (i = 0; i < rounds; i++) sum += i % 7 }"


@dataclass(frozen=True)
class Finding:
    """What one run said of the candidate's wall time."""

    verdict: str
    ratio: float
    median_s: float
    pairs: float  # every one that was started, needed or not


def rounds_lasting(folder: Path, seconds: float) -> int:
    """Calibrated by real runs, so that it is timed as the trials will be."""
    rounds = 1_000_000
    for step in range(2):
        found = run_once(folder, f"calibration-{step}", rounds, slowdown=0.0, trials="4")
        rounds = round(rounds * seconds / found.median_s)
    return rounds


def run_once(folder: Path, name: str, rounds: int, slowdown: float, trials: str) -> Finding:
    """Each run is a new experiment, so each has its own seed and order."""
    starts = folder / f"{name}.starts"
    experiment = {
        "matrix": {"side": ["candidate", "baseline"]},
        "baseline": "baseline",
        "trials": trials,
        **({"threshold": "5%"} if trials == "auto" else {}),
        "env": {
            "candidate": round(rounds * (1 + slowdown)),
            "baseline": rounds,
            "log": str(starts),
        },
        "command": f'echo >> "$log"; exec awk -v rounds="${{!side}}" \'{WORK}\'',
    }
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(experiment))
    dispatcher(folder, "run", str(path))
    (test,) = json.loads(dispatcher(folder, "report", name, "--json"))["comparisons"]
    return Finding(test["verdict"], test["ratio"], test["median_b"], starts.stat().st_size / 2)


def dispatcher(home: Path, *arguments: str) -> str:
    ended = subprocess.run(
        [sys.executable, "-m", "dispatcher", *arguments],
        env={**os.environ, "DISPATCHER_HOME": str(home)},
        capture_output=True,
        text=True,
        check=False,
    )
    if ended.returncode:
        sys.exit(f"dispatcher {arguments[0]} exited with {ended.returncode}:\n{ended.stderr}")
    return ended.stdout


def summary(findings: list[Finding], counted: tuple[str, ...]) -> str:
    ratios = [finding.ratio for finding in findings]
    return (
        f"{sum(finding.verdict in counted for finding in findings)} of {len(findings)} runs "
        f"in a median of {statistics.median(finding.pairs for finding in findings):g} pairs "
        f"(ratios from {min(ratios):.3f} to {max(ratios):.3f}; the baseline took "
        f"{statistics.median(finding.median_s for finding in findings):.3f} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of each kind (100)")
    parser.add_argument(
        "--trials", default="auto", help="of each side (auto, with a threshold of 5%%)"
    )
    parser.add_argument("--seconds", type=float, default=0.05, help="the command's length (0.05)")
    parser.add_argument("--slowdown", type=float, default=0.1, help="the added work (0.1)")
    parser.add_argument("--json", action="store_true", help="print every run's finding")
    options = parser.parse_args()
    if min(options.runs, options.seconds, options.slowdown) <= 0:
        parser.error("every value must be above 0")

    findings: dict[str, list[Finding]] = {"same": [], "slower": []}
    with tempfile.TemporaryDirectory(prefix="verdicts-") as folder:
        rounds = rounds_lasting(Path(folder), options.seconds)
        for number in range(1, options.runs + 1):
            for kind, slowdown in (("same", 0.0), ("slower", options.slowdown)):
                name = f"{kind}-{number}"
                finding = run_once(Path(folder), name, rounds, slowdown, options.trials)
                findings[kind].append(finding)
                print(f"{name}: {finding.verdict}, {finding.pairs:g} pairs", file=sys.stderr)

    if options.json:
        print(json.dumps({kind: list(map(asdict, runs)) for kind, runs in findings.items()}))
        return
    print("A command against itself, flagged:", summary(findings["same"], ("better", "worse")))
    print(f"{options.slowdown:.0%} more work, found:", summary(findings["slower"], ("worse",)))


if __name__ == "__main__":
    main()
