"""Checks a request's parameters and body against its method's discovery document."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gcp.emulator.errors import ApiError, Json, invalid, required
from gcp.emulator.rest.discovery import Method
from gcp.emulator.timeline import parse_rfc3339

_INTEGER_RANGES = {
    "int32": range(-(2**31), 2**31),
    "uint32": range(2**32),
    "int64": range(-(2**63), 2**63),
    "uint64": range(2**64),
}


def decode_base64(text: str) -> bytes:
    """Google takes either alphabet, with or without padding."""
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


def parse_duration(text: str) -> float:
    if not re.fullmatch(r"-?\d+(\.\d{1,9})?s", text):
        raise ValueError(f"{text!r} is no duration")
    return float(text[:-1])


_TEXT_FORMATS: dict[str, Callable[[str], object]] = {
    "byte": decode_base64,
    "google-duration": parse_duration,
    "google-datetime": parse_rfc3339,
    "date-time": parse_rfc3339,
}


def check_parameters(
    method: Method, in_path: Mapping[str, str], query: Mapping[str, Sequence[str]]
) -> Json:
    """All parameters, with integers and booleans converted."""
    specs = {**method.document["parameters"], **method.spec.get("parameters", {})}
    if method.spec.get("supportsMediaDownload"):
        specs["alt"] = {**specs["alt"], "enum": ["json", "media"]}
    values = {name: _parameter(name, text, specs[name]) for name, text in in_path.items()}
    for name, texts in query.items():
        spec = specs.get(name)
        if spec is None or spec["location"] != "query":
            raise ApiError(400, f"{method.id} has no query parameter '{name}'.", "invalidParameter")
        if len(texts) > 1 and not spec.get("repeated"):
            raise invalid(name, texts, "It may be given only once.")
        converted = [_parameter(name, text, spec) for text in texts]
        values[name] = converted if spec.get("repeated") else converted[0]
    for name, spec in specs.items():
        if spec.get("required") and name not in values:
            raise required(name)
    return values


def check_body(method: Method, body: object) -> Json:
    """The body without its nulls, and as Google would send it: a number of 64 bits is text."""
    if "request" not in method.spec:
        if body:
            raise ApiError(400, f"{method.id} takes no request body.")
        return {}
    checked: Json = check_value(method, "resource", body, method.spec["request"])
    return checked


def check_value(method: Method, where: str, value: Any, schema: Json) -> Any:
    if "$ref" in schema:
        schema = method.document["schemas"][schema["$ref"]]
    if schema["type"] == "object":
        return _object(method, where, value, schema)
    if schema["type"] == "array":
        if not isinstance(value, list):
            raise invalid(where, value, "Expected a list.")
        # The documents put the pattern for a list's items on the list.
        each = schema["items"] | ({"pattern": schema["pattern"]} if "pattern" in schema else {})
        return [
            check_value(method, f"{where}[{index}]", item, each) for index, item in enumerate(value)
        ]
    checked = _scalar(where, value, schema)
    return str(checked) if schema["type"] == "string" else checked


def _object(method: Method, where: str, value: object, schema: Json) -> Json:
    if not isinstance(value, dict):
        raise invalid(where, value, "Expected an object.")
    properties = schema.get("properties", {})
    checked = {}
    for name, item in value.items():
        spec = properties.get(name) or schema.get("additionalProperties")
        if spec is None:
            raise ApiError(
                400,
                f"Invalid JSON payload received. Unknown name \"{name}\" at '{where}': "
                "Cannot find field.",
            )
        if item is not None:
            checked[name] = check_value(method, f"{where}.{name}", item, spec)
    # Storage marks fields that its clients may send as parameters instead.
    if method.service == "compute":
        for name, spec in properties.items():
            if name not in checked and method.id in spec.get("annotations", {}).get("required", ()):
                raise required(f"{where}.{name}")
    return checked


def _parameter(name: str, text: str, spec: Json) -> Any:
    if spec["type"] == "boolean":
        return _scalar(name, {"true": True, "false": False}.get(text.lower(), text), spec)
    return _scalar(name, text, spec)


def _scalar(where: str, value: Any, spec: Json) -> Any:
    kind, form = spec["type"], spec.get("format", "")
    if kind == "any":
        return value
    if kind == "integer" or form in _INTEGER_RANGES:
        return _integer(where, value, spec)
    if type(value) not in {"string": (str,), "boolean": (bool,), "number": (int, float)}[kind]:
        raise invalid(where, value, f"Expected a {kind}.")
    if "enum" in spec and value not in spec["enum"]:
        raise invalid(where, value, f"Must be one of {', '.join(spec['enum'])}.")
    if "pattern" in spec and not re.fullmatch(spec["pattern"], value):
        raise invalid(where, value, f"Must be a match of regex '{spec['pattern']}'")
    if form in _TEXT_FORMATS:
        try:
            _TEXT_FORMATS[form](value)
        except ValueError:
            # The value is left out, since it may be a secret.
            raise ApiError(400, f"Invalid value at '{where}': expected {form}.") from None
    return value


def _integer(where: str, value: object, spec: Json) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", str(value)):
        raise invalid(where, value, "Expected an integer.")
    number = int(str(value))
    allowed = _INTEGER_RANGES[spec.get("format", "int64")]
    low, high = int(spec.get("minimum", allowed[0])), int(spec.get("maximum", allowed[-1]))
    if not low <= number <= high:
        raise invalid(where, value, f"Must be between {low} and {high}.")
    return number
