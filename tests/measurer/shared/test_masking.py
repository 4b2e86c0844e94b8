import base64
import json
import os
from urllib.parse import quote

import pytest

from measurer.processes import logs
from measurer.shared.secrets.masking import Masker
from measurer.shared.secrets.secret_files import held_in

TOKEN = "q7/Zk+9w'Xr\"4T_m2Lp8"
MASKER = Masker({"TOKEN": TOKEN})


def pieces_in(data, size=4):
    raw = TOKEN.encode()
    return [raw[at : at + size] for at in range(len(raw) - size + 1) if raw[at : at + size] in data]


@pytest.mark.parametrize(
    "spelt",
    [TOKEN, quote(TOKEN), quote(TOKEN, ""), json.dumps(TOKEN)[1:-1], repr(TOKEN)[1:-1]],
)
def test_each_spelling_is_masked(spelt):
    assert MASKER.log(f"a {spelt} b{spelt}\n".encode()) == b"a *** b***\n"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_a_basic_authorization_header_is_masked(user):
    masked = MASKER.log(base64.b64encode(f"{user}{TOKEN}".encode()))
    assert b"***" in masked and len(masked) < 14


def test_no_cut_of_a_long_log_and_no_unfinished_write_leaves_a_piece(monkeypatch):
    raw = TOKEN.encode()
    for kept in range(len(raw), 2 * len(raw) + 2):
        monkeypatch.setattr(logs, "KEPT_AT_EACH_END_BYTES", kept)
        log = logs.Log()
        for byte in (b" " * len(raw)).join([b"", raw, raw, raw, b""]):
            os.write(log.sink, bytes([byte]))
            log.read()
            assert pieces_in(MASKER.log(log.text())) == [], log.text()
        os.close(log.sink)
        os.close(log.source)


def test_a_value_of_several_lines_is_masked_however_it_is_indented():
    masker = Masker({"KEY": "first-line-abc\r\nsecond-line-def\n"})
    assert masker.log(b"> first-line-abc\n> second-line-def\n") == b"> ***\n> ***\n"


def test_values_that_overlap_leave_nothing_of_either():
    masker = Masker({"A": "abcdefgh", "B": "efghijkl", "C": "cdef"})
    assert masker.text("<abcdefghijkl>") == "<***>"


def test_a_value_that_is_not_utf8_is_masked():
    value = os.fsdecode(b"caf\xe9-token")
    masker = Masker({"A": value})
    assert (masker.log(b"a caf\xe9-token"), masker.text(f"a {value}")) == (b"a ***", "a ***")


def test_a_secret_of_digits_changes_no_number():
    masker = Masker({"ACCOUNT": "471147114711"})
    parsed = json.loads(masker.to_parse(b'{"n": 14711471147110, "of 471147114711": 1}'))
    assert masker.strings_in(parsed) == {"n": 14711471147110, "of ***": 1}


@pytest.mark.parametrize("value", ["true", "null", "1234", "0.123456", "test", "postgres", "a_b1"])
def test_an_ordinary_value_is_masked_in_logs_and_changes_no_name_or_file(value, tmp_path):
    secrets, data = {"A": value}, f"x {value} y".encode()
    masker = Masker(secrets)
    assert (masker.log(data), masker.to_parse(data)) == (b"x *** y", data)
    assert masker.strings_in({value: value}) == {value: "***"}
    (tmp_path / "file").write_bytes(data)
    assert held_in(tmp_path / "file", secrets) is None


@pytest.mark.parametrize("value", ["hunter2", "s3cret", "qXwbTzKp", "supersecret", "123456789012"])
def test_a_short_value_that_chance_does_not_bring_is_found(value, tmp_path):
    (tmp_path / "file").write_text(f"x{value}y")
    assert held_in(tmp_path / "file", {"A": value}) == "A"
