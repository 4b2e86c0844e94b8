import pytest

from dispatcher.config import load_experiment
from dispatcher.revisions.tags import tags_in
from dispatcher.run.exporting.folder import write_export
from dispatcher.run.start import Options, start


class Author:
    """Its experiments are stored as `run` stores them, but no trial runs."""

    def __init__(self, tmp_path):
        self.home = tmp_path / "mhopper"
        self.folder = self.home / "study"
        self.folder.mkdir(parents=True)
        self.target = tmp_path / "out" / "artifact"

    def store(self, text, *overrides):
        (file := self.folder / "experiment.yaml").write_text(text)
        loaded = load_experiment(file, overrides=overrides, tags_in=tags_in)
        launch = start(loaded, Options(restart=True), lambda _: None)
        launch.backend.folder.unlock()
        self.entry, self.experiment = launch.backend.entry, launch.manifest.experiment

    def export(self, *allowed):
        self.notes = write_export(self.entry, self.target, allowed)
        return load_experiment(self.target / "experiment.yaml").experiment


@pytest.fixture
def author(tmp_path, monkeypatch):
    author = Author(tmp_path)
    monkeypatch.setenv("HOME", str(author.home))
    monkeypatch.setenv("USER", "mhopper")
    return author
