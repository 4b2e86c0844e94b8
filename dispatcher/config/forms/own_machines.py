"""The forms of `hosts`, `ssh_options` and `slurm`."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from dispatcher.config.findings import Refused, Scope, quoted
from dispatcher.config.forms import quantities
from dispatcher.config.forms.basic import (
    ANY_SCALAR,
    AS_TYPED,
    TEXT,
    Form,
    among,
    named,
    object_with,
    one_or_list,
    scalar,
    table_of,
    words,
)
from dispatcher.config.syntax.nodes import Node, Scalar, Table, is_null, listed
from measurer.shared.cpu_lists import format_cpus, parse_cpus

_MOST_HOSTS = 200


class Host(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An item of `hosts`."""

    host: str  # as `ssh` takes it
    cpus: str | None = None  # such as 0-3,8
    python: str | None = None


class Slurm(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The value of `slurm`, which describes one job."""

    partition: str | None = None
    time: float | None = None
    cores: int | None = None
    options: tuple[str, ...] = ()


def destination(text: str) -> str:
    if text.startswith("-"):
        raise Refused(
            f"{quoted(text)} is an option, not a host", "put options for ssh in `ssh_options`"
        )
    if port := re.fullmatch(r"[^:/]+:([0-9]+)", text):
        raise Refused(
            f"ssh does not take :{port[1]} as a port in {quoted(text)}", f"write ssh://{text}"
        )
    # ssh pastes the name into a ProxyCommand, which a shell then reads.
    if len(text) > 255 or not re.fullmatch(r"[\w.:@%+/=\[\]-]+", text) or "@-" in text:
        raise Refused(
            f"{quoted(text)} is not a host", "write one such as lab1, me@lab1 or ssh://me@lab1:2222"
        )
    return text


def _cpus(node: Node, scope: Scope) -> str:
    try:
        text = ",".join(scalar(str).read(item, scope) for item in listed(node))
        return format_cpus(parse_cpus(text))
    except ValueError as error:
        problem, _, remedy = str(error).rpartition("; ")
        raise Refused(problem, remedy) from None


def _arguments(node: Node, scope: Scope) -> tuple[str, ...]:
    """A list is taken word for word, and one text is split as a shell would split it."""
    if not isinstance(node, Scalar):
        return tuple(AS_TYPED.read(item, scope) for item in listed(node))
    try:
        return tuple(shlex.split(AS_TYPED.read(node, scope)))
    except ValueError:
        raise Refused("a quote stays open", "close it, or write a list of arguments") from None


def _job_time(node: Node, scope: Scope) -> float:
    if isinstance(node, Scalar) and re.fullmatch(r"[0-9._]+", node.text):
        raise Refused(
            f"{quoted(node.text)} has no unit: sbatch means minutes, and other keys mean seconds",
            "add one, as in 30m or 4h",
        )
    return quantities.DURATION.read(node, scope)


ARGUMENTS = Form(_arguments, one_or_list(ANY_SCALAR))
_HOST_KEYS: dict[str, Form[Any]] = {
    "host": scalar(destination),
    "cpus": Form(_cpus, one_or_list(TEXT)),
    "python": scalar(str),
}
_SLURM_KEYS: dict[str, Form[Any]] = {
    "partition": scalar(str),
    "time": Form(_job_time, quantities.DURATION.schema),
    "cores": quantities.CORES,
    "options": ARGUMENTS,
}


def _fields(table: Table, scope: Scope, forms: Mapping[str, Form[Any]]) -> dict[str, Any]:
    read = {
        key: (scope / key).read(forms[key].read, node)
        for key, node in named(table.settings(), scope, among(*forms))
        if key in forms and not is_null(node)
    }
    return {key: value for key, value in read.items() if value is not None}


def _item(node: Node, scope: Scope) -> list[Host]:
    if not isinstance(node, Table):
        return [Host(host=each) for each in words(scalar(destination)).read(node, scope)]
    if "host" not in node.entries or is_null(node.entries["host"].value):
        raise Refused("this item names no host", "write it as in `{host: lab1, cpus: 0-15}`")
    fields = _fields(node, scope, _HOST_KEYS)
    return [Host(**fields)] if "host" in fields else []


def _hosts(node: Node, scope: Scope) -> tuple[Host, ...]:
    if not listed(node):
        raise Refused("the list is empty", "name a host, or remove the key")
    hosts: dict[str, Host] = {}
    for item in listed(node):
        for host in scope.read(_item, item) or ():
            if hosts.setdefault(host.host, host) != host:
                scope.add(item.place, f"{quoted(host.host)} is given twice", "keep one of them")
        if len(hosts) > _MOST_HOSTS:
            raise Refused(f"has more hosts than the limit of {_MOST_HOSTS}", "shorten it")
    return tuple(hosts.values())


def _slurm(node: Node, scope: Scope) -> Slurm:
    if isinstance(node, Scalar) and node.text.lower() in ("true", "yes"):
        return Slurm()
    table = table_of(node, "slurm: {partition: long, time: 4h}")
    return Slurm(**_fields(table, scope, _SLURM_KEYS))


def _schema(forms: Mapping[str, Form[Any]], *required: str) -> dict[str, Any]:
    keys = {key: {"anyOf": [form.schema, {"type": "null"}]} for key, form in forms.items()}
    return object_with(keys, *required)


HOSTS = Form(_hosts, one_or_list({"anyOf": [TEXT, _schema(_HOST_KEYS, "host")]}))
SLURM = Form(_slurm, {"anyOf": [_schema(_SLURM_KEYS), {"type": ["boolean", "string"]}]})
