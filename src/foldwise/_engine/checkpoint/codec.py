"""Results as JSON, the values of checkpoint format 1. Reading one runs and imports no code."""

import base64
import json
import sys
from typing import Any

import numpy as np

from foldwise._engine.request import CapturedWarning, FitResult

OUTPUTS = ("test", "train", "predictions", "inspection")
_FIELDS = (*OUTPUTS, "fit_time", "score_time")


class Unstorable(Exception):
    """A value has no exact form in JSON; its fit is made again next time."""


def write_result(fit_result: FitResult, run_id: str) -> bytes:
    """Return the record of a fit that succeeded, with the ID of the run that made it."""
    record = {name: encode(getattr(fit_result, name)) for name in _FIELDS} | {"run": run_id}
    record["warnings"] = [
        [category.__module__, category.__name__, *rest] for category, *rest in fit_result.warnings
    ]
    return json.dumps(record).encode()


def read_result(text: bytes, candidate: int, split: int) -> tuple[FitResult, str]:
    """Return a record's result, numbered as in the current round, and the ID of its run."""
    record = json.loads(text)
    fit_result = FitResult(candidate, split, **{name: decode(record[name]) for name in _FIELDS})
    fit_result.warnings = tuple(
        CapturedWarning(_find_category(module, name), *rest)
        for module, name, *rest in record["warnings"]
    )
    return fit_result, record["run"]


def encode(value: object) -> Any:
    """Convert numbers, strings and arrays, also in lists and dictionaries, to JSON's types."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: encode(item) for key, item in value.items()}}
    if type(value) is np.ndarray and value.dtype.kind in "biufUSO":
        holds_objects = value.dtype == object
        data = (
            encode(value.ravel().tolist())
            if holds_objects
            else base64.b64encode(value.tobytes()).decode()
        )
        return {"dtype": value.dtype.str, "shape": list(value.shape), "data": data}
    raise Unstorable(type(value).__name__)


def decode(value: Any) -> Any:
    """Undo `encode`."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "dict" in value:
        return {key: decode(item) for key, item in value["dict"].items()}
    if np.dtype(value["dtype"]) == object:
        return np.fromiter(decode(value["data"]), dtype=object).reshape(value["shape"])
    flat = np.frombuffer(base64.b64decode(value["data"]), value["dtype"])
    return flat.reshape(value["shape"]).copy()


def _find_category(module: str, name: str) -> type[Warning]:
    """Return the class of a stored warning if it is already imported, or else `UserWarning`."""
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if isinstance(found, type) and issubclass(found, Warning) else UserWarning
