"""Puts foldwise's searches and functions in place of scikit-learn's own."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Self

import foldwise

_NAMES = {
    "sklearn.model_selection": """
        GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV cross_val_predict
        cross_val_score cross_validate learning_curve permutation_test_score validation_curve
        """,
    "sklearn.feature_selection": "RFECV SequentialFeatureSelector",
}
# These use the names themselves, or set them. Imported first, they keep scikit-learn's own.
_IMPORTED_FIRST = (
    "calibration",
    "covariance",
    "ensemble",
    "experimental.enable_halving_search_cv",
    "feature_selection",
    "linear_model",
    "multioutput",
)

_originals: dict[tuple[ModuleType, str], object] = {}


class _Restore:
    """A context whose end brings back the state before a call."""

    def __init__(self, undo: Callable[[], object]) -> None:
        self._undo = undo

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._undo()

    def __repr__(self) -> str:
        return f"<scikit-learn is {'' if _originals else 'not '}patched>"


def patch_sklearn() -> _Restore:
    """Make scikit-learn's searches, validation functions and cross-validated selectors foldwise's.

    Call it before the imports that are to gain: a module that has already run
    ``from sklearn.model_selection import GridSearchCV`` keeps what it got.

    Returns
    -------
    context manager
        In a ``with`` statement, the patch lasts to the end of the block.

    See Also
    --------
    unpatch_sklearn : Undoes it.

    Examples
    --------
    >>> with patch_sklearn():
    ...     from sklearn.model_selection import GridSearchCV
    >>> GridSearchCV is foldwise.GridSearchCV
    True
    """
    if _originals:
        return _Restore(patch_sklearn)
    for name in _IMPORTED_FIRST:
        importlib.import_module(f"sklearn.{name}")
    # All of ours are loaded before any is put in place, since they extend the originals.
    ours = {
        (importlib.import_module(module), name): getattr(foldwise, name)
        for module, names in _NAMES.items()
        for name in names.split()
    }
    for (module, name), value in ours.items():
        _originals[module, name] = getattr(module, name)
        setattr(module, name, value)
    return _Restore(unpatch_sklearn)


def unpatch_sklearn() -> _Restore:
    """Give scikit-learn its own names back. A module that has imported foldwise's keeps them.

    Returns
    -------
    context manager
        In a ``with`` statement, any patch returns at the end of the block.

    See Also
    --------
    patch_sklearn : What this undoes.

    Examples
    --------
    >>> with patch_sklearn(), unpatch_sklearn():
    ...     from sklearn.model_selection import GridSearchCV
    >>> GridSearchCV is foldwise.GridSearchCV
    False
    """
    undo = patch_sklearn if _originals else unpatch_sklearn
    while _originals:
        (module, name), value = _originals.popitem()
        setattr(module, name, value)
    return _Restore(undo)
