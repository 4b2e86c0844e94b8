"""The process that runs a `worker: module:Class`, whose protocol is `dispatcher.Worker`.

That process is what gets timed, so it imports as little as it can.
"""

import importlib
import json
import os
import sys
from typing import Any

METRICS_FILE = "metrics.json"
ERROR_FILE = "error.txt"


def load(name: str) -> Any:
    """Look among the inputs first, then among the installed packages."""
    sys.path.insert(0, os.getcwd())
    module, _, path = name.partition(":")
    found: Any = importlib.import_module(module)
    for attribute in path.split("."):
        if not hasattr(found, attribute):
            raise ImportError(f"{module} has no {path}")
        found = getattr(found, attribute)
    if not callable(getattr(found, "run", None)):
        raise ImportError(f"{name} has no method `run(self, params)`")
    return found


def _run(name: str) -> str:
    with open(os.environ["TRIAL_PARAMS"], "rb") as file:
        params = json.load(file)
    metrics = load(name)().run(params)
    if not isinstance(metrics, dict):
        raise TypeError(f"`run` must return a dict, not {type(metrics).__name__}")
    return json.dumps(metrics, default=_plain)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError(f"`run` returned a {type(value).__name__}, which JSON cannot hold")


def _write(folder: str, name: str, text: str) -> None:
    with open(os.path.join(folder, name), "w", encoding="utf-8", errors="replace") as file:
        file.write(text)


def main() -> None:
    name, folder, *options = sys.argv[1:]
    del sys.argv[1:]
    checking = options == ["--check"]
    try:
        if checking:
            load(name)
        else:
            _write(folder, METRICS_FILE, _run(name))
    except Exception as error:
        if not checking or isinstance(error, ImportError | SyntaxError):
            _write(folder, ERROR_FILE, f"{type(error).__name__}: {error}".removesuffix(": "))
        raise


if __name__ == "__main__":
    main()
