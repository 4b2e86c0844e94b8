import base64

import pytest

from measurer.shared.secrets.secret_files import mask_archive, unmask_archive
from measurer.shared.stored.archives import BadArchive

LONG = "tok_" + "9fK2mQx7Lw4ZbN8vR3pY" * 4
SECRETS = {"LONG": LONG, "PART": LONG[10:30], "LINES": "first line 1\nsecond line 2"}
CONTENT = f"{LONG} ** second line 2 {LONG[10:30]}".encode() + base64.encodebytes(LONG.encode())


def test_an_archive_comes_back_byte_for_byte(tmp_path):
    (path := tmp_path / "a.tar").write_bytes(CONTENT)
    mask_archive(path, SECRETS)
    for piece in (b"Lw4Z", b"second", *base64.encodebytes(LONG.encode()).split()):
        assert piece not in path.read_bytes()
    unmask_archive(path, SECRETS)
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize("others", [{}, SECRETS | {"LONG": LONG.upper()}])
def test_an_archive_is_never_filled_with_another_value(tmp_path, others):
    (path := tmp_path / "a.tar").write_bytes(CONTENT)
    mask_archive(path, SECRETS)
    with pytest.raises(BadArchive, match="another value"):
        unmask_archive(path, others)
