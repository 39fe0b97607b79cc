"""The estimator, and its choice of the rows to hold out."""

import copy
import warnings
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import Tags, _safe_indexing, assert_all_finite, column_or_1d, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from foldwise._compat import (
    HasMethods,
    Interval,
    StrOptions,
    _check_method_params,
    _fit_context,
)
from foldwise._early_stopping.boosters import Rows, limited_threads, seeded_clone, stopper_for
from foldwise._splitters import choose_splitter, ignores_groups, is_fold_count
from foldwise._utils.nesting import HoldsOutRows
from foldwise._utils.typing import Array, ArrayLike, Estimator, IntArray, MatrixLike

_VALIDATION_KEYWORDS = frozenset({"eval_set", "eval_X", "X_val"})


def _booster_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


class EarlyStopping(HoldsOutRows, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Stop a booster once its loss on some held-out training rows no longer improves.

    The rows are held out of those that ``fit`` is given: after a pipeline's steps, and inside each
    fold. They are stratified for a classifier. In foldwise's searches and validation functions they
    are whole groups if there are ``groups``, and the latest rows if the splits go forward in time.

    Parameters
    ----------
    estimator : estimator
        A classifier or regressor of XGBoost, LightGBM, CatBoost or scikit-learn's histogram
        boosting. Its own number of rounds is the limit, so set that high. Its own metric is used.
    cv : int or splitter, optional
        The test rows of the last split are held out. A number, 5 by default, stands for so many
        shuffled folds, and so holds out one row in that many.
    patience : int, default=50
        How many rounds without improvement end the fit.
    refit : bool or "best", default=False
        Whether to fit again on all the rows, for the rounds chosen. "best" does so only for the
        ``best_estimator_`` of one of foldwise's searches.
    random_state : int, RandomState or None, default=0
        Shuffles the folds, and seeds a histogram booster that has no seed.

    Attributes
    ----------
    estimator_ : estimator
        The fitted booster, which predicts with its best round.
    n_rounds_ : int
        The number of rounds chosen.
    classes_ : ndarray
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, if the booster keeps them.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import HistGradientBoostingRegressor
    >>> model = EarlyStopping(HistGradientBoostingRegressor(max_iter=5000), patience=10)
    >>> model.fit(*load_diabetes(return_X_y=True)).n_rounds_ < 100
    True
    """

    _parameter_constraints: ClassVar = {
        "estimator": [HasMethods("fit")],
        "cv": [Interval(Integral, 2, None, closed="left"), HasMethods("split"), None],
        "patience": [Interval(Integral, 1, None, closed="left")],
        "refit": ["boolean", StrOptions({"best"})],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Estimator,
        *,
        cv: Any = None,
        patience: int = 50,
        refit: bool | Literal["best"] = False,
        random_state: Any = 0,
    ) -> None:
        self.estimator, self.cv, self.patience = estimator, cv, patience
        self.refit, self.random_state = refit, random_state

    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike = None,
        groups: ArrayLike = None,
        **params: Any,
    ) -> Self:
        """Hold out some rows, and boost on the others until those stop improving.

        Parameters
        ----------
        X, y : array-like
            The rows and their target.
        sample_weight : array-like, optional
            Each row's weight, in the fit and in the held-out loss.
        groups : array-like, optional
            Rows of one group are held out together.
        **params : dict
            Further keywords for the booster's ``fit``, but no validation set.

        Returns
        -------
        self
            The fitted estimator.
        """
        stop = stopper_for(self.estimator)
        if given := _VALIDATION_KEYWORDS & params.keys():
            raise ValueError(f"EarlyStopping holds out its own rows. Leave out {min(given)}.")
        X, y, groups, sample_weight = indexable(X, self._check_target(y), groups, sample_weight)
        params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        train, held_out = (
            Rows(
                _safe_indexing(X, rows),
                _safe_indexing(y, rows),
                _check_method_params(X, params, rows),
            )
            for rows in self._split(X, y, groups)
        )
        model = seeded_clone(self.estimator, self.random_state)
        stopped = stop(model, train, held_out, self.patience)
        if stopped.n_rounds == stopped.n_run > 1:
            warnings.warn(
                f"{type(model).__name__} was still improving at its limit of {stopped.n_run} "
                "rounds. Allow it more, or raise its learning rate.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if self.refit and self.refit != "best":
            model = seeded_clone(self.estimator, self.random_state).set_params(**stopped.fixed)
            with limited_threads(model):
                model.fit(X, y, **params)
        self.estimator_, self.n_rounds_ = model, int(stopped.n_rounds)
        return self

    def predict(self, X: MatrixLike) -> Array:
        """Predict with the booster.

        Parameters
        ----------
        X : array-like
            The rows.

        Returns
        -------
        ndarray
            A label or a number for each.
        """
        predictions = self._call("predict", X)
        # CatBoost gives the labels of three or more classes as a column.
        return predictions.ravel() if is_classifier(self) else predictions

    @_booster_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the booster's probabilities.

        Parameters
        ----------
        X : array-like
            The rows.

        Returns
        -------
        ndarray
            A column for each of ``classes_``.
        """
        return self._call("predict_proba", X)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X, y : array-like
            The rows and their target.
        sample_weight : array-like, optional
            Each row's weight.

        Returns
        -------
        float
            Greater is better.
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def classes_(self) -> Array:
        """The booster's labels."""
        return np.asarray(self.estimator_.classes_)

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns."""
        return np.asarray(self.estimator_.feature_names_in_, dtype=object)

    @property
    def feature_importances_(self) -> Array:
        """The booster's importances, if it has any."""
        return np.asarray(self.estimator_.feature_importances_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(get_tags(self.estimator))
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "input_tags"):
            setattr(tags, name, getattr(inner, name))
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
        tags.target_tags.required = True
        return tags

    def _call(self, method: str, X: MatrixLike) -> Array:
        check_is_fitted(self)
        # The shallow copy lets threads share the fitted estimator.
        with limited_threads(self.estimator_, on_copy=True) as model:
            return np.asarray(getattr(model, method)(X))

    def _check_target(self, y: ArrayLike) -> Array:
        if y is None:
            raise ValueError("EarlyStopping requires y to be passed, but the target y is None.")
        target = np.asarray(column_or_1d(y, warn=True))
        assert_all_finite(target, input_name="y")
        if is_classifier(self):
            check_classification_targets(target)
        return target

    def _split(self, X: MatrixLike, y: Array, groups: ArrayLike) -> tuple[IntArray, IntArray]:
        """Return the rows to boost on, and those to hold out."""
        shuffles = is_fold_count(self.cv) and groups is None
        if shuffles:
            splitter = self._shuffled_folds(y)
        else:
            splitter = choose_splitter(self.cv, y, is_classifier(self), groups)
        *_, (train, held_out) = splitter.split(X, y, None if ignores_groups(splitter) else groups)
        if is_classifier(self):  # No booster scores a class that it has not been trained on.
            known = np.isin(y[held_out], y[train])
            train = np.union1d(train, held_out[~known]) if shuffles else train
            held_out = held_out[known]
        if not (len(train) and len(held_out)):
            raise ValueError(
                f"Of n_samples={len(y)} rows, EarlyStopping's cv leaves none to boost on, or none "
                "to stop on. Give it more rows, or another cv."
            )
        return train, held_out

    def _shuffled_folds(self, y: Array) -> Any:
        n_splits = self.cv or 5
        stratify = (
            is_classifier(self) and np.unique(y, return_counts=True)[1].max(initial=0) >= n_splits
        )
        cls = StratifiedKFold if stratify else KFold
        return cls(n_splits, shuffle=True, random_state=self.random_state)
