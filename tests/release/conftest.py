import os
from pathlib import Path

import pytest


@pytest.fixture
def home():
    return Path(os.environ["DISPATCHER_HOME"])
