import os
import subprocess
import sys

from google.oauth2.credentials import Credentials

from gcp import clients
from tests.support.emulator import emulator  # noqa: F401

CALLS = """
from gcp import clients, storage
assert not storage.Bucket("bucket").exists("object")
clients.compute_client("ZonesClient").get(project="project", zone="us-central1-a", timeout=20)
"""


def test_a_logins_own_quota_project_gives_way_to_the_experiments(monkeypatch):
    login = Credentials("token", quota_project_id="another")
    monkeypatch.setattr(clients, "credentials", lambda: login)
    headers = {}
    clients.authorised_http(1.0, "mine").credentials.apply(headers)
    assert headers["x-goog-user-project"] == "mine"


def test_calls_to_the_emulator_pass_no_proxy_and_read_no_bucket(emulator):  # noqa: F811
    environment = {**os.environ, "http_proxy": "http://127.0.0.1:9", "no_proxy": "elsewhere"}
    subprocess.run([sys.executable, "-c", CALLS], env=environment, check=True)
    assert [call.method for call in emulator.calls] == [
        "storage.objects.get",
        "compute.zones.get",
    ]
