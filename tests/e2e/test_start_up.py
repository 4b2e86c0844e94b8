"""What a short run must not spend its time on."""

import os

from dispatcher.cli import summary
from dispatcher.store import registry
from dispatcher.store.manifest import read_manifest
from dispatcher.store.status import read_status


def test_a_plain_run_loads_no_slow_library_and_its_summary_is_bounded(lab, monkeypatch, capfd):
    lab.write(matrix={"v": ["a", "b"]}, command=["true"], measure="""echo '{"x": 1, "y": 2}'""")
    told = lab.run(env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in told.splitlines()}
    assert "msgspec" in loaded
    assert loaded.isdisjoint({"matplotlib", "scipy", "charset_normalizer", "google"})

    monkeypatch.setattr(summary, "_MOST_SAMPLES_TESTED", 4)
    store = registry.locate("lab").open()
    summary.summarise(read_manifest(store), store, read_status(store))
    assert "only 2 of its 3 metrics are here" in capfd.readouterr().out


def test_the_summary_of_too_many_rows_has_medians_builds_and_failures(lab, monkeypatch, capfd):
    lab.write(
        matrix={"v": [1, 3, "bad"]},
        trials=2,
        build="true",
        command="[ $v != bad ]",
        measure="""printf '{"x": %d}' $((v * 100))""",
    )
    lab.run(exit_status=1)

    monkeypatch.setattr(summary, "_MOST_ROWS_FOR_VERDICTS", 5)
    store = registry.locate("lab").open()
    summary.summarise(read_manifest(store), store, read_status(store))

    shown, told = capfd.readouterr()
    header, *rows = (line.split() for line in shown.splitlines()[:3])
    assert header[:5] == ["v", "median", "wall_s", "median", "x"]
    assert [(row[0], row[3]) for row in rows] == [("1", "100"), ("3", "300")]
    assert "Builds, each run once" in shown
    assert "2 trials failed: exit code 1" in told
    assert "No trial ran" not in told
