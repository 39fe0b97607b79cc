"""One split's rows: cut from the data, passed through steps, and copied for estimators."""

import pickle
from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils import _safe_indexing

from foldwise._compat import (
    _check_method_params,
    _safe_split,
    get_namespace_and_device,
    is_df_or_series,
)
from foldwise._engine.planning.pipeline_steps import StepPath
from foldwise._engine.request import CapturedWarning, Data, Split
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing.memory import count_bytes
from foldwise.sharing.spec import library_name


@dataclass(slots=True)
class ScoredRows:
    """Some rows, with the scorer's keywords cut to match."""

    X: MatrixLike
    y: ArrayLike
    score_params: Params
    # What the metrics have worked out about `y`; later steps leave it valid.
    memo: dict[str, Any] = field(default_factory=dict)

    def with_X(self, X: MatrixLike) -> ScoredRows:
        """Return the same rows, described by other features."""
        return ScoredRows(X, self.y, self.score_params, self.memo)

    def with_own_targets(self) -> ScoredRows:
        """Return the same rows with copies of what a metric is given, and so may overwrite."""
        return ScoredRows(self.X, private_copy(self.y), _copy_arrays(self.score_params))


class StepCosts(NamedTuple):
    """The seconds that steps took in all, each candidate's part in them, and their warnings."""

    elapsed: float = 0.0
    fit_time: float = 0.0
    score_time: float = 0.0
    warnings: tuple[CapturedWarning, ...] = ()


@dataclass(slots=True)
class Fold:
    """A split's rows, as they are after the pipeline steps so far.

    Attributes
    ----------
    X, y, fit_params : object
        What the next stage is fitted on.
    test, train : ScoredRows or None
        What is scored. After a step, ``train.X`` need not be `X`: a target encoder's
        ``transform`` differs from its ``fit_transform``, and a sampler acts in ``fit`` alone.
    steps : tuple
        The fitted steps, if whole estimators are wanted.
    step_costs : StepCosts
        What the steps so far have cost.
    groups : ndarray or None
        Those of the rows of `X`; empty once a sampler has changed the rows.
    memo : dict
        What rules have made of these very arrays. A copy starts without it.
    """

    X: MatrixLike
    y: ArrayLike
    fit_params: Params
    test: ScoredRows | None = None
    train: ScoredRows | None = None
    steps: tuple[tuple[StepPath, Any], ...] = ()
    step_costs: StepCosts = field(default_factory=StepCosts)
    groups: Array | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def nbytes(self) -> int:
        """Roughly the memory held."""
        scored = [rows.X for rows in (self.test, self.train) if rows and rows.X is not self.X]
        return sum(map(count_bytes, [self.X, self.y, *scored]))

    def copy(self) -> Fold:
        """Return a fold that an estimator may overwrite.

        As in scikit-learn, what it writes into the rows that it is fitted on shows in their score.
        """
        X, y = private_copy(self.X), private_copy(self.y)
        test, train = (rows and rows.with_own_targets() for rows in (self.test, self.train))
        for rows in filter(None, (test, train)):
            rows.X = X if rows.X is self.X else private_copy(rows.X)
        if train and self.train and self.train.y is self.y:
            train.y = y
        params = _copy_arrays(self.fit_params)
        return replace(self, X=X, y=y, fit_params=params, test=test, train=train)

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep the strides of a step's output, which pickling would make contiguous."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        values["X"] = X = _keeping_layout(self.X)
        for name in ("test", "train"):
            if rows := values[name]:
                kept = X if rows.X is self.X else _keeping_layout(rows.X)
                values[name] = ScoredRows(kept, rows.y, rows.score_params)
        return Fold, tuple(values.values())


