"""The forms of names at Google and in registries, which are checked before any call is made."""

import re

from dispatcher.config.findings import Refused, Scope, quoted
from dispatcher.config.forms.basic import TEXT, Form, as_typed, one_or_more, scalar, several, words
from dispatcher.config.syntax.nodes import Node, Table, listed

_REGION = "[a-z]+-[a-z]+[0-9]+"
_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?"
_REPOSITORY = rf"{_HOST}(/[a-z0-9][a-z0-9._-]*)*"
_RESOURCE = "[a-z]([a-z0-9-]{0,61}[a-z0-9])?"
_LINK = r"(https://(www|compute)\.googleapis\.com/compute/v1/)?(projects/[a-z0-9.:-]+/)?"
_OUR_LABEL = "measure-dispatcher"
_MOST_LABELS = 63  # Compute Engine allows 64, and one is ours.


def _check(text: str, pattern: str, what: str, example: str) -> str:
    if len(text) > 512 or not re.fullmatch(pattern, text):
        raise Refused(f"{quoted(text)} is not {what}", f"write one such as {example}")
    return text


def _shaped(pattern: str, what: str, example: str) -> Form[str]:
    return scalar(lambda text: _check(text, pattern, what, example))


_MACHINE_TYPE = _shaped(r"[a-z][a-z0-9]*(-[a-z0-9]+)+", "a machine type", "n2d-standard-4")
DISK_TYPE = _shaped(r"(pd|hyperdisk)(-[a-z]+)+", "a disk type", "pd-ssd or hyperdisk-balanced")
CPU_PLATFORM = _shaped(r"[A-Z][A-Za-z]+( [A-Za-z0-9]+)+", "a CPU platform", "AMD Milan")
NETWORK = _shaped(
    rf"({_LINK}global/networks/)?{_RESOURCE}",
    "a network",
    "default or projects/my-project/global/networks/my-network",
)
SUBNETWORK = _shaped(
    rf"({_LINK}regions/{_REGION}/subnetworks/)?{_RESOURCE}",
    "a subnetwork",
    "my-subnet or projects/my-project/regions/us-central1/subnetworks/my-subnet",
)
ACCOUNT = _shaped(
    r"default|[a-z0-9][a-z0-9._-]*@[a-z0-9][a-z0-9.-]*",
    "a service account's address",
    "runner@my-project.iam.gserviceaccount.com",
)
IMAGE = _shaped(
    rf"{_REPOSITORY}(:[A-Za-z0-9_][A-Za-z0-9_.-]{{0,127}})?(@sha256:[0-9a-f]{{64}})?",
    "an image's name",
    "us-central1-docker.pkg.dev/my-project/tools/worker:v1",
)
PACKAGE = _shaped(
    r"[a-z0-9][a-z0-9+.-]+(:[a-z0-9]+)?(=[0-9][A-Za-z0-9.+:~-]*)?",
    "the name of a Debian package",
    "xz-utils or g++",
)


def project(text: str) -> str:
    return _check(
        text,
        r"([a-z0-9][a-z0-9.-]*:)?[a-z]([a-z0-9-]{0,28}[a-z0-9])?",
        "a project's id: at most 30 lower-case letters, digits and hyphens",
        "my-project-123456 (the id, not the project's name or number)",
    )


def _machine_types(node: Node, scope: Scope) -> tuple[str, ...]:
    if not listed(node):
        raise Refused("the list is empty", "name a machine type, or remove the key")
    return several(_MACHINE_TYPE).read(node, scope)


def _registry(text: str) -> str:
    path = text.removeprefix("https://").rstrip("/")
    example = "us-central1-docker.pkg.dev/my-project/tools"
    return _check(path, _REPOSITORY, "a registry's path", example)


def _zone(text: str) -> str:
    if re.fullmatch(_REGION, text):
        raise Refused(
            f"{quoted(text)} is a region, not a zone",
            f"name one or more of its zones, such as {text}-b",
        )
    return _check(text, rf"{_REGION}-[a-z][a-z0-9]{{0,7}}", "a zone", "us-central1-a")


def _filestore(text: str) -> str:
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


def _fits_a_label(text: str) -> bool:
    return bool(re.fullmatch(r"[-\w]{0,63}", text)) and text == text.lower()


def _labels(node: Node, scope: Scope) -> dict[str, str]:
    if not isinstance(node, Table):
        raise Refused("must map names to values", "write it as `labels: {team: compilers}`")
    labels = {name: as_typed(entry.value, scope) for name, entry in node.entries.items()}
    if len(labels) > _MOST_LABELS:
        raise Refused(f"has {len(labels)} labels", f"use at most {_MOST_LABELS}")
    rule = "use at most 63 lower-case letters, digits, `_` and `-`"
    for name, value in labels.items():
        if not (name[:1].isalpha() and _fits_a_label(name)):
            raise Refused(f"{quoted(name)} is not a label's name", f"{rule}, a letter first")
        if name.startswith(_OUR_LABEL):
            raise Refused(f"names that start with {_OUR_LABEL} are reserved", "choose another")
        if not _fits_a_label(value):
            raise Refused(f"{quoted(value)} is not a label's value", rule)
    return labels


MACHINE_TYPES = Form(_machine_types, one_or_more(TEXT))
REGISTRY = scalar(_registry)
ZONES = words(scalar(_zone))
FILESTORE = scalar(_filestore)
LABELS = Form(_labels, {"type": "object", "additionalProperties": TEXT})
