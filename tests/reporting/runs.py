"""Made-up runs for the tests of the statistics and the page."""

import random

from dispatcher.analysis.data import LiveCurve, RunData
from dispatcher.reporting.stored.failures import Failures
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.store.ledger.old_causes import cause_of
from dispatcher.store.ledger.records import FleetSample, Result
from measurer.shared.results import Row, SnapshotRow

LOST = "lost 10 times, which is the limit; last: preempted"
TIMEOUT = "timeout: still running after 60 s"


def row(tool, wall_s=1.0, *, where=None, state="done", **fields):
    params = {"tool": tool, **(where or {})}
    fields = {"trial": f"trial-{tool}", "repetition": 1, "attempts": 1, **fields}
    if fields.get("reason"):
        fields.setdefault("cause", cause_of(fields["reason"]))
    return Row(params=params, state=state, wall_s=wall_s, **fields)


def timed(where=None, **wall_s):
    return [row(tool, value, where=where) for tool, values in wall_s.items() for value in values]


def run_of(rows, **fields):
    failures = Failures(store=None)
    for each in rows:
        if each.state == "failed":
            failures.add(Result(row=each))
    defaults = {
        "name": "made-up",
        "axes": list(dict.fromkeys(axis for each in rows for axis in each.params)),
        "compare": "tool",
        "variants": list(dict.fromkeys(each.params.get("tool", "") for each in rows)),
        "total_trials": len(rows),
        "failures": failures.commonest_first(),
    }
    return RunData(rows=rows, **{**defaults, **fields})


def blocks(pairs, where=None, *, start=1, variant="new"):
    """From (variant, baseline): a wall time, a dict of metrics, or None for a failure."""

    def side(tool, value, number):
        fields = {"where": where, "repetition": number}
        if isinstance(value, dict):
            return row(tool, metrics=value, **fields)
        return row(tool, value, state="failed" if value is None else "done", **fields)

    return [
        each
        for number, (a, b) in enumerate(pairs, start)
        for each in (side("old", b, number), side(variant, a, number))
    ]


def noisy(ratio, count=200, sigma=0.02, seed=0):
    noise = random.Random(seed)
    return [
        (ratio * noise.lognormvariate(0, sigma), noise.lognormvariate(0, sigma))
        for _ in range(count)
    ]


def auto(candidates=1, **rule):
    """The fields of a run with `trials: auto`."""
    rule = Rule(**{"threshold": 0.05, "max_pairs": 200, "candidates": candidates, **rule})
    return {
        "baseline": "old",
        "rule": rule,
        "directions": rule.directions,
        "ignored": rule.ignored,
        "total_trials": 0,
    }


def gated_suite():
    ratios = {"parse": 1.12, "lex": 1.0, "emit": 0.9, "link": 1.035, "load": 1.01, "gc": 0.995}
    rows = [
        each
        for seed, (name, ratio) in enumerate(ratios.items())
        for each in blocks(noisy(ratio, 60, 0.004 * (1 + seed**2 / 2), seed), {"bench": name})
    ]
    rows += blocks([(None, 1.0)] * 20, {"bench": "crash"})
    cells = [{"tool": tool, "bench": "waiting"} for tool in ("old", "new")]
    return run_of(rows, state="running", cells=cells, **auto(8, gate=True))


def one_cell():
    rows = [
        Row(trial="t", params={}, repetition=1, state="done", wall_s=0.2 + n**2 / 900, cpu_s=0.19)
        for n in range(8)
    ]
    return run_of(rows, compare=None, variants=(), source="command: make\ntrials: 8\n")


def many_cells(tools=4, files=250, trials=10):
    noise = random.Random(1)
    return run_of(
        [
            row(
                f"tool-{tool}",
                (1 + file) * (1 + tool / 20) * noise.lognormvariate(0, 0.03),
                where={"file": f"corpus/file-{file}"},
                cpu_s=noise.random(),
                max_rss_bytes=4096 * noise.randrange(500, 520),
                metrics={"bytes": 1000 * (1 + file) + 37 * tool},
            )
            for file in range(files)
            for tool in range(tools)
            for _ in range(trials)
        ],
        directions={"bytes": "lower"},
    )


