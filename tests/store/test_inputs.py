import os
import tarfile

from dispatcher.store.inputs import archive_path, digest_inputs, store_inputs
from measurer.shared.stored.filestore import FolderStore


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


def test_an_archive_keeps_its_dates_unless_the_first_release_gave_it_none(tmp_path):
    (source := tmp_path / "source").touch()
    inputs, store = {"in": str(source)}, FolderStore(tmp_path / "store")
    path, stored = archive_path(digest_inputs(inputs, store.url)), []
    for seconds in (946_684_800, 10**9, 10**9 + 1):
        os.utime(source, (seconds, seconds))
        store_inputs(inputs, path, store)
        with tarfile.open(tmp_path / "store" / path) as tar:
            stored.append(tar.getmember("in").mtime)
    assert stored == [946_684_800, 10**9, 10**9]
