"""Google's own clients, anonymous and aimed at an emulator, and request bodies to give them."""

import functools
import json

import httplib2
import pytest
import yaml
from google.auth.credentials import AnonymousCredentials
from googleapiclient.discovery import build_from_document
from googleapiclient.discovery_cache import get_static_doc
from googleapiclient.errors import HttpError

PROJECT = "my-project"
ZONE = "us-central1-a"
HERE = {"project": PROJECT, "zone": ZONE}
GROUP = {**HERE, "instanceGroupManager": "group"}
ACCOUNT = f"runner@{PROJECT}.iam.gserviceaccount.com"
REGISTRY = "us-central1-docker.pkg.dev"
IMAGE = f"{REGISTRY}/{PROJECT}/tools/worker:1"
SPOT = {"provisioningModel": "SPOT", "onHostMaintenance": "TERMINATE", "automaticRestart": False}


@functools.cache
def _document(service, version):
    document = json.loads(get_static_doc(service, version))
    # The client spends most of its time on docstrings, which it builds from these.
    document["schemas"] = {
        name: {"id": name, "type": "object"} | _paging(schema)
        for name, schema in document["schemas"].items()
    }
    return document


def _paging(schema):
    return {
        "properties": {k: v for k, v in schema.get("properties", {}).items() if "ageToken" in k}
    }


class Google:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.http = httplib2.Http(proxy_info=None, timeout=60)
        self.compute = self.api("compute", path="compute/v1/")
        self.instances = self.compute.instances()
        self.groups = self.compute.instanceGroupManagers()
        self.templates = self.compute.instanceTemplates()

    def close(self):
        self.http.close()

    def api(self, service, version="v1", path=""):
        options = {"api_endpoint": f"{self.endpoint}/{path}"}
        return build_from_document(
            _document(service, version), http=self.http, client_options=options
        )

    def bucket(self, name="results"):
        from google.cloud import storage

        options = {"api_endpoint": self.endpoint}
        return storage.Client(PROJECT, AnonymousCredentials(), client_options=options).bucket(name)

    def wait(self, operation):
        name = operation["name"]
        if "zone" in operation:
            zone = operation["zone"].rpartition("/")[2]
            request = self.compute.zoneOperations().wait(project=PROJECT, zone=zone, operation=name)
        else:
            request = self.compute.globalOperations().wait(project=PROJECT, operation=name)
        return request.execute()

    def do(self, request):
        operation = self.wait(request.execute())
        assert (operation["status"], operation.get("error")) == ("DONE", None)
        return operation

    def failure(self, request):
        operation = self.wait(request.execute())
        return operation["httpErrorStatusCode"], operation["error"]["errors"][0]["code"]

    def make_template(self, name="template", **changes):
        body = {"name": name, "properties": properties(**changes)}
        self.do(self.templates.insert(project=PROJECT, body=body))

    def insert_group(self, size=0, repair=False, **changes):
        body = {
            "name": "group",
            "instanceTemplate": "global/instanceTemplates/template",
            "targetSize": size,
            **changes,
        }
        if not repair:
            body["instanceLifecyclePolicy"] = {"defaultActionOnFailure": "DO_NOTHING"}
        return self.groups.insert(**HERE, body=body)

    def insert_vm(self, name="vm", request_id=None, **changes):
        return self.instances.insert(**HERE, body=vm_body(name, **changes), requestId=request_id)

    def create_members(self, *names):
        return self.groups.createInstances(
            **GROUP, body={"instances": [{"name": n} for n in names]}
        )

    def members(self):
        listing = self.groups.listManagedInstances(**GROUP).execute()
        return {member["name"]: member for member in listing.get("managedInstances", ())}

    def vm(self, name="vm"):
        return self.instances.get(**HERE, instance=name).execute()


def refusal(request):
    """The status of the HTTP error, and its reason or the name of its code."""
    with pytest.raises(HttpError) as caught:
        request.execute()
    error = json.loads(caught.value.content)["error"]
    return error["code"], error["errors"][0]["reason"] if "errors" in error else error["status"]


def boot_disk(auto_delete=True, **parameters):
    image = {"sourceImage": "projects/cos-cloud/global/images/family/cos-stable"}
    return [{"boot": True, "autoDelete": auto_delete, "initializeParams": image | parameters}]


def properties(user_data=None, **changes):
    scopes = ["https://www.googleapis.com/auth/cloud-platform"]
    items = [{"key": "user-data", "value": user_data}] if user_data else []
    return {
        "machineType": "n2-standard-2",
        "disks": boot_disk(),
        "networkInterfaces": [{"network": "global/networks/default"}],
        "serviceAccounts": [{"email": ACCOUNT, "scopes": scopes}],
        "metadata": {"items": items},
        **changes,
    }


def vm_body(name, **changes):
    machine_type = f"zones/{ZONE}/machineTypes/n2-standard-2"
    return {"name": name, **properties(**{"machineType": machine_type, **changes})}


def cloud_config(files=None, runcmd=()):
    entries = [{"path": path, "content": text} for path, text in (files or {}).items()]
    return "#cloud-config\n" + yaml.safe_dump({"write_files": entries, "runcmd": list(runcmd)})


def container_config(script, program="sh", unit="", service="", flags="", files=None):
    """Boots a container that runs `script`, with the VM's /var/data as /data."""
    text = f"""
[Unit]
Wants=gcr-online.target
{unit}
[Service]
Environment=HOME=/home/app
StandardOutput=journal+console
ExecStartPre=/usr/bin/docker-credential-gcr configure-docker --registries {REGISTRY}
ExecStartPre=-/usr/bin/docker rm --force app
ExecStart=/usr/bin/docker run --rm --name app --volume /var/data:/data --workdir /data \\
    {flags} {IMAGE} {program} /data/script
{service}
"""
    files = {"/etc/systemd/system/app.service": text, "/var/data/script": script, **(files or {})}
    return cloud_config(files, ["systemctl daemon-reload", ["systemctl", "start", "app.service"]])
