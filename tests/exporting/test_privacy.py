import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from dispatcher.analysis.data import Failure, RunData
from dispatcher.config import load_experiment
from dispatcher.run.exporting.privacy import Privacy, privacy_of
from dispatcher.run.exporting.results import without_author
from dispatcher.run.exporting.searching import find_in_file
from dispatcher.store.manifest import Manifest
from measurer.shared.results import Row
from measurer.shared.stored.sets import Addition
from tests.exporting.test_experiment_file import CLOUD

TOKEN = "tok_9fK2mQx7Lw4ZbN8vR3pY"


def privacy(*allowed):
    return Privacy(
        secrets={"KEY": TOKEN}, paths=["/home/ada"], words=["ada", "grace", "root"], allowed=allowed
    )


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("file", data)
    return packed.getvalue()


def tarred(data, owner=""):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        member = tarfile.TarInfo("file")
        member.size, member.uname = len(data), owner
        tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def found_in(tmp_path, data, *allowed):
    (file := tmp_path / "file").write_bytes(data)
    finding = find_in_file(file, "file", privacy(*allowed))
    return finding and finding.what


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped, lambda d: tarred(zipped(d))]
)
def test_archives_are_searched_inside(tmp_path, pack):
    assert found_in(tmp_path, pack(TOKEN.encode() * 9), TOKEN) == "the value of the secret KEY"
    assert found_in(tmp_path, pack(b"\0-I/home/ada/x" * 9)) == "your path /home/ada"
    assert found_in(tmp_path, pack(b"by grace, " * 9)) == "your name grace"
    assert found_in(tmp_path, pack(b"by grace, " * 9), "by grace") is None
    assert found_in(tmp_path, pack(b"root in disgrace, nevada@x, /home/adam")) is None
    assert found_in(tmp_path, pack(b"nothing" * 9)[:-9]) is None


def test_the_owner_in_a_tar_file_is_found(tmp_path):
    assert found_in(tmp_path, tarred(b"", owner="ada")) == "your name ada@"


def test_a_word_is_judged_whole_where_two_chunks_meet(tmp_path):
    for size in range(2**20 + 180, 2**20 + 270, 2):
        assert found_in(tmp_path, b"." * size + b"disgrace graced." + b"." * 99) is None
        assert found_in(tmp_path, b"." * size + b"grace" + b"." * 99) == "your name grace"


def test_an_archive_without_end_is_refused_until_it_is_allowed(tmp_path):
    bomb = bz2.compress(bytes(4 * 2**20))
    assert "too large" in found_in(tmp_path, bomb)
    assert found_in(tmp_path, bomb, "file") is None


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("solve /scratch/sat/a.cnf", "/scratch/sat/a.cnf"),
        ('cc -I/mnt/x/include "$f"', "/mnt/x/include"),
        ('cat "/home/bob/notes"', "/home/bob/notes"),
        ("/usr/bin/time sed s/a/b/ ./data/x > /dev/null 2> /tmp/no-such-log", None),
        ("TMPDIR=/var/tmp/ sort /boot/config > /tmp/$TRIAL_ID", None),
        ('curl http://localhost/data/x "$URL"/data/y /api/v1 "$BUILD/home/z"', None),
    ],
)
def test_a_command_may_name_only_the_systems_paths(text, path):
    finding = privacy().find_in_key(text)
    assert (finding and finding.text) == path
    assert privacy(path or "").find_in_key(text) is None


@pytest.mark.parametrize("site", [CLOUD, {"hosts": ["hopper@gpu", "hopper-desk.example.org"]}])
def test_results_have_numbered_machines_and_none_of_the_authors_accounts(site):
    experiment = load_experiment({"command": "true", **site}).experiment
    hosts = [each.host for each in experiment.hosts] or ["md-hopper-1", "md-hopper-2"]
    log = [
        *hosts,
        "gs://hopper-bucket/x",
        "projects/hopper-lab in /home/hopper2",
        "/home/bob/a/b.c:1",
        TOKEN,
    ]
    rows = [
        Row(trial="t", params={"on": "gpu"}, repetition=1, state="failed", host=host, reason=host)
        for host in (*hosts, hosts[0])
    ]
    data = RunData(
        name="a", rows=rows, failures=[Failure("", rows[1], log)], image=experiment.image
    )
    manifest = Manifest(experiment=experiment, uid="", seed=1)
    known = privacy_of(manifest, "", {"KEY": TOKEN}, hosts, ())

    hidden = without_author(data, known, str)

    assert [row.host for row in hidden.rows] == ["machine-1", "machine-2", "machine-1"]
    assert hidden.rows[0].params == {"on": "gpu"}
    assert hidden.failures[0].log[-2:] == ["...2/b.c:1", "***"]
    assert "hopper" not in repr(hidden)
    assert "gpu" not in hidden.rows[0].reason


@pytest.mark.parametrize("release", ["6.1.0", "6.1.0-alice", "6.1.0alice+", "6.1.0.alice-2"])
def test_a_kernel_keeps_only_its_version(release):
    row = Row(trial="t", params={}, repetition=1, state="done", host="desk", kernel=release)

    hidden = without_author(RunData(name="a", rows=[row]), privacy(), str)

    assert [each.kernel for each in (*hidden.rows, *hidden.machines)] == ["6.1.0", "6.1.0"]


def test_a_short_name_is_hidden_as_an_account_but_not_in_the_name_of_a_metric(tmp_path):
    assert found_in(tmp_path, b"scp x ada@lab:") == "your name ada@"
    assert found_in(tmp_path, b"cd ~ada/x") == "your name ~ada/"
    metrics = {"ada_loss": 1, "by": "ada"}
    row = Row(trial="t", params={}, repetition=1, state="done", metrics=metrics, reason="by ada")
    (hidden,) = without_author(RunData(name="a", rows=[row]), privacy(), str).rows
    assert (hidden.metrics, hidden.reason) == ({"ada_loss": 1, "by": "***"}, "by ***")


def test_the_names_in_a_set_lose_their_folders_and_stay_apart():
    crashes = ["/scratch/a/x.c:1", "/scratch/b/x.c:1", "/home/ada/x.c:1", "/usr/include/x.h:1"]
    data = RunData(name="a", additions_in=lambda _: [Addition(0, {"bugs": crashes})])
    (addition,) = without_author(data, privacy(), str).additions_in("")
    assert addition.new == {"bugs": ["...1/x.c:1", "...2/x.c:1", ".../x.c:1", crashes[-1]]}
