"""Writes the Python that repeats a study. Every value in it goes through `repr`."""

import dataclasses
import inspect
import math
import os
import sys
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from foldwise._utils.typing import Params
from foldwise.study._model import Model
from foldwise.study._problem.problem import StudyProblem
from foldwise.tables._options import ReadOptions

_WIDTH = 88


def write_script(
    path: str | None, reading: ReadOptions, problem: StudyProblem, model: Model, score: float
) -> str:
    """Return a script that runs the study again on the file at `path`, and spells out its model."""
    writer, settings = _Writer(), problem.settings
    keywords = _non_default_arguments(settings)
    keywords |= {"config": os.path.abspath(settings.config)} if settings.config else {}
    keywords |= {"reading": reading} if reading != ReadOptions() else {}
    table = [f"table = {os.path.abspath(path or '')!a}"]
    if path is None:
        table = [
            "# The study was given a data frame. Call it frame, or pass a file that holds it.",
            'table = frame if "frame" in globals() else argv[1]',
        ]
        writer.imports.add(("sys", "argv"))
    clock = ["# Where the time limit cuts it short, a run can differ."] * bool(settings.max_time)
    body = [
        *table,
        *clock,
        f"study = {_wrap('select(', ['table', *writer.write_keywords(keywords, 1)], ')', 0)}",
        "model, problem = study.model, study.problem",
        f'print("score", study.score)  # {score:.6g}',
        *[f'print("threshold", model.threshold)  # {model.threshold}'] * (len(model.labels) == 2),
        "",
        "# The same as model.pipeline, in plain scikit-learn, to take further.",
        f"pipeline = {writer.write(model.pipeline)}",
        *_fitting_lines(problem, model.is_blend),
    ]
    writer.imports.add(("foldwise", "select"))
    by_module = groupby(sorted(writer.imports), key=lambda pair: pair[0])
    imports = [f"from {home} import {', '.join(n for _, n in pairs)}" for home, pairs in by_module]
    return "\n".join([*imports, "", *body, ""])


def _fitting_lines(problem: StudyProblem, is_blend: bool) -> Iterator[str]:
    rows, weights = "problem.X, problem.y", "model__sample_weight=problem.weights"
    is_weighted = problem.weights is not None
    yield (
        f"pipeline.fit({rows}, {weights})"
        if is_weighted and not is_blend
        else f"pipeline.fit({rows})"
    )
    if is_weighted and is_blend:
        yield "for member in pipeline[0].estimators_:  # A vote cannot hand weights to a pipeline."
        yield f"    member.fit({rows}, {weights})"
    if problem.labels:
        yield "# It predicts positions in problem.labels, before calibration and any threshold."


class _Writer:
    def __init__(self) -> None:
        self.imports: set[tuple[str, str]] = set()

    def write(self, value: Any, depth: int = 0) -> str:
        """Return an expression for an estimator, a splitter, a dataclass or plain data."""
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, list | tuple):
            items = [self.write(item, depth + 1) for item in value]
            ends = "[]" if isinstance(value, list) else "()" if len(items) != 1 else ("(", ",)")
            return _wrap(ends[0], items, ends[1], depth)
        if isinstance(value, np.ufunc) or value is np.clip:
            self.imports.add(("numpy", value.__name__))
            return str(value.__name__)
        if (
            hasattr(value, "get_params")
            or hasattr(value, "get_n_splits")
            or dataclasses.is_dataclass(value)
        ):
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
    return {name: v for name, v in given.items() if not _is_same(v, defaults.get(name))}


def _is_same(value: Any, default: Any) -> bool:
    # The type comes first, since a pipeline's repr is slow.
    return type(value) is type(default) and repr(value) == repr(default)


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
