from types import SimpleNamespace

from dispatcher.config import Experiment
from dispatcher.run.serving.serve_on_vm import _at_new_commits
from dispatcher.series.store import Series
from dispatcher.series.summary import Summary
from dispatcher.store.manifest import Manifest
from dispatcher.store.registry import RunEntry
from dispatcher.store.status import read_status


def test_a_night_whose_schedule_took_its_secrets_away_says_so(tmp_path):
    url = "https://ci:$GIT_TOKEN@127.0.0.1:1/a.git"
    experiment = Experiment(experiment="night", repository=url, secrets=("GIT_TOKEN",))
    entry = RunEntry(name="night", filestore=str(tmp_path / "night"))
    backend = SimpleNamespace(entry=entry, secrets=lambda _: {})
    manifest = Manifest(experiment=experiment, uid="u", seed=1)
    begun = Summary(name="night", started_at=0)
    _at_new_commits(manifest, backend, Series(str(tmp_path), "nightly"), begun)
    assert "secrets are gone, as after `schedule remove`" in read_status(entry.open()).reason
