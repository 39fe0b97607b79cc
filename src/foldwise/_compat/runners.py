"""The private names that planning, checkpoints, runners and the capture of warnings use."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

from joblib import _parallel_backends

from foldwise._compat.attributes import PrivateAttribute

_check_method_params = PrivateAttribute("sklearn.pipeline.Pipeline", "_check_method_params")
_validate_params = PrivateAttribute("sklearn.pipeline.Pipeline", "_validate_params")
_validate_steps = PrivateAttribute("sklearn.pipeline.Pipeline", "_validate_steps")
_bit_generator = PrivateAttribute("numpy.random.RandomState", "_bit_generator")
_target = PrivateAttribute("threading.Thread", "_target")

# The variables of the module that `warnings.catch_warnings` saves and restores.
WARNINGS_STATE = ("filters", "showwarning", "_showwarnmsg_impl")
# Invalidates Python's record of the warnings that it has already shown.
_filters_mutated: Callable[[], None] = vars(warnings)["_filters_mutated"]
# The filters may belong to the context and not to the module.
_get_filters: Callable[[], list[Any]] = vars(warnings)["_get_filters"]


def lightgbm_library() -> Any:
    """Return LightGBM's C API if it has been imported and can cap its threads (from 4.2)."""
    library = getattr(sys.modules.get("lightgbm.basic"), "_LIB", None)
    return library if hasattr(library, "LGBM_SetMaxThreads") else None


__all__ = [
    "WARNINGS_STATE",
    "_bit_generator",
    "_check_method_params",
    "_filters_mutated",
    "_get_filters",
    "_parallel_backends",
    "_target",
    "_validate_params",
    "_validate_steps",
    "lightgbm_library",
]
