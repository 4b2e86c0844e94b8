import json
import platform
import shutil
from pathlib import Path

import psutil
import pytest

from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.store.manifest import read_manifest
from measurer.shared.stored.filestore import open_filestore
from tests.support.cli import dispatcher
from tests.support.lab import Lab


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


def report():
    return json.loads(dispatcher("report", "lab", "--json").stdout)


def test_the_solver_that_gives_up_ranks_last(lab):
    lab.write(
        matrix={"solver": ["steady", "quitter"], "instance": [1, 2, 3, 4]},
        trials=5,
        timeout="600ms",
        command="case $solver$instance in quitter1) ;; quitter*) sleep 9;; *) sleep 0.1;; esac",
    )

    said = lab.run(exit_status=1).stdout

    found = report()
    assert [(t["verdict"], t["failed_b"]) for t in found["comparisons"][1:]] == [("better", 5)] * 3
    assert [rank["variant"] for rank in found["ranks"]] == ["steady", "quitter"]
    assert "steady is better than quitter in 3 of 4 combinations" in said
    assert "15 trials of quitter failed" in said


def test_a_variant_that_is_added_later_and_a_run_with_nothing_to_do(lab):
    lab.write(matrix={"v": ["a", "b"]}, trials=2, command="true")
    first = lab.run()
    assert "different launches" not in first.stdout
    assert "No trial ran" not in first.stderr
    assert "No trial ran: the newest result is" in lab.run().stderr

    lab.write(matrix={"v": ["a", "b", "c"]}, trials=2, command="true")
    third = lab.run()

    (machine,) = report()["machines"]
    assert (machine["host"], machine["kernel"]) == (platform.node(), platform.release())
    assert machine["memory_bytes"] == psutil.virtual_memory().total
    assert machine["cpu_model"] == lab.rows()[0]["cpu_model"] is not None

    assert "different launches" in third.stdout
    assert "No trial ran" not in third.stderr
    late = ["different launches" in test["cautions"] for test in report()["comparisons"]]
    assert late == [False, True, True]


def test_released_rows_get_their_launch_from_the_ledger(tmp_path):
    kept = Path(__file__).parents[1] / "release/format-1/home/experiments/finished"
    store = open_filestore(str(shutil.copytree(kept, tmp_path / "finished")))
    manifest = read_manifest(store)

    rows = load_run_data(manifest, store, "finished").rows

    assert {row.launch for row in rows} == {manifest.launch}


@pytest.mark.parametrize(("size", "exit_status", "gate"), [(100, 0, "pass"), (120, 4, "fail")])
def test_the_summary_and_the_report_come_to_the_loops_gate(lab, size, exit_status, gate):
    lab.write(
        matrix={"v": ["old", "new"]},
        trials="auto",
        gate=True,
        command="true",
        measure=f"""[ $v = new ] && n={size} || n=100; printf '{{"bytes": %d}}' $n""",
        metrics={"bytes": "lower"},
    )

    said = lab.run(exit_status=exit_status).stdout

    found = report()
    assert f"The gate {gate}ed" in said
    assert found["gate"] == gate
    assert [(t["gate"], t["ratio"], t["pairs"]) for t in found["comparisons"]] == [
        (gate, size / 100, 30 if gate == "pass" else 8)
    ]


def test_errors_are_told_apart_builds_are_shown_once_and_each_format_is_written(lab, tmp_path):
    lab.write(
        matrix={"v": ["a", "b"], "n": ["disk", "key", "fine"]},
        trials=2,
        build=[{"per": ["v"], "command": 'head -c 2048 /dev/zero > "$BUILD/$v"'}],
        command="""
            case $n in
              disk) echo "disk full at $(date +%s.%N)" >&2; exit 1;;
              key) seq 2000; echo "no such key"; exit 1;;
            esac""",
    )

    done = lab.run(exit_status=1)

    assert done.stdout.startswith("Change in wall_s against a\n")
    assert done.stderr.count("4 trials failed: exit code 1") == 2
    dispatcher("report", "lab", "-o", str(page := tmp_path / "x.html"))
    summary = done.stderr.partition("4 trials failed")[2]  # a live line may have named one too
    for text in (summary, page.read_text().partition('id="repeat"')[0]):
        assert (text.count("disk full"), text.count("no such key")) == (1, 1)
    refusal = dispatcher("report", "lab", "-o", str(tmp_path / "x.pdf"), exit_status=2).stderr
    assert "FILE.html" in refusal and "FILE.md" in refusal
    assert not (tmp_path / "x.pdf").exists()
    dispatcher("report", "lab", "-o", str(tmp_path / "x.csv"))
    assert (tmp_path / "x.csv").read_text().startswith("kind,params.n,metric,")
    size = "2.00\N{NO-BREAK SPACE}KiB"
    assert done.stdout.count(size) == page.read_text().count(size) == 2
    assert [(b["params"], b["product_bytes"]) for b in report()["builds"]] == [
        ({"v": "a"}, 2048),
        ({"v": "b"}, 2048),
    ]

    other_way = ("--compare", "n", "--baseline", "fine", "--figures", str(tmp_path / "figures"))
    dispatcher("report", "lab", "-o", str(tmp_path / "x.md"), *other_way)
    assert "| `v` | `fine` | `disk` | `key` |" in (tmp_path / "x.md").read_text()
    assert (tmp_path / "figures/trials-wall_s-v-a.pdf").exists()
