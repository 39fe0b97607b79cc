"""A study's whole model as a scikit-learn estimator."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from foldwise._utils.text import listed
from foldwise._utils.typing import Array, ArrayLike, Estimator
from foldwise.tables.table import Source

if TYPE_CHECKING:
    from foldwise.study._model import Model


def as_estimator(model: "Model") -> Estimator:
    """Return the model as an estimator that is already fitted."""
    estimator = StudyClassifier(model) if model.labels else StudyRegressor(model)
    estimator.model_ = model
    return estimator


class _StudyEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, model: "Model") -> None:
        self.model = model

    def fit(self, X: Source, y: ArrayLike) -> Self:
        """Fit the model's pipeline anew on these rows, with all its choices kept."""
        pipeline = clone(self.model.pipeline).fit(self.model.prepare(X), self._encode(y))
        self.model_ = replace(self.model, pipeline=pipeline)
        return self

    def predict(self, X: Source) -> Array:
        """Return the table's own labels, at the threshold, or numbers."""
        return np.asarray(self._answers(X)["prediction"])

    def _answers(self, X: Source) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        return self.model_.predict(X)

    def _encode(self, y: ArrayLike) -> Array:
        return np.asarray(column_or_1d(y), dtype=float)


class StudyRegressor(RegressorMixin, _StudyEstimator):  # type: ignore[misc]
    """What `Model.to_sklearn` returns for a number."""


class StudyClassifier(ClassifierMixin, _StudyEstimator):  # type: ignore[misc]
    """What `Model.to_sklearn` returns for classes."""

    @property
    def classes_(self) -> Array:
        """The labels, sorted, as scikit-learn's metrics take for granted."""
        return np.sort(self.model_.classes)

    def predict_proba(self, X: Source) -> Array:
        """Return the calibrated probabilities, with a column for each of ``classes_``."""
        by_label = self._answers(X)[[f"probability_{label}" for label in self.model_.labels]]
        return np.asarray(by_label.to_numpy()[:, np.argsort(self.model_.classes)])

    def _encode(self, y: ArrayLike) -> Array:
        labels = np.asarray(column_or_1d(y))
        positions = np.asarray(pd.Index(self.model.classes).get_indexer(labels))
        if (positions < 0).any():
            raise ValueError(
                f"y has labels that the study did not: {listed(pd.unique(labels[positions < 0]))}. "
                f"Use {listed(self.model.labels)}, or run select on the new table."
            )
        return positions
