"""Compares a rule's outputs and estimators with plain fits, down to their layout in memory."""

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.model_selection import ParameterGrid
from sklearn.utils import _safe_indexing

from foldwise.sharing import Spec, Terms, Training
from foldwise.sharing.registry import ParameterValidator, rule_for

# An address.
_IGNORED = {"_stop_words_id"}


def assert_identical(ours, theirs, where="value"):
    """Assert that two objects have the same type and the same contents, recursively."""
    assert type(ours) is type(theirs), where
    if issparse(theirs):
        assert ours.shape == theirs.shape, where
        for part in ("data", "indices", "indptr"):
            assert_identical(getattr(ours, part), getattr(theirs, part), f"{where}.{part}")
    elif isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    elif isinstance(theirs, pd.Index):
        pd.testing.assert_index_equal(ours, theirs)
    elif isinstance(theirs, np.ndarray):
        _assert_same_array(ours, theirs, where)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs.keys() - _IGNORED:
            assert_identical(ours[key], theirs[key], f"{where}.{key}")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), where
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_identical(*pair, f"{where}[{at}]")
    else:
        _assert_same_object(ours, theirs, where)


def _assert_same_array(ours, theirs, where):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
    if theirs.dtype == object:
        assert_identical(ours.tolist(), theirs.tolist(), where)
    else:
        np.testing.assert_array_equal(ours, theirs, err_msg=where)
    if theirs.ndim == 2 and min(theirs.shape) > 1:
        assert ours.strides == theirs.strides, where


def _assert_same_object(ours, theirs, where):
    library = type(theirs).__module__.partition(".")[0]
    if isinstance(theirs, np.random.RandomState):
        assert_identical(ours.get_state(), theirs.get_state(), where)
    elif isinstance(theirs, np.random.Generator):
        assert ours.bit_generator.state == theirs.bit_generator.state, where
    elif type(theirs).__name__ == "Tree":
        assert_identical(ours.__getstate__(), theirs.__getstate__(), where)
    elif library == "xgboost" and hasattr(theirs, "save_raw"):
        assert ours.save_raw() == theirs.save_raw(), where
    elif library == "lightgbm" and hasattr(theirs, "model_to_string"):
        assert ours.model_to_string() == theirs.model_to_string(), where
    elif hasattr(theirs, "get_params") or (library == "sklearn" and hasattr(theirs, "__dict__")):
        assert_identical(vars(ours), vars(theirs), where)
    elif not callable(theirs) and library not in ("sklearn", "_loss"):
        assert ours == theirs or (ours != ours and theirs != theirs), where


def assert_served(estimator, grid, X, y=None, **fit_params):
    """Assert that a grid is served as plain fits would be; return the number of batches."""
    rule, terms = rule_for(type(estimator)), Terms(needs_estimators=True)
    rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
    train, X_test = rows[rows % 4 > 0], _safe_indexing(X, rows[::4])
    fit_params = {name: value[train] for name, value in fit_params.items()}
    X, y = _safe_indexing(X, train), None if y is None else _safe_indexing(y, train)
    training, groups, n_batches = Training(X, y, fit_params, terms=terms), {}, 0
    for params in ParameterGrid(grid):
        spec = Spec(estimator, params)
        ParameterValidator().check(rule, spec)
        groups.setdefault(rule.group(spec, terms), []).append(spec)
    for specs in groups.values():
        batches = list(rule.fit(specs, training))
        assert sorted(at for batch in batches for at in batch.members) == list(range(len(specs)))
        n_batches += len(batches)
        for batch in batches:
            for position, member in enumerate(batch.members):
                _assert_member(batch, position, specs[member], training, X_test, rule.transforms)
    return n_batches


def _assert_member(batch, position, spec, training, X_test, transforms):
    plain, where = spec.build(), str(spec.overrides)
    if transforms:
        expected = plain.fit_transform(training.X, training.y)
        assert_identical(batch.transformed(position), expected, f"{where} fit_transform")
        methods = ["transform"]
    else:
        plain.fit(training.X, training.y, **training.fit_params)
        methods = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
    model = batch.estimator(position)
    assert_identical(model, plain, where)
    for method in (name for name in methods if hasattr(plain, name)):
        with np.errstate(divide="ignore"):
            expected = getattr(plain, method)(X_test)
            assert_identical(batch.respond(method, X_test)[position], expected, f"{where} {method}")
            assert_identical(getattr(model, method)(X_test), expected, f"{where} own {method}")
