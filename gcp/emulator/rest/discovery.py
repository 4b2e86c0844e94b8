"""Finds the method that a URL means, in the documents that google-api-python-client ships."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from googleapiclient.discovery_cache import get_static_doc

from gcp.emulator.errors import Json

_DOCUMENTS_BY_ROOT = {
    "compute": ("compute.v1",),
    "storage": ("storage.v1",),
    "v1": (
        "secretmanager.v1",
        "cloudscheduler.v1",
        "serviceusage.v1",
        "cloudresourcemanager.v1",
        "artifactregistry.v1",
        "iam.v1",
    ),
}
_MEDIA_ROOTS = {"upload": "supportsMediaUpload", "download": "supportsMediaDownload"}


@dataclass(frozen=True, eq=False)
class Method:
    document: Json
    spec: Json
    segments: tuple[str, ...]

    @property
    def id(self) -> str:
        return str(self.spec["id"])

    @property
    def service(self) -> str:
        return self.id.partition(".")[0]

    def path_parameters(self, path: str) -> dict[str, str]:
        template = re.escape(self.document["servicePath"] + self.spec["path"])
        template = re.sub(r"\\\{\\\+(\w+)\\\}", r"(?P<\1>.+)", template)
        template = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", template)
        found = re.search(f"/{template}$", path)
        return {name: unquote(text) for name, text in (found.groupdict() if found else {}).items()}

    def fit(self, segments: list[str]) -> int:
        """How many characters of the template match literally, or -1 if it does not match."""
        literal = 0
        for wanted, given in zip(self.segments, segments, strict=True):
            fixed = wanted.rpartition("}")[2]
            if wanted == fixed:
                if given != fixed:
                    return -1
            elif not given.endswith(fixed) or given == fixed:
                return -1
            literal += len(fixed)
        return literal


def find_method(verb: str, path: str, preferred: Container[str]) -> Method | None:
    """Several services share the paths under /v1, so a tie goes to a `preferred` id."""
    segments = path.split("/")[1:]
    needs = _MEDIA_ROOTS.get(segments[0]) if segments else None
    if needs:
        del segments[0]
    if not segments:
        return None
    fitting = [
        (fit, method)
        for name in _DOCUMENTS_BY_ROOT.get(segments[0], ())
        for method in _index(name).get((verb, len(segments)), ())
        if (fit := method.fit(segments)) >= 0 and (not needs or method.spec.get(needs))
    ]
    if not fitting:
        return None
    return max(fitting, key=lambda pair: (pair[0], pair[1].id in preferred))[1]


def compute_methods() -> list[str]:
    return [method.id for methods in _index("compute.v1").values() for method in methods]


@functools.cache
def _index(name: str) -> dict[tuple[str, int], list[Method]]:
    document = json.loads(get_static_doc(*name.split(".")))
    index = defaultdict(list)
    for spec in _methods_below(document):
        segments = tuple((document["servicePath"] + spec.get("flatPath", spec["path"])).split("/"))
        index[spec["httpMethod"], len(segments)].append(Method(document, spec, segments))
    return dict(index)


def _methods_below(resource: Json) -> Iterator[Json]:
    yield from resource.get("methods", {}).values()
    for child in resource.get("resources", {}).values():
        yield from _methods_below(child)