def cut_fold(data: Data, split: Split, pairwise: Estimator | None, train_scores: bool) -> Fold:
    """Cut a split's rows from the data. `pairwise` is an estimator that takes a kernel, or None."""
    if split.train is None:
        return Fold(data.X, data.y, data.fit_params, groups=data.groups)
    if split.columns is not None:
        return _cut_columns(data, split, pairwise, train_scores)
    train, test = _as_indices(data.X, split.train), _as_indices(data.X, split.test)
    y = data.y if split.y_order is None else _safe_indexing(data.y, split.y_order)

    def cut(rows: Any, columns: Any) -> tuple[Any, Any]:
        if pairwise is not None:
            return _safe_split(pairwise, data.X, y, rows, columns)  # type: ignore[no-any-return]
        return _take(data.X, rows), None if y is None else _take(y, rows)

    def params(given: Params, rows: Any) -> Params:
        return _check_method_params(data.X, given, rows) if given else {}

    fold = Fold(*cut(train, None), params(data.fit_params, train))
    fold.groups = None if data.groups is None else data.groups[np.asarray(split.train)]
    fold.test = ScoredRows(*cut(test, train), params(data.score_params, test))
    if train_scores:
        fold.train = ScoredRows(fold.X, fold.y, params(data.score_params, train))
    return fold


def _cut_columns(data: Data, split: Split, pairwise: Estimator | None, train_scores: bool) -> Fold:
    """Cut some columns, laid out as a feature selector has them."""
    if is_df_or_series(data.X):  # Its layout depends on which is cut first.
        fold = cut_fold(data, split._replace(columns=None), pairwise, train_scores)
        fold.X = _safe_indexing(fold.X, split.columns, axis=1)
        for part in filter(None, (fold.test, fold.train)):
            part.X = _safe_indexing(part.X, split.columns, axis=1)
        return fold
    narrow = replace(data, X=data.X[:, split.columns])
    fold = cut_fold(narrow, split._replace(columns=None), pairwise, train_scores)
    if split.layout == "F" and scipy.sparse.issparse(fold.X):
        fold.X = fold.X.tocsc()
    elif split.layout == "F" and fold.test:
        fold.X, fold.test.X = np.asfortranarray(fold.X), np.asfortranarray(fold.test.X)
    return fold


def private_copy(value: Any) -> Any:
    """Copy `value` with its layout in memory, on which the last bits of results depend."""
    if isinstance(value, np.ndarray):
        if _is_strided(value):
            return _with_layout(value, value.strides, value.flags.writeable)
        copy = value.copy(order="K")
        copy.flags.writeable = value.flags.writeable
        return copy
    if scipy.sparse.issparse(value) or library_name(type(value)) == ("pandas", "Series"):
        return value.copy()
    # A data frame's own copy() regroups its columns.
    return value if value is None else pickle.loads(pickle.dumps(value, protocol=5))


def _is_strided(value: Any) -> bool:
    return type(value) is np.ndarray and not (value.flags.forc or value.dtype.hasobject)


def _with_layout(values: Any, strides: tuple[int, ...], writeable: bool) -> Any:
    reaches = [stride * (size - 1) for stride, size in zip(strides, values.shape, strict=True)]
    buffer = np.empty(sum(map(abs, reaches)) + values.itemsize, np.uint8)
    offset = -sum(reach for reach in reaches if reach < 0)
    copy = np.ndarray(values.shape, values.dtype, buffer, offset, strides)
    copy[...] = values
    copy.flags.writeable = writeable
    return copy


@dataclass
class _StridedArray:
    """Unpickles as the array, with its strides."""

    array: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_layout, (self.array, self.array.strides, self.array.flags.writeable)


def _keeping_layout(value: Any) -> Any:
    return _StridedArray(value) if _is_strided(value) else value


def _copy_arrays(params: Params) -> dict[str, Any]:
    """Copy what has been cut to a fold's rows. Other keywords are shared in scikit-learn too."""
    return {
        name: private_copy(value) if hasattr(value, "shape") else _copy_if_list(value)
        for name, value in params.items()
    }


def _copy_if_list(value: Any) -> Any:
    return list(value) if isinstance(value, list) else value


def _as_indices(X: MatrixLike, rows: Any) -> Any:
    if not get_config()["array_api_dispatch"]:
        return np.asarray(rows)
    namespace, _, device = get_namespace_and_device(X)
    return namespace.asarray(rows, device=device)


def _take(values: Any, rows: Any) -> Any:
    if type(values) is np.ndarray and values.flags.c_contiguous and rows.dtype == np.intp:
        return values.take(rows, axis=0)
    return _safe_indexing(values, rows)
