"""One split's rows: cut from the data, passed through steps, and lent to estimators."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils import _safe_indexing

from foldwise._sklearn import cut_params, get_namespace_and_device, safe_split
from foldwise.engine.request import Caught, Data, Split
from foldwise.engine.stages import Path


@dataclass(slots=True)
class Rows:
    """Some rows, with the scorer's keywords cut to match."""

    X: Any
    y: Any
    score_params: Mapping[str, Any]
    # What the metrics have worked out about `y`; later steps leave it valid.
    memo: dict[str, Any] = field(default_factory=dict)

    def with_X(self, X: Any) -> "Rows":
        """Return the same rows, described by other features."""
        return Rows(X, self.y, self.score_params, self.memo)


class Spent(NamedTuple):
    """The seconds that steps took in all, each candidate's part in them, and their warnings."""

    elapsed: float = 0.0
    fit_time: float = 0.0
    score_time: float = 0.0
    warnings: tuple[Caught, ...] = ()


@dataclass(slots=True)
class Fold:
    """A split's rows, as they are after the pipeline steps so far.

    Attributes
    ----------
    X, y, fit_params : object
        What the next stage is fitted on.
    test, train : Rows or None
        What is scored. After a step, ``train.X`` need not be `X`: a target encoder's
        ``transform`` differs from its ``fit_transform``, and a sampler acts in ``fit`` alone.
    steps : tuple
        The fitted steps, if whole estimators are wanted.
    spent : Spent
        What the steps so far have cost.
    """

    X: Any
    y: Any
    fit_params: Mapping[str, Any]
    test: Rows | None = None
    train: Rows | None = None
    steps: tuple[tuple[Path, Any], ...] = ()
    spent: Spent = field(default_factory=Spent)

    @property
    def nbytes(self) -> int:
        """Roughly the memory held."""
        scored = [rows.X for rows in (self.test, self.train) if rows and rows.X is not self.X]
        return sum(map(count_bytes, [self.X, self.y, *scored]))

    def copy(self) -> "Fold":
        """Return a fold that an estimator may overwrite."""
        X = private_copy(self.X)
        test, train = (
            rows and rows.with_X(X if rows.X is self.X else private_copy(rows.X))
            for rows in (self.test, self.train)
        )
        params = {name: _copy_if_array(value) for name, value in self.fit_params.items()}
        return Fold(X, private_copy(self.y), params, test, train, self.steps, self.spent)


def cut_fold(data: Data, split: Split, pairwise: Any, train_scores: bool) -> Fold:
    """Cut a split's rows from the data. `pairwise` is an estimator that takes a kernel, or None."""
    if split.train is None:
        return Fold(data.X, data.y, data.fit_params)
    train, test = _as_indices(data.X, split.train), _as_indices(data.X, split.test)
    y = data.y if split.y_order is None else _safe_indexing(data.y, split.y_order)

    def cut(rows: Any, columns: Any) -> tuple[Any, Any]:
        if pairwise is not None:
            return safe_split(pairwise, data.X, y, rows, columns)  # type: ignore[no-any-return]
        return _take(data.X, rows), None if y is None else _take(y, rows)

    def params(given: Mapping[str, Any], rows: Any) -> Mapping[str, Any]:
        return cut_params(data.X, given, rows) if given else {}

    fold = Fold(*cut(train, None), params(data.fit_params, train))
    fold.test = Rows(*cut(test, train), params(data.score_params, test))
    if train_scores:
        fold.train = Rows(fold.X, fold.y, params(data.score_params, train))
    return fold


def private_copy(value: Any) -> Any:
    """Copy `value` with its layout in memory, on which the last bits of results depend."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.copy(order="K")
    if scipy.sparse.issparse(value):
        return value.copy()
    # A data frame's own copy() regroups its columns.
    return pickle.loads(pickle.dumps(value, protocol=5))


def count_bytes(value: Any) -> int:
    """Return roughly the size of an array, a frame or a list, in constant time."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if scipy.sparse.issparse(value):
        return 12 * int(value.nnz)
    if hasattr(value, "shape"):
        return 8 * int(np.prod(value.shape))
    return 8 * len(value) if isinstance(value, list) else 0


def _copy_if_array(value: Any) -> Any:
    return value.copy(order="K") if isinstance(value, np.ndarray) else value


def _as_indices(X: Any, rows: Any) -> Any:
    if not get_config()["array_api_dispatch"]:
        return np.asarray(rows)
    namespace, _, device = get_namespace_and_device(X)
    return namespace.asarray(rows, device=device)


def _take(values: Any, rows: Any) -> Any:
    if type(values) is np.ndarray and values.flags.c_contiguous and rows.dtype == np.intp:
        return values.take(rows, axis=0)
    return _safe_indexing(values, rows)
