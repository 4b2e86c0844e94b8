"""Prefixes that run a command as root or as an ordinary user, whoever runs the tests."""

import os
import subprocess

import pytest


def _needs(prefix):
    can = subprocess.run(["env", *prefix, "true"], capture_output=True, check=False).returncode == 0
    return pytest.mark.skipif(not can, reason="needs a user namespace")


ROOT = ("unshare", "--map-root-user") if os.geteuid() else ()
# Mode bits count for this user, who can still read this checkout.
ORDINARY = () if os.geteuid() else ("unshare", "--user", "--map-user=1000", "--map-group=1000")
as_ordinary = _needs(ORDINARY)
USERS = [
    pytest.param(ROOT, id="root", marks=_needs(ROOT)),
    pytest.param(ORDINARY, id="ordinary", marks=as_ordinary),
]
