"""`measure-worker coverage` beside LLVM's tools alone, on the target of the `fuzzers` example.

python -m benchmarks.coverage --inputs 50000 --crashes 200
"""

import argparse
import json
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import yaml

EXAMPLE = Path(__file__).parents[1] / "experiment_configs" / "fuzzers"
OURS = f"{shlex.quote(sys.executable)} -m measurer coverage"
BY_HAND = """
LLVM_PROFILE_FILE=all.profraw ./coverage -runs=0 corpus
llvm-profdata merge -sparse all.profraw -o all.profdata
llvm-cov export -summary-only -instr-profile=all.profdata coverage
"""
ONE_BY_ONE = (
    'for file in crashes/*; do ASAN_OPTIONS=handle_abort=1 ./sanitized "$file" || true; done'
)


def timed(script: str, folder: Path) -> tuple[float, bytes]:
    began = time.perf_counter()
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began, done.stdout


def write_pictures(folder: Path, count: int, *, wide: bool) -> None:
    """TGA files. A picture that is wider than it is tall hits a planted bug."""
    folder.mkdir()
    random = Random(0)
    for number in range(count):
        short, long = sorted(random.sample(range(1, 12), 2))
        size = (long, short) if wide else (short, long)
        header = struct.pack("<2xB9xHHBx", random.choice((2, 10)), *size, 24)
        (folder / str(number)).write_bytes(header + random.randbytes(3 * short * long))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=50_000)
    parser.add_argument("--crashes", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(EXAMPLE, Path(scratch, "work")))
        build = yaml.safe_load((folder / "experiment.yaml").read_text())["build"][0]["command"]
        timed(f"BUILD=built; mkdir built\n{build}\nmv built/coverage built/sanitized .", folder)
        write_pictures(folder / "corpus", options.inputs, wide=False)
        write_pictures(folder / "crashes", options.crashes, wide=True)
        for key, count, arguments, peer in (
            ("branches", options.inputs, "--branches coverage corpus", BY_HAND),
            ("crashes", options.crashes, "--crashes sanitized crashes", ONE_BY_ONE),
        ):
            ours_s, printed = timed(f"{OURS} {arguments}", folder)
            peer_s, _ = timed(peer, folder)
            print(
                f"{key}: {len(json.loads(printed)[key])} from {count:,} inputs in {ours_s:.2f} s; "
                f"by hand {peer_s:.2f} s; ratio {ours_s / peer_s:.2f}"
            )


if __name__ == "__main__":
    main()
