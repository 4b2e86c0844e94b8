import io
import os
import tarfile

import pytest

from measurer.files.storage import Storage
from measurer.shared.stored.archives import BadArchive, pack
from measurer.shared.stored.filestore import FolderStore


def unpack(archive, folder):
    Storage(FolderStore(archive.parent)).unpack(archive.name, folder)


def archive_of(path, *members):
    with tarfile.open(path, "w") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, str(target), 0o6777
            tar.addfile(member, io.BytesIO())
    return path


def test_files_come_back_with_their_dates(tmp_path):
    (source := tmp_path / "source" / "empty").mkdir(parents=True)
    (tool := source.parent / "é:, tool").write_text("text")
    tool.chmod(0o700)
    (source.parent / "link").symlink_to(tool)
    os.utime(tool, ns=(5, 1_700_000_000_123_456_789))
    pack({"a/b": source.parent}, tmp_path / "1.tar")
    unpack(tmp_path / "1.tar", tmp_path / "out")
    out = tmp_path / "out" / "a" / "b"
    assert sorted(os.listdir(out)) == ["empty", "link", tool.name]
    assert os.access(out / tool.name, os.X_OK) and not (out / "link").is_symlink()
    assert (out / tool.name).stat().st_mtime_ns == 1_700_000_000_123_456_789


def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "again").symlink_to(".")
    with pytest.raises(OSError, match="leads back"):
        pack({"source": tmp_path / "source"}, tmp_path / "a.tar")


@pytest.mark.parametrize(
    "member",
    [
        ("../escaped", tarfile.REGTYPE, ""),
        ("a/../../escaped", tarfile.REGTYPE, ""),
        (".", tarfile.SYMTYPE, ".."),
        ("hard", tarfile.LNKTYPE, "../a.tar"),
        ("pipe", tarfile.FIFOTYPE, ""),
    ],
)
def test_what_could_reach_outside_is_refused(tmp_path, member):
    with pytest.raises(BadArchive):
        unpack(archive_of(tmp_path / "a.tar", member), tmp_path / "out")
    assert os.listdir(tmp_path) == ["a.tar"]


def test_an_absolute_name_is_refused(tmp_path):
    member = (str(tmp_path / "escaped"), tarfile.REGTYPE, "")
    with pytest.raises(BadArchive):
        unpack(archive_of(tmp_path / "a.tar", member), tmp_path / "out")


def test_nothing_is_written_through_a_link(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("kept")
    members = [
        ("folder", tarfile.SYMTYPE, outside),
        ("folder/new", tarfile.REGTYPE, ""),
        ("file", tarfile.SYMTYPE, outside / "file"),
        ("file", tarfile.REGTYPE, ""),
    ]
    unpack(archive_of(tmp_path / "a.tar", *members), tmp_path / "out")
    assert os.listdir(outside) == ["file"] and (outside / "file").read_text() == "kept"
    assert (tmp_path / "out" / "file").stat().st_mode & 0o7777 == 0o755
