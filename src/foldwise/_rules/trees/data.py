"""The training data of trees: validated once for each fold, and weighted for each tree."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import check_array, compute_sample_weight
from sklearn.utils.validation import validate_data

from foldwise._compat.trees import (
    _check_sample_weight,
    _n_samples_bootstrap,
    _sample_weight,
    _validate_X_predict,
)
from foldwise._rules.common import only_sample_weight
from foldwise._rules.trees.params import MAX_INT
from foldwise._utils.recent_rows import RecentRows
from foldwise._utils.typing import (
    Array,
    ArrayLike,
    BoolArray,
    Estimator,
    FloatArray,
    IntArray,
    MatrixLike,
)
from foldwise.kernels._trees.builder import TreeInputs
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

# Sparse rows of up to so many values are predicted as dense ones, which is far quicker.
_MAX_DENSE_ROWS = 10_000_000


@dataclass
class TreeData:
    """The validated arrays that trees are grown on.

    Attributes
    ----------
    X : ndarray or CSC matrix of float32
        None after `release_X`.
    y : ndarray of float64, of shape (n_rows, n_outputs)
        Targets, or classes numbered from zero; contiguous. Targets may be overwritten between
        trees if `max_total_weight` is infinite.
    n_classes : ndarray or None
        For each output; None for regression.
    max_total_weight : float
        A bound on any tree's total weight if all weights are integers, else infinity.
    has_negative_weights : bool
        Whether a tree may get a negative weight.
    missing : ndarray or None
        Which columns have missing values, if any has.
    monotonic_cst : ndarray or None
        In the form that scikit-learn's splitters take.
    keeps_X : bool
        Whether `X` is needed for more than growing trees.
    draw_cdf : ndarray or None
        `Sampling.cdf`, for the kernel to draw by.
    kernel_inputs : TreeInputs or None
        The data in the kernel's form, once a `TreeFactory` has made it.
    shape : tuple of int
        That of `X`.
    is_sparse : bool
        Whether `X` is.
    """

    X: MatrixLike
    y: FloatArray
    n_classes: IntArray | None
    max_total_weight: float = math.inf
    has_negative_weights: bool = False
    missing: BoolArray | None = None
    monotonic_cst: IntArray | None = None
    keeps_X: bool = True
    draw_cdf: FloatArray | None = None
    kernel_inputs: TreeInputs | None = None

    def __post_init__(self) -> None:
        self.shape: tuple[int, int] = self.X.shape
        self.is_sparse = issparse(self.X)

    def release_X(self) -> None:
        """Free `X`, unless it is to be kept, once the kernel has its own form of it."""
        if not self.keeps_X:
            self.X = None

    @cached_property
    def sums_are_exact(self) -> bool:
        """Whether no sum of weights or targets is ever rounded, so that order cannot matter."""
        total = self.max_total_weight
        if self.n_classes is not None or total >= 2**53:
            return total < 2**53
        # In the finest unit that keeps a sum of squares below 2**53, are the targets integers?
        _, exponent = np.frexp(np.abs(self.y).max() * np.sqrt(total * self.y.shape[1]))
        return bool(abs(exponent) < 100 and not np.any(np.ldexp(self.y, 26 - exponent) % 1))


@dataclass(frozen=True)
class Sampling:
    """How a tree's seed turns into row weights.

    Follows ``sklearn.ensemble._forest._parallel_build_trees``.

    Attributes
    ----------
    n_rows : int
        The number of training rows.
    weights : ndarray or None
        Factors that are the same in every tree.
    n_draws : int or None
        The size of the bootstrap sample, if one is drawn.
    draw_weights : ndarray or None
        Relative probabilities of being drawn, if unequal.
    balanced_classes : ndarray or None
        Encoded classes, of shape (n_rows, n_outputs), to be weighted equally within each sample.
    """

    n_rows: int
    weights: FloatArray | None = None
    n_draws: int | None = None
    draw_weights: FloatArray | None = None
    balanced_classes: IntArray | None = None

    def draw(self, rng: np.random.RandomState, seed: int) -> FloatArray | None:
        """Return one tree's row weights, or None if all are one. Reseeds `rng`."""
        if self.n_draws is None:
            return self.fixed_weights()
        rng.seed(seed)
        counts = np.bincount(self._draw_rows(rng, self.n_draws), minlength=self.n_rows)
        weights = counts.astype(np.float64) if self.weights is None else self.weights.copy()
        # In place, because scikit-learn rounds these products to the weights' own precision.
        if self.weights is not None:
            weights *= counts
        if self.balanced_classes is not None:
            by_output = [_balanced_weights(labels, counts) for labels in self.balanced_classes.T]
            weights *= np.prod(by_output, axis=0)
        return weights.astype(np.float64, copy=False)

    def fixed_weights(self) -> FloatArray | None:
        """Return the weights of every tree, if no sample is drawn; None if all are one."""
        return None if self.weights is None else self.weights.astype(np.float64)

    @property
    def only_counts_draws(self) -> bool:
        """Whether a row's weight is just the number of times that it was drawn."""
        return self.weights is None and self.balanced_classes is None

    def max_total_weight(self) -> float:
        """Return a bound on any tree's total weight if all weights are integers, else infinity."""
        weights = self.weights
        if self.balanced_classes is not None or (weights is not None and np.any(weights % 1)):
            return math.inf
        if weights is None:
            return float(self.n_draws or self.n_rows)
        return float(self.n_draws * weights.max() if self.n_draws else weights.sum(dtype=float))

    def _draw_rows(self, rng: np.random.RandomState, n_draws: int) -> IntArray:
        if self.cdf is None:
            return rng.randint(0, self.n_rows, n_draws)
        # The draws of ``RandomState.choice``. Only counts matter, and sorted look-ups are fast.
        return self.cdf.searchsorted(np.sort(rng.random_sample(n_draws)), side="right")

    @cached_property
    def cdf(self) -> FloatArray | None:
        """The cumulative chances of being drawn, if they are unequal."""
        if self.draw_weights is None:
            return None
        cdf: FloatArray = (self.draw_weights / self.draw_weights.sum()).astype(np.float64).cumsum()
        cdf /= cdf[-1]
        return cdf


