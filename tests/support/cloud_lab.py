"""A `Lab` whose runs use the emulator. Import `emulator` beside this fixture."""

import contextlib
import threading
from unittest import mock

import pytest

from gcp.emulator.storage.folder import BucketFolder
from tests.support.lab import Lab, check_rm_knows

BUCKET = "lab-bucket"
CLOUD = {
    "cloud_project": "lab-project",
    "cloud_compute_zone": "us-central1-a",
    "docker_registry": "us-central1-docker.pkg.dev/lab-project/tools",
    "experiment_filestore": f"gs://{BUCKET}/runs",
    "runner_machine_type": "n2d-standard-2",
}


@pytest.fixture
def cloud_lab(emulator, tmp_path):
    with Lab(tmp_path) as lab:
        yield lab
        emulator.faults.clear()
    check_rm_knows(stored_in(emulator))


def stored_in(emulator):
    """The folder behind the run's filestore, which no injected fault reaches."""
    return emulator.bucket_folder(BUCKET) / "runs" / Lab.name


@contextlib.contextmanager
def uploads_held(suffix):
    """Objects whose names end so are not stored until the block ends. Gives those names."""
    held, released, begin = [], threading.Event(), BucketFolder.new_partial

    def begin_slowly(bucket, name):
        if name.endswith(suffix):
            held.append(name)
            released.wait()
        return begin(bucket, name)

    with mock.patch.object(BucketFolder, "new_partial", begin_slowly):
        try:
            yield held
        finally:
            released.set()
