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
    assert loaded.isdisjoint({"matplotlib", "pydantic", "scipy", "charset_normalizer", "google"})

    monkeypatch.setattr(summary, "_MOST_SAMPLES_TESTED", 4)
    store = registry.locate("lab").open()
    summary.summarise(read_manifest(store), store, read_status(store))
    assert "only 2 of its 3 metrics were tested here" in capfd.readouterr().out
