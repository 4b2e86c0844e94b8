import os
import tarfile

from dispatcher.store.inputs import archive_path, digest_inputs, store_inputs
from measurer.shared.filestore import FolderStore


def test_the_archive_holds_just_what_was_digested_and_digests_are_as_released(tmp_path):
    source, store = tmp_path / "source", FolderStore(tmp_path / "results")
    (source / "__pycache__").mkdir(parents=True)
    (source / "__pycache__" / "tool.pyc").touch()
    (source / "tool").touch(0o755)
    (source / "link").symlink_to("tool")
    os.mkfifo(source / "pipe")

    digests = digest_inputs({"in": str(source)}, store.url)
    empty = "e3b0c44298fc1c149afbf4c8996fb924"
    assert digests == {"in/": "", "in/link": f"{empty}x", "in/tool": f"{empty}x"}
    store_inputs({"in": str(source)}, archive_path(digests), store)
    with tarfile.open(tmp_path / "results" / archive_path(digests)) as tar:
        assert tar.getnames() == [name.rstrip("/") for name in digests]
