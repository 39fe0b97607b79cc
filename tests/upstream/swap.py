"""A pytest plugin that points scikit-learn's own model-selection tests at foldwise.

pytest -p tests.upstream.swap --pyargs sklearn.model_selection.tests.test_search
"""

import pytest
import sklearn.feature_selection
import sklearn.model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401

import foldwise
from foldwise._search.base import EngineSearch
from tests.upstream.exceptions import EXCEPTIONS

OURS = {
    name: getattr(foldwise, name)
    for module in (sklearn.model_selection, sklearn.feature_selection)
    for name in module.__all__
    if name in foldwise.__all__ and getattr(foldwise, name).__module__.startswith("foldwise")
}


def pytest_configure():
    # Not on import: our own test run imports this file, and must compare with the real thing.
    foldwise.patch_sklearn()
    sklearn.model_selection._search.BaseSearchCV = EngineSearch


def pytest_collection_modifyitems(items):
    for item in items:
        swapped = OURS.keys() & vars(item.module).keys()
        assert swapped, f"{item.module.__name__} uses none of our names"
        assert all(vars(item.module)[name] is OURS[name] for name in swapped)
        reason = EXCEPTIONS.get(item.name) or EXCEPTIONS.get(item.originalname)
        if reason:
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
