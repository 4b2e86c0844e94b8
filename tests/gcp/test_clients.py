from google.oauth2.credentials import Credentials

from gcp import clients


def test_a_logins_own_quota_project_gives_way_to_the_experiments(monkeypatch):
    login = Credentials("token", quota_project_id="another")
    monkeypatch.setattr(clients, "credentials", lambda: login)
    headers = {}
    clients.authorised_http(1.0, "mine").credentials.apply(headers)
    assert headers["x-goog-user-project"] == "mine"
