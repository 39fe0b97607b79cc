"""MLflow's autologging: a search is logged as scikit-learn's is, and the fits inside it are not.

MLflow replaces ``fit`` on each of scikit-learn's classes. It is never imported from here.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, wraps
from typing import Any, cast

from foldwise._utils.process_state import SharedContext

_UTILS = "mlflow.utils.autologging_utils"


@contextmanager
def without_autologging() -> Iterator[None]:
    """Within the block, MLflow logs no fit."""
    with _disabled() if _UTILS in sys.modules else nullcontext():
        yield


@SharedContext
@contextmanager
def _disabled() -> Iterator[None]:
    utils = sys.modules[_UTILS]
    # MLflow's own context ends by enabling it, whatever it found.
    with nullcontext() if utils._AUTOLOGGING_GLOBALLY_DISABLED else utils.disable_autologging():
        yield


def autologged[Fit: Callable[..., Any]](fit: Fit) -> Fit:
    """Give a search's ``fit`` the patch that MLflow has put on its base class, if there is one."""

    @wraps(fit)
    def call(search: Any, *args: Any, **kwargs: Any) -> Any:
        patches = map(_patch_on, type(search).__mro__) if _UTILS in sys.modules else ()
        patch = next(filter(None, patches), None)
        return (_patched(fit, *patch) if patch else fit)(search, *args, **kwargs)

    return cast(Fit, call)


def _patch_on(cls: type) -> tuple[str, Any] | None:
    """Return the integration and the function with which MLflow has patched this very class."""
    method = vars(cls).get("fit")
    if cls.__module__.startswith("sklearn.") and inspect.isfunction(method):
        found = inspect.getclosurevars(method).nonlocals
        if {"autologging_integration", "patch_function"} <= found.keys():
            return found["autologging_integration"], found["patch_function"]
    return None


@lru_cache(maxsize=8)
def _patched(fit: Callable[..., Any], integration: str, patch_function: Any) -> Any:
    holder = type("Search", (), {"fit": fit})
    sys.modules[_UTILS].safe_patch(integration, holder, "fit", patch_function)
    return vars(holder)["fit"]
