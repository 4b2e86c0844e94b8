"""The names of things at Google and in registries, checked before any call is made."""

import re
from collections.abc import Callable

from dispatcher.config.findings import Refused, quoted

_REGION = "[a-z]+-[a-z]+[0-9]+"
_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?"
_REPOSITORY = rf"{_HOST}(/[a-z0-9][a-z0-9._-]*)*"
_RESOURCE = "[a-z]([a-z0-9-]{0,61}[a-z0-9])?"
_LINK = r"(https://(www|compute)\.googleapis\.com/compute/v1/)?(projects/[a-z0-9.:-]+/)?"


def _shaped(pattern: str, what: str, example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if len(text) > 512 or not re.fullmatch(pattern, text):
            raise Refused(f"{quoted(text)} is not {what}", f"write one such as {example}")
        return text

    return check


project = _shaped(
    r"([a-z0-9][a-z0-9.-]*:)?[a-z]([a-z0-9-]{0,28}[a-z0-9])?",
    "a project's id: at most 30 lower-case letters, digits and hyphens",
    "my-project-123456 (the id, not the project's name or number)",
)
machine_type = _shaped(r"[a-z][a-z0-9]*(-[a-z0-9]+)+", "a machine type", "n2d-standard-4")
disk_type = _shaped(r"(pd|hyperdisk)(-[a-z]+)+", "a disk type", "pd-ssd or hyperdisk-balanced")
cpu_platform = _shaped(r"[A-Z][A-Za-z]+( [A-Za-z0-9]+)+", "a CPU platform", "AMD Milan")
network = _shaped(
    rf"({_LINK}global/networks/)?{_RESOURCE}",
    "a network",
    "default or projects/my-project/global/networks/my-network",
)
subnetwork = _shaped(
    rf"({_LINK}regions/{_REGION}/subnetworks/)?{_RESOURCE}",
    "a subnetwork",
    "my-subnet or projects/my-project/regions/us-central1/subnetworks/my-subnet",
)
service_account = _shaped(
    r"default|[a-z0-9][a-z0-9._-]*@[a-z0-9][a-z0-9.-]*",
    "a service account's address",
    "runner@my-project.iam.gserviceaccount.com",
)
image = _shaped(
    rf"{_REPOSITORY}(:[A-Za-z0-9_][A-Za-z0-9_.-]{{0,127}})?(@sha256:[0-9a-f]{{64}})?",
    "an image's name",
    "us-central1-docker.pkg.dev/my-project/tools/worker:v1",
)
package = _shaped(
    r"[a-z0-9][a-z0-9+.-]+(:[a-z0-9]+)?(=[0-9][A-Za-z0-9.+:~-]*)?",
    "the name of a Debian package",
    "xz-utils or g++",
)
_registry = _shaped(_REPOSITORY, "a registry's path", "us-central1-docker.pkg.dev/my-project/tools")
_zone = _shaped(rf"{_REGION}-[a-z][a-z0-9]{{0,7}}", "a zone", "us-central1-a")


def registry(text: str) -> str:
    return _registry(text.removeprefix("https://").rstrip("/"))


def zone(text: str) -> str:
    if re.fullmatch(_REGION, text):
        raise Refused(
            f"{quoted(text)} is a region, not a zone",
            f"name one or more of its zones, such as {text}-b",
        )
    return _zone(text)


def filestore(text: str) -> str:
    """A gs:// URL without its last slash, or a folder as typed."""
    if text.startswith("file:///"):
        return text.removeprefix("file://")
    if not re.match(r"(?i)gs:|[a-z][a-z0-9+]+://", text):
        return text
    url = re.fullmatch(r"gs://[a-z0-9](?:[a-z0-9._-]{0,220}[a-z0-9])?(/[^*?\[\]#]{0,400})?", text)
    parts = [part for part in (url[1] or "").split("/") if part] if url else []
    if not url or not text.isprintable() or {".", ".."} & set(parts):
        raise Refused(
            f"{quoted(text)} is neither a folder nor a valid gs:// URL",
            "write a path, or gs://my-bucket/folder with the bucket's name in lower case",
        )
    return "/".join([text.removesuffix(url[1] or ""), *parts])
