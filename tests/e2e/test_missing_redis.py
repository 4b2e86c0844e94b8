import platform
import shutil

import pytest

from dispatcher.errors import DispatcherError
from dispatcher.run.redis_server import find_server


def test_without_redis_there_is_a_way_that_needs_no_root(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "debian"})
    with pytest.raises(DispatcherError, match=r"apt-get install .* without root, .*conda-forge"):
        find_server()
