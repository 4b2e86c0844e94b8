import io
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core import exceptions
from googleapiclient.http import MediaIoBaseUpload

from tests.gcp.emulator.google_clients import refusal


@pytest.fixture
def bucket(google):
    return google.bucket()


def test_an_object_is_a_plain_file_and_a_file_is_an_object(emulator, bucket):
    folder = emulator.bucket_folder(bucket.name)
    bucket.blob("a b/é%2F?.html").upload_from_string(b"one\r\n", content_type="text/html")
    assert (folder / "a b/é%2F?.html").read_bytes() == b"one\r\n"
    assert bucket.get_blob("a b/é%2F?.html").content_type == "text/html"

    (folder / "outside").write_bytes(b"two")
    (folder / ".partial-1").write_bytes(b"half")
    assert [blob.name for blob in bucket.list_blobs()] == ["a b/é%2F?.html", "outside"]
    assert bucket.blob("outside").download_as_bytes(checksum="md5") == b"two"
    bucket.blob("outside").delete()
    with pytest.raises(exceptions.NotFound):
        bucket.blob("outside").download_as_bytes()


def test_generations_guard_writes_reads_and_deletes(bucket):
    blob = bucket.blob("lock")
    blob.upload_from_string("first", if_generation_match=0)
    stale = blob.generation
    blob.upload_from_string("second", if_generation_match=stale)
    assert blob.generation > stale
    for call in (
        lambda: bucket.blob("lock").upload_from_string("third", if_generation_match=0),
        lambda: bucket.blob("lock").upload_from_string("third", if_generation_match=stale),
        lambda: bucket.blob("lock").download_as_bytes(if_generation_match=stale),
        lambda: bucket.blob("lock").delete(if_generation_match=stale),
        lambda: bucket.copy_blob(blob, bucket, "lock", if_generation_match=0),
    ):
        with pytest.raises(exceptions.PreconditionFailed):
            call()
    assert bucket.blob("lock").download_as_bytes() == b"second"


def test_one_of_many_simultaneous_creators_wins(google, bucket):
    def create(text):
        try:
            google.bucket().blob("segment").upload_from_string(text, if_generation_match=0)
        except exceptions.PreconditionFailed:
            return None
        return text

    with ThreadPoolExecutor(8) as pool:
        winners = list(filter(None, pool.map(create, "abcdefgh")))
    assert winners == [bucket.blob("segment").download_as_text()]


@pytest.mark.parametrize("size", [0, 256 * 1024, 700_000])
def test_a_resumable_upload_appears_only_when_it_is_whole(emulator, bucket, size):
    data = random.randbytes(size)
    with bucket.blob("big").open("wb", chunk_size=256 * 1024, if_generation_match=0) as file:
        file.write(data)
        assert list(bucket.list_blobs()) == []
    assert bucket.blob("big").download_as_bytes() == data
    assert [path.name for path in emulator.bucket_folder(bucket.name).iterdir()] == ["big"]


def test_the_discovery_client_uploads_too(google, bucket):
    objects = google.api("storage", path="storage/v1/").objects()
    for name, body in (("media", None), ("multipart", {"metadata": {"k": "v"}})):
        media = MediaIoBaseUpload(io.BytesIO(b"text\n"), "text/plain")
        request = objects.insert(bucket=bucket.name, name=name, body=body, media_body=media)
        # For uploads, the client takes the endpoint's host but not its scheme.
        request.uri = request.uri.replace("https://", "http://")
        request.execute()
        assert objects.get_media(bucket=bucket.name, object=name).execute() == b"text\n"
    assert refusal(objects.list(bucket="..")) == (400, "invalid")


def test_ranges_copies_and_hashes(bucket):
    source = bucket.blob("source")
    source.upload_from_string(b"123456789")
    assert source.crc32c == "4waSgw=="  # 0xE3069283, the check value of CRC-32C
    assert source.download_as_bytes(start=2, end=4) == b"345"
    assert source.download_as_bytes(start=-2) == b"89"
    assert bucket.copy_blob(source, bucket, "copy").download_as_bytes() == b"123456789"
    damaged = bucket.blob("damaged")
    damaged.md5_hash = source.md5_hash
    with pytest.raises(exceptions.BadRequest):
        damaged.upload_from_string(b"other")
    assert not damaged.exists()


def test_lists_by_prefix_in_pages(emulator, bucket):
    for name in ("run/b", "run/a/1", "run/a/2", "run2/c", "run-"):
        bucket.blob(name).upload_from_string("")
    emulator.settings.page_size = 1
    assert [blob.name for blob in bucket.list_blobs(prefix="run/")] == [
        "run/a/1",
        "run/a/2",
        "run/b",
    ]
    listing = bucket.list_blobs(prefix="run", delimiter="/")
    assert ([blob.name for blob in listing], listing.prefixes) == (["run-"], {"run/", "run2/"})


def test_no_name_leads_out_of_the_bucket(emulator, bucket, tmp_path):
    bucket.blob("file").upload_from_string("")
    (tmp_path / "private").write_text("private")
    (emulator.bucket_folder(bucket.name) / "link").symlink_to(tmp_path)
    for name in (
        "../escape",
        "a/../../escape",
        f"{tmp_path}/escape",
        "link/escape",
        "a\nb",
        "file/x",
    ):
        with pytest.raises(exceptions.BadRequest):
            bucket.blob(name).upload_from_string("x")
    with pytest.raises(exceptions.BadRequest):
        bucket.blob("link/private").download_as_bytes()
    assert list(bucket.list_blobs(prefix="../")) == list(bucket.list_blobs(prefix="link/")) == []
    assert not [*emulator.data_dir.rglob("escape"), *tmp_path.rglob("escape")]


def test_a_folder_that_was_emptied_frees_its_name(bucket):
    bucket.blob("a/b/c").upload_from_string("")
    bucket.blob("a/b/c").delete()
    bucket.blob("a").upload_from_string("now a file")
    assert bucket.blob("a").download_as_text() == "now a file"


def test_a_bucket_that_is_missing_forbidden_or_busy(emulator, bucket):
    bucket.blob("a").upload_from_string("")
    emulator.settings.object_write_interval_s = 600
    with pytest.raises(exceptions.TooManyRequests):
        bucket.blob("a").upload_from_string("", retry=None)
    emulator.settings.denied_permissions.add("storage.objects.delete")
    asked = ["storage.objects.get", "storage.objects.delete"]
    assert bucket.test_iam_permissions(asked) == ["storage.objects.get"]
    with pytest.raises(exceptions.Forbidden):
        bucket.blob("a").upload_from_string("replacing needs the permission to delete")
    emulator.settings.missing_buckets.add(bucket.name)
    with pytest.raises(exceptions.NotFound):
        bucket.test_iam_permissions(asked)
