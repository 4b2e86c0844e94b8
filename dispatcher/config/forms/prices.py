"""`prices`: one number, or numbers by kind of VM, by machine type, or by both."""

import re
from collections.abc import Mapping

from dispatcher.config.findings import Scope, choose_from
from dispatcher.config.forms import quantities
from dispatcher.config.forms.basic import IGNORED_KEYS, Form, Schema, scalar
from dispatcher.config.syntax.nodes import Node, Table, is_null

# (machine type, kind) -> dollars. None stands for any.
PriceList = Mapping[tuple[str | None, str | None], float]

_KINDS = {
    "spot": "spot",
    "preemptible": "spot",
    "standard": "standard",
    "ondemand": "standard",
    "regular": "standard",
    "dispatcher": "dispatcher",
    "dispatchervm": "dispatcher",
}
_PRICE = scalar(quantities.hourly_dollars, {"type": ["number", "string"]})


def _read(node: Node, scope: Scope, machine: str | None, kind: str | None) -> PriceList:
    if is_null(node):
        return {}
    if not isinstance(node, Table) or (machine and kind):
        price = scope.read(_PRICE.read, node)
        return {} if price is None else {(machine, kind): price}
    prices: dict[tuple[str | None, str | None], float] = {}
    for key, entry in node.settings().items():
        word = re.sub(r"[-_ ]|per.hour$|usd|price|hourly", "", key.lower())
        if word in _KINDS and not kind:
            found = _read(entry.value, scope / key, machine, _KINDS[word])
        elif re.fullmatch(r"([a-z][0-9][a-z0-9]*|custom)(-[a-z0-9]+)+", key) and not machine:
            found = _read(entry.value, scope / key, key, kind)
        else:
            remedy = choose_from(key, dict.fromkeys(_KINDS.values()))
            (scope / key).add(entry.place, "is not a kind of VM or a machine type", remedy)
            continue
        if prices.keys() & found.keys():
            (scope / key).add(entry.place, "this price is given twice", "keep one of them")
        prices.update(found)
    return prices


def _schema(depth: int) -> Schema:
    price = {"type": ["number", "string", "null"]}
    if not depth:
        return price
    inner = _schema(depth - 1)
    kinds = dict.fromkeys(_KINDS.values(), inner) if depth == 2 else {}
    table = {"type": "object", "properties": kinds, "additionalProperties": inner, **IGNORED_KEYS}
    return {"anyOf": [price, table]}


PRICES: Form[PriceList] = Form(lambda node, scope: _read(node, scope, None, None), _schema(2))
