"""From a table and a target to a fitted model, an honest score and a report.

`select`, `Study`, `Model` and `load_model` are imported from `foldwise` itself. The names here load
on first use, so that a command which only reads a table does not import scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldwise.study._api import prepare
    from foldwise.study._problem.problem import StudyProblem
    from foldwise.study._settings import Finding

__all__ = ["Finding", "StudyProblem", "prepare"]
_HOMES = {"Finding": "_settings", "StudyProblem": "_problem.problem", "prepare": "_api"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
