"""A batch of solved models: their predictions, and each as an ordinary estimator."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from foldwise._compat.svm import (
    _dual_coef_,
    _effective_probability,
    _gamma,
    _intercept_,
    _n_support,
    _num_iter,
    _probA,
    _probB,
    _sparse,
    probability_is_deprecated,
)
from foldwise._rules.svm.fold import SVMFold
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, Estimator, FloatArray, IntArray, MatrixLike
from foldwise.kernels import _svm as svm
from foldwise.sharing.rule import Fitted, StepAside
from foldwise.sharing.spec import Spec


class FittedSVMs(Fitted):
    """The models of `solution`, which serve the specs at positions `members`."""

    def __init__(
        self,
        specs: Sequence[Spec],
        members: Sequence[int],
        fold: SVMFold,
        problem: svm.SVMProblem,
        solution: svm.SVMSolution,
        thread_pool: NestedThreadPool,
    ) -> None:
        self.members = members
        self.problem = problem
        self.solution = solution
        self._specs = specs
        self._fold = fold
        self._thread_pool = thread_pool

    @property
    def classes(self) -> Any:
        """The sorted labels; None in a regression."""
        return self._fold.classes

    @cached_property
    def predictor(self) -> svm.Predictor:
        """The support vectors of all members, ready to predict."""
        return svm.Predictor(self.problem, self.solution, self._thread_pool)

    def respond(self, method: str, X: MatrixLike) -> Array:
        """Return all members' predictions or decision values as one array."""
        X = self._fold.validate_test_rows(X)
        try:
            if method == "predict":
                return self._predict(X)
            if method == "decision_function" and self.classes is not None:
                return self._decision_function(X)
        except OverflowError as error:
            raise StepAside(str(error)) from None
        raise StepAside(f"the kernel does not compute {method}")

    def _predict(self, X: FloatArray) -> Array:
        classes = self._fold.classes
        if classes is None:
            return self.predictor.decision_values(X)[:, :, 0]
        if self._specs[0].params["break_ties"] and len(classes) > 2:
            codes: IntArray = self.predictor.ovr_decision_values(X).argmax(axis=2)
            return classes.take(codes)
        return classes.take(self.predictor.predict_classes(X))

    def _decision_function(self, X: FloatArray) -> Array:
        if len(self.classes) == 2:
            return -self.predictor.decision_values(X)[:, :, 0]
        if self._specs[0].params["decision_function_shape"] == "ovr":
            return self.predictor.ovr_decision_values(X)
        return self.predictor.decision_values(X)

    def estimator(self, position: int) -> Estimator:
        """Return one member with every attribute that ``BaseLibSVM.fit`` would have set."""
        estimator: Estimator = self._specs[self.members[position]].build()
        vars(estimator).update(self._input_attributes(estimator))
        vars(estimator).update(self._model_attributes(position))
        if isinstance(estimator.random_state, np.random.RandomState):
            # A fit draws a seed for libsvm, whether or not libsvm has a use for it.
            estimator.random_state.randint(np.iinfo(np.intc).max)
        return estimator

    def _input_attributes(self, estimator: Estimator) -> dict[str, Any]:
        fold = self._fold
        attributes: dict[str, Any] = {_sparse.name: False}
        if hasattr(fold.validator, "feature_names_in_"):
            attributes["feature_names_in_"] = fold.validator.feature_names_in_.copy()
        attributes["n_features_in_"] = fold.X.shape[1]
        if fold.classes is not None:
            attributes["class_weight_"] = fold.class_weights(estimator.class_weight).copy()
            attributes["classes_"] = fold.classes.copy()
        if probability_is_deprecated():
            attributes[_effective_probability.name] = False
        attributes[_gamma.name] = fold.gamma(estimator.gamma)
        return attributes

    def _model_attributes(self, position: int) -> dict[str, Any]:
        fold, outcomes = self._fold, self.solution.outcomes[position]
        table = self._coefficient_table(position)
        support = np.flatnonzero(table.any(axis=0))
        coefficients, intercepts = table.take(support, axis=1), outcomes["intercept"].copy()
        iterations = outcomes["iterations"].astype(np.intc)
        regression = fold.classes is None
        per_class = np.diff(np.searchsorted(support, np.cumsum(fold.class_sizes)), prepend=0)
        # scikit-learn flips a binary model so that a positive decision means the second class.
        flipped = len(fold.class_sizes) == 2
        return {
            "support_": fold.order[support].astype(np.int32),
            "support_vectors_": self.problem.data.X[support],
            _n_support.name: np.repeat(per_class, 2 if regression else 1).astype(np.int32),
            "dual_coef_": -coefficients if flipped else coefficients,
            "intercept_": -intercepts if flipped else intercepts.copy(),
            _probA.name: np.empty(0),
            _probB.name: np.empty(0),
            "fit_status_": int(outcomes["timed_out"].any()),
            _num_iter.name: iterations,
            "shape_fit_": fold.X.shape,
            _intercept_.name: intercepts,
            _dual_coef_.name: coefficients,
            "n_iter_": iterations.item() if regression else iterations,
        }

    def _coefficient_table(self, position: int) -> FloatArray:
        """Return each row's coefficients against the other classes: libsvm's ``sv_coef``."""
        pairs = self.problem.pairs
        coefficients: FloatArray = self.solution.coefficients[position]
        if self.classes is None:
            return coefficients[np.newaxis]
        pair = np.repeat(pairs, pairs["size"])
        in_first = np.arange(len(pair)) - pair["coef_start"] < pair["first_size"]
        other_class = np.where(in_first, pair["second"] - 1, pair["first"])
        table = np.empty((len(self.classes) - 1, self.problem.data.n_rows))
        # Even a zero carries its label's sign in libsvm.
        signed = np.where(in_first, 1, -1) * np.abs(coefficients)
        table[other_class, svm.coefficient_rows(pairs)] = signed
        return table