def all_failed():
    reasons = {"old": "exit code 127", "new": "timeout after 60 s"}
    return run_of(
        [
            row(tool, None, state="failed", reason=reasons[tool])
            for tool in reasons
            for _ in range(5)
        ]
    )


def fuzzing():
    noise = random.Random(2)

    def curve(scale, points):
        level = noise.gauss(scale, 60)
        return tuple(
            SnapshotRow(time_s=900 * n + noise.random(), metrics={"edges": int(level * n**0.2)})
            for n in range(1, points + 1)
        )

    scales = {"afl": 900, "libfuzzer": 1100, "honggfuzz": 930}
    rows = [
        row(tool, 14400, snapshots=curve(scale, 16), restored=n == 0, lost_attempts=int(n == 0))
        for tool, scale in scales.items()
        for n in range(8)
    ]
    fleet = [
        FleetSample(at=at, vms=vms, slots=4 * vms, busy_slots=busy, preemptions=lost, spend_usd=usd)
        for at, vms, busy, lost, usd in [
            (0, 0, 0, 0, 0.0),
            (300, 6, 24, 0, 0.0),
            (5000, 5, 20, 1, 0.4),
            (5500, 6, 24, 1, 0.5),
            (14700, 2, 5, 1, 1.2),
            (16000, 0, 0, 1, 1.25),
        ]
    ]
    return run_of(
        rows,
        state="running",
        total_trials=30,
        fixed_time=True,
        emulated=True,
        live=[LiveCurve("t", {"tool": "afl"}, curve(900, 5))],
        fleet=fleet,
        source="matrix:\n  tool: [afl, libfuzzer, honggfuzz]\n",
        overrides=["max_total_time=4h"],
        seed=20201013,
        image="registry.invalid/measure-worker:fuzz",
        versions={"measure-dispatcher": "0.1.0", "Python": "3.11.7"},
    )


def suite(benchmarks=200, tools=("main", "patch"), trials=10, name="BM_parse/{}".format):
    """A harness's: each trial gives every benchmark. The first three change, by 30%, -20%, 8%."""
    noise = random.Random(3)

    def metrics(step):
        found = {}
        for n in range(benchmarks):
            change = {0: 1.3, 1: 0.8, 2: 1.08}.get(n, 1) ** step
            found[f"{name(n)} ns/op"] = time = (
                90 * 1.05 ** (n % 200) * change * noise.gauss(1, 0.01)
            )
            if n % 10 == 1:
                found[f"{name(n)} MB/s"] = 1e5 / time
        return found

    rows = [
        row(tool, metrics=metrics(step), repetition=repetition)
        for step, tool in enumerate(tools)
        for repetition in range(1, trials + 1)
    ]
    return run_of(rows, harness=True, baseline=tools[0])


def solvers(instances=30, trials=1):
    noise, rows = random.Random(4), []
    for n in range(instances):
        hardness = 0.05 * 2500 ** (n / instances)
        for tool, speed in {
            "minisat": 1.0,
            "cadical": 0.35,
            "kissat": 0.25,
            "glucose": 0.9,
        }.items():
            level = noise.lognormvariate(0, 0.5)
            for _ in range(trials):
                time = hardness * speed * level * noise.gauss(1, 0.02)
                end = {"state": "failed", "reason": TIMEOUT} if time > 60 else {}
                rows.append(row(tool, min(time, 60), where={"instance": f"uf-{n}.cnf"}, **end))
    return run_of(rows, timeout_of=lambda _: 60)


def threads(counts=(1, 2, 4, 8, 16, 32)):
    """The variant with a lock stops scaling, and fails at the last count."""
    noise, rows = random.Random(5), []
    for tool, serial in {"mutex": 0.3, "sharded": 0.08, "lock-free": 0.02}.items():
        for n in counts:
            end = {"state": "failed"} if (tool, n) == ("mutex", counts[-1]) else {}
            for _ in range(6):
                time = 4 * (serial + (1 - serial) / n) * noise.lognormvariate(0, 0.05)
                rows.append(row(tool, time, where={"threads": str(n)}, **end))
    return run_of(rows)