class ValidatedFold:
    """One fold's training rows, validated once for all the trees or forests of a group.

    Parameters
    ----------
    spec : Spec
        Any spec of the group; they agree on whatever concerns the data.
    training : Training
        The rows as the user gave them.

    Attributes
    ----------
    is_forest : bool
        Whether the specs are forests, not single trees.
    template_fit : estimator
        An ordinary fit whose only tree is a bare root. It ran scikit-learn's own validation, and
        holds the fitted attributes that do not depend on the trees.
    data : TreeData
    sampling : Sampling
    validate_rows : callable
        Validates rows as ``predict`` does.
    """

    def __init__(self, spec: Spec, training: Training) -> None:
        sample_weight = only_sample_weight(training)
        self.is_forest = "n_estimators" in spec.params
        self.template_fit, X = self._fit_template(spec, training)

        self.validate_rows = RecentRows(partial(_validate_rows, self.template_fit))
        labels = check_array(training.y, ensure_2d=False, dtype=None).reshape(X.shape[0], -1)
        classifies = is_classifier(self.template_fit)
        y = np.ascontiguousarray(self._encode(labels) if classifies else labels, dtype=np.float64)
        self.sampling = self._sampling(X, y, labels, sample_weight)
        weights = self.sampling.weights
        self.data = TreeData(
            X,
            y,
            np.array(self.template_fit.n_classes_, np.intp, ndmin=1) if classifies else None,
            max_total_weight=self.sampling.max_total_weight(),
            has_negative_weights=weights is not None and bool(weights.min() < 0),
            missing=_columns_with_nan(X),
            monotonic_cst=_splitter_constraints(spec.params["monotonic_cst"], classifies),
            keeps_X=training.keeps_fold or bool(spec.params.get("oob_score")),
            draw_cdf=self.sampling.cdf,
        )

    def _fit_template(self, spec: Spec, training: Training) -> tuple[Estimator, MatrixLike]:
        """Return `template_fit`, and the validated features."""
        one_tree = {"n_estimators": 1, "oob_score": False, "n_jobs": None, "verbose": 0}
        model = spec.build(
            min_samples_split=MAX_INT, random_state=0, **(one_tree if self.is_forest else {})
        )
        X = validate_data(
            model, training.X, dtype=np.float32, accept_sparse="csc", ensure_all_finite=False
        )
        if issparse(X) and not X.has_sorted_indices:
            X = X.sorted_indices()  # Fitting would sort the user's matrix in place.
        names = getattr(model, "feature_names_in_", None)
        with config_context(skip_parameter_validation=True):  # The planner has done that.
            model.fit(X, training.y, **training.fit_params)
        if names is not None:
            model.feature_names_in_ = names
        return model, X

    def _encode(self, labels: Array) -> IntArray:
        classes = self.template_fit.classes_
        by_output = classes if labels.shape[1] > 1 else [classes]
        return np.column_stack(list(map(np.searchsorted, by_output, labels.T, strict=True)))

    def _sampling(
        self, X: MatrixLike, y: FloatArray, labels: Array, sample_weight: ArrayLike
    ) -> Sampling:
        n_rows, model = len(labels), self.template_fit
        class_weight = getattr(model, "class_weight", None)
        if not self.is_forest:
            weights = _row_weights(X, labels, sample_weight, class_weight, np.float64)
            return Sampling(n_rows, weights)
        n_draws, balanced = _n_samples_bootstrap(model), None
        if class_weight == "balanced_subsample":
            balanced = y.astype(np.intp) if n_draws else None
            class_weight = None if n_draws else "balanced"
        # From scikit-learn 1.9, weights set the chance of being drawn; before, they scale counts.
        if not hasattr(model, _sample_weight.name):
            weights = _row_weights(X, labels, sample_weight, class_weight, None)
            return Sampling(n_rows, weights, n_draws, balanced_classes=balanced)
        if n_draws:
            return Sampling(n_rows, None, n_draws, _sample_weight(model), balanced)
        return Sampling(n_rows, _sample_weight(model), n_draws)


