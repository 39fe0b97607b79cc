"""Writes the Python that fits a study's winner again. Every value in it goes through `repr`."""

import dataclasses
import inspect
import math
import sys
from itertools import groupby
from typing import Any

import numpy as np

from foldwise._nested.inner_search import weight_keyword
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._settings import Settings
from foldwise.tables._options import ReadOptions

_WIDTH = 88
_SHAPE_ONLY_THE_COMPARISON = {"models": (), "config": None, "test_size": None, "max_time": None}


def write_script(
    path: str | None, reading: ReadOptions, problem: StudyProblem, pipeline: Any
) -> str:
    """Return a script that reads the file at `path`, or a data frame, and fits the pipeline."""
    writer = _Writer()
    settings: Settings = dataclasses.replace(problem.settings, **_SHAPE_ONLY_THE_COMPARISON)  # type: ignore[arg-type]
    source = "frame" if path is None else ascii(path)
    weights = "" if problem.weights is None else f", {weight_keyword(pipeline)}=problem.weights"
    body = [
        f"table = read_table({source}, {writer.write(reading)})",
        f"problem = build_problem(table, {writer.write(settings)})",
        "",
        f"pipeline = {writer.write(pipeline)}",
        f"pipeline.fit(problem.X, problem.y{weights})",
    ]
    if problem.labels:
        body.append("# The pipeline predicts positions in problem.labels.")
    writer.imports |= {
        ("foldwise.tables.table", "read_table"),
        ("foldwise.study._problem.build", "build_problem"),
    }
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
            items = [f"{name}={self.write(v, depth + 1)}" for name, v in _changed(value).items()]
            return _wrap(self._name(type(value)) + "(", items, ")", depth)
        return repr(value)

    def _name(self, kind: type) -> str:
        """Import a class from the shortest path that offers it."""
        parts = kind.__module__.split(".")
        homes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        home = next(h for h in homes if vars(sys.modules[h]).get(kind.__name__) is kind)
        self.imports.add((home, kind.__name__))
        return kind.__name__


def _changed(value: Any) -> dict[str, Any]:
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
