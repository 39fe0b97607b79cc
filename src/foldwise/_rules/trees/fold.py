"""One fold's training data, validated once for every tree that is grown on it."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils import check_array, compute_sample_weight
from sklearn.utils.validation import validate_data

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.recipe import UNLIMITED
from foldwise._rules.trees.sampling import Sampling
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec


class Fold:
    """The arrays that a tree builder needs.

    Parameters
    ----------
    spec : Spec
        Any spec of the group; they agree on whatever concerns the data.
    training : Training
        The rows as the user gave them.

    Attributes
    ----------
    shell : estimator
        An ordinary fit whose only tree is a bare root. It ran scikit-learn's own validation, and
        holds the fitted attributes that do not depend on the trees.
    X : ndarray or CSC matrix of float32
    shape : tuple of int
        That of `X`.
    y : ndarray of float64, of shape (n_rows, n_outputs)
        Targets, or encoded classes.
    n_classes : ndarray or None
        By output; None for regression.
    missing : ndarray or None
        Which columns have missing values, if any has.
    monotonic : ndarray or None
        Constraints, in the builder's form.
    sampling : Sampling
    """

    def __init__(self, spec: Spec, training: Training) -> None:
        if set(training.fit_params) - {"sample_weight"}:
            raise StepAside("fit takes a keyword other than sample_weight")
        self.is_forest = "n_estimators" in spec.params
        self._scores_out_of_bag = spec.params.get("oob_score")
        changes = {"n_estimators": 1, "oob_score": False, "n_jobs": None, "verbose": 0}
        self.shell = spec.build(
            min_samples_split=UNLIMITED, random_state=0, **(changes if self.is_forest else {})
        )
        self.X = validate_data(
            self.shell, training.X, dtype=np.float32, accept_sparse="csc", ensure_all_finite=False
        )
        if issparse(self.X) and not self.X.has_sorted_indices:
            self.X = self.X.sorted_indices()  # Fitting would sort the user's matrix in place.
        self.shape: tuple[int, int] = self.X.shape
        names = getattr(self.shell, "feature_names_in_", None)
        self.shell.fit(self.X, training.y, **training.fit_params)
        if names is not None:
            self.shell.feature_names_in_ = names

        self.missing = _columns_with_gaps(self.X)
        labels = check_array(training.y, ensure_2d=False, dtype=None).reshape(self.shape[0], -1)
        classifies = is_classifier(self.shell)
        self.n_classes = np.array(self.shell.n_classes_, np.intp, ndmin=1) if classifies else None
        self.y = np.ascontiguousarray(
            self._encode(labels) if classifies else labels, dtype=np.float64
        )
        self.monotonic = spec.params["monotonic_cst"]
        if self.monotonic is not None:
            # The builder constrains the first class, and users the second.
            self.monotonic = np.asarray(self.monotonic, np.int8) * np.int8(-1 if classifies else 1)
        self.sampling = self._sampling(labels, training.fit_params.get("sample_weight"))

    def release_features(self) -> None:
        """Free `X` once the kernel has its own form of it, unless out-of-bag scores need it."""
        if not self._scores_out_of_bag:
            self.X = None

    def _encode(self, labels: Any) -> Any:
        classes = self.shell.classes_ if labels.shape[1] > 1 else [self.shell.classes_]
        return np.column_stack(list(map(np.searchsorted, classes, labels.T)))

    def _sampling(self, labels: Any, sample_weight: Any) -> Sampling:
        n_rows = len(labels)
        class_weight = getattr(self.shell, "class_weight", None)
        if not self.is_forest:
            return Sampling(n_rows, self._weights(labels, sample_weight, class_weight))
        n_draws, draws_by_weight, weights = sklearn_trees.forest_sampling(self.shell)
        balance = None
        if class_weight == "balanced_subsample":
            balance = self.y.astype(np.intp) if n_draws else None
            class_weight = None if n_draws else "balanced"
        if not draws_by_weight:
            weights = self._weights(labels, sample_weight, class_weight)
        elif n_draws:
            return Sampling(n_rows, None, n_draws, odds=weights, balance=balance)
        return Sampling(n_rows, weights, n_draws, balance=balance)

    def _weights(self, labels: Any, sample_weight: Any, class_weight: Any) -> Any:
        weights = None
        if sample_weight is not None:
            dtype = None if self.is_forest else np.float64
            weights = sklearn_trees.tree_row_weights(sample_weight, self.X, dtype)
        if class_weight is None:
            return weights
        by_class = compute_sample_weight(class_weight, labels)
        return by_class if weights is None else weights * by_class


def _columns_with_gaps(X: Any) -> Any:
    if issparse(X) or not np.isnan(X.min()):
        return None
    return np.isnan(X).any(axis=0)
