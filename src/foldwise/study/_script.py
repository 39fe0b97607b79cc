"""Writes the Python that fits a study's winner again. Every value in it goes through `repr`."""

import dataclasses
import inspect
import math
import sys
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from foldwise._search.routing import weight_keyword
from foldwise._utils.typing import Params
from foldwise.study._problem.problem import StudyProblem
from foldwise.tables._options import ReadOptions

_WIDTH = 88
# These settings shape only the comparison, so `prepare` does not take them.
_COMPARISON_SETTINGS = ("models", "config", "test_size", "max_time")


def write_script(
    path: str | None, reading: ReadOptions, problem: StudyProblem, pipeline: Pipeline
) -> str:
    """Return a script that reads the file at `path`, or a data frame, and fits the pipeline."""
    writer = _Writer()
    keywords = {
        name: value
        for name, value in _non_default_arguments(problem.settings).items()
        if name not in _COMPARISON_SETTINGS
    }
    if reading != ReadOptions():
        keywords["reading"] = reading
    arguments = ["frame" if path is None else ascii(path), *writer.write_keywords(keywords, 1)]
    weights = "" if problem.weights is None else f", {weight_keyword(pipeline)}=problem.weights"
    body = [
        f"problem = {_wrap('prepare(', arguments, ')', 0)}",
        "",
        f"pipeline = {writer.write(pipeline)}",
        f"pipeline.fit(problem.X, problem.y{weights})",
    ]
    if problem.labels:
        body.append("# The pipeline predicts positions in problem.labels.")
    writer.imports.add(("foldwise.study", "prepare"))
    by_module = groupby(sorted(writer.imports), key=lambda pair: pair[0])
    imports = [f"from {home} import {', '.join(n for _, n in pairs)}" for home, pairs in by_module]
    return "\n".join([*imports, "", *body, ""])


class _Writer:
    def __init__(self) -> None:
        self.imports: set[tuple[str, str]] = set()

    def write(self, value: Any, depth: int = 0) -> str:
        """Return an expression for an estimator, a dataclass or plain data."""
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, list | tuple):
            items = [self.write(item, depth + 1) for item in value]
            ends = "[]" if isinstance(value, list) else "()" if len(items) != 1 else ("(", ",)")
            return _wrap(ends[0], items, ends[1], depth)
        if hasattr(value, "get_params") or dataclasses.is_dataclass(value):
            items = self.write_keywords(_non_default_arguments(value), depth + 1)
            return _wrap(self._import(type(value)) + "(", items, ")", depth)
        return repr(value)

    def write_keywords(self, keywords: Params, depth: int) -> list[str]:
        """Return ``name=expression`` for each keyword."""
        return [f"{name}={self.write(value, depth)}" for name, value in keywords.items()]

    def _import(self, cls: type) -> str:
        """Import a class from the shortest path that offers it, and return its name."""
        parts = cls.__module__.split(".")
        homes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        home = next(h for h in homes if getattr(sys.modules[h], cls.__name__, None) is cls)
        self.imports.add((home, cls.__name__))
        return cls.__name__


def _non_default_arguments(value: Any) -> dict[str, Any]:
    """Return the constructor's arguments that are not at their defaults."""
    given = value.get_params(deep=False) if hasattr(value, "get_params") else vars(value)
    parameters = inspect.signature(type(value)).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    return {name: v for name, v in given.items() if repr(v) != repr(defaults.get(name))}


def _wrap(opening: str, items: list[str], closing: str, depth: int) -> str:
    line = opening + ", ".join(items) + closing
    if "\n" not in line and len(line) + 4 * depth < _WIDTH - 10:
        return line
    inner = "    " * (depth + 1)
    lines: list[str] = []
    for item in items:
        # Names of columns share lines.
        if lines and item[0] in "'\"" and len(inner + lines[-1] + item) < _WIDTH - 3:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    rows = "".join(f"{inner}{line}\n" for line in lines)
    return f"{opening}\n{rows}{'    ' * depth}{closing[-1]}"
