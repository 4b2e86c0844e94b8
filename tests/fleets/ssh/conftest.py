import pytest

from tests.support.lab import Lab


@pytest.fixture
def lab(tmp_path, ssh_hosts):
    with Lab(tmp_path) as lab:
        yield lab
