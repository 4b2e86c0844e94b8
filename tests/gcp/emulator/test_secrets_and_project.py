import base64

from tests.gcp.emulator.google_clients import ACCOUNT, IMAGE, PROJECT, refusal

PARENT = f"projects/{PROJECT}"
AUTOMATIC = {"replication": {"automatic": {}}}


def test_a_secret_from_creation_to_deletion(emulator, google):
    secrets = google.api("secretmanager").projects().secrets()
    assert refusal(secrets.create(parent=PARENT, secretId="a", body={}))[0] == 400
    assert refusal(secrets.create(parent=PARENT, secretId="a.b", body=AUTOMATIC))[0] == 400
    create = secrets.create(
        parent=PARENT, secretId="redis", body=AUTOMATIC | {"labels": {"a": "b"}}
    )
    name = create.execute()["name"]
    assert name.split("/")[1].isdecimal()
    assert refusal(create) == (409, "ALREADY_EXISTS")
    latest = secrets.versions().access(name=f"{PARENT}/secrets/redis/versions/latest")
    assert refusal(latest) == (404, "NOT_FOUND")

    for data in (b"one", b"two"):
        body = {"payload": {"data": base64.b64encode(data).decode()}}
        secrets.addVersion(parent=name, body=body).execute()
    first = secrets.versions().access(name=f"{name}/versions/1")
    assert base64.b64decode(first.execute()["payload"]["data"]) == b"one"
    assert base64.b64decode(latest.execute()["payload"]["data"]) == b"two"
    assert len(secrets.versions().list(parent=name).execute()["versions"]) == 2
    assert secrets.list(parent=PARENT, filter="labels.a=b").execute()["secrets"][0]["name"] == name
    assert secrets.list(parent=PARENT, filter="labels.a=c").execute() == {}
    assert secrets.list(parent="projects/other").execute() == {}

    emulator.settings.denied_permissions.add("secretmanager.versions.access")
    assert refusal(latest) == (403, "PERMISSION_DENIED")
    assert emulator.inventory() == ["secrets/redis"]
    secrets.delete(name=name).execute()
    assert emulator.inventory() == []


def test_a_secret_has_a_policy_and_expires(emulator, google):
    secrets = google.api("secretmanager").projects().secrets()
    created = secrets.create(parent=PARENT, secretId="a", body=AUTOMATIC | {"ttl": "3600s"})
    name = created.execute()["name"]
    policy = secrets.getIamPolicy(resource=name).execute()
    role = "roles/secretmanager.secretAccessor"
    policy["bindings"] = [{"role": role, "members": [f"serviceAccount:{ACCOUNT}"]}]
    change = secrets.setIamPolicy(resource=name, body={"policy": policy})
    assert change.execute()["bindings"] == policy["bindings"]
    assert refusal(change) == (409, "ABORTED")
    emulator.advance_clock(3601)
    assert refusal(secrets.get(name=name)) == (404, "NOT_FOUND")


def test_look_ups_report_what_the_settings_took_away(emulator, google):
    service = (
        google.api("serviceusage").services().get(name=f"{PARENT}/services/run.googleapis.com")
    )
    projects = google.api("cloudresourcemanager").projects()
    asked = ["compute.instances.create", "compute.firewalls.create"]
    permissions = projects.testIamPermissions(resource=PROJECT, body={"permissions": asked})
    packages = google.api("artifactregistry").projects().locations().repositories().packages()
    package = f"{PARENT}/locations/us-central1/repositories/tools/packages/worker"
    tag = packages.tags().get(name=f"{package}/tags/1")
    assert service.execute()["state"] == "ENABLED"
    assert permissions.execute()["permissions"] == asked
    assert tag.execute()["version"].startswith(f"{package}/versions/sha256:")

    emulator.settings.disabled_apis.add("run.googleapis.com")
    emulator.settings.denied_permissions.add("compute.firewalls.create")
    emulator.settings.missing_images.add(IMAGE)
    emulator.settings.project_roles = {"roles/viewer": {ACCOUNT}}
    assert service.execute()["state"] == "DISABLED"
    assert permissions.execute()["permissions"] == asked[:1]
    assert refusal(tag) == (404, "NOT_FOUND")
    assert projects.getIamPolicy(resource=PROJECT, body={}).execute()["bindings"] == [
        {"role": "roles/viewer", "members": [f"serviceAccount:{ACCOUNT}"]}
    ]
    emulator.settings.missing_projects.add(PROJECT)
    assert refusal(permissions) == (403, "PERMISSION_DENIED")