def _validate_rows(model: Estimator, X: MatrixLike) -> MatrixLike:
    options = {} if hasattr(model, "estimators_") else {"check_input": True}
    rows = _validate_X_predict(model)(X, **options)
    if issparse(rows):
        return rows.toarray() if prod(rows.shape) <= _MAX_DENSE_ROWS else rows
    return np.ascontiguousarray(rows)


def _row_weights(
    X: MatrixLike,
    labels: Array,
    sample_weight: ArrayLike,
    class_weight: object,
    dtype: type[np.float64] | None,
) -> FloatArray | None:
    """Return the product of the rows' own weights and their classes', if there are any."""
    weights: FloatArray | None = None
    if sample_weight is not None:
        weights = _check_sample_weight(sample_weight, X, dtype=dtype)
    if class_weight is None:
        return weights
    by_class: FloatArray = compute_sample_weight(class_weight, labels)
    return by_class if weights is None else weights * by_class


def _balanced_weights(labels: IntArray, counts: IntArray) -> FloatArray:
    """Return the row weights under which every class that was drawn has the same total."""
    totals = np.bincount(labels, weights=counts)
    drawn = totals > 0
    factors = np.zeros(len(totals))
    factors[drawn] = totals.sum() / (drawn.sum() * totals[drawn])
    return factors[labels]


def _columns_with_nan(X: MatrixLike) -> BoolArray | None:
    if issparse(X) or not np.isnan(X.min()):
        return None
    has_nan: BoolArray = np.isnan(X).any(axis=0)
    return has_nan


def _splitter_constraints(monotonic_cst: ArrayLike, classifies: bool) -> IntArray | None:
    if monotonic_cst is None:
        return None
    # A splitter constrains the first class, and users the second.
    return np.asarray(monotonic_cst, np.int8) * np.int8(-1 if classifies else 1)
