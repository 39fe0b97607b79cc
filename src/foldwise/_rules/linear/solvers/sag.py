"""A logistic regression's SAG and SAGA fits: by the kernel, or by scikit-learn's solver."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import row_norms

from foldwise._compat.linear import get_auto_step_size, penalty_params, sag_solver
from foldwise._compat.version import FROM_1_10
from foldwise._rules.common import seed_or_default
from foldwise._rules.linear.base import LinearGroup, LinearModels, Solution, matches_on_sample
from foldwise._rules.linear.logistic_data import (
    ClassificationData,
    classification_data,
    emit_parameter_warnings,
    read_penalty,
    solver_attributes,
    split_intercept,
)
from foldwise._rules.linear.solvers.kernels import KERNELS
from foldwise._rules.self_check import self_check
from foldwise._utils.typing import Array, Params
from foldwise.kernels._linear.sag import SagRun, SagSettings
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec


def fit_by_sag(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield the models that plain fits would give. The specs differ at most in ``max_iter``."""
    data = classification_data(specs[0], training)
    if data.X.dtype != np.float64 or (issparse(data.X) and data.X.indices.dtype != np.int32):
        raise StepAside("the data is in single precision, or has 64-bit indices")
    by_kernel = (
        not issparse(data.X)
        and KERNELS.ready()
        and kernel_check.passes(specs[0].params["solver"], data.n_classes > 2)
    )
    return _fit(specs, training, by_kernel)


def _fit(specs: Sequence[Spec], training: Training, by_kernel: bool = True) -> Iterator[Fitted]:
    data = classification_data(specs[0], training)
    problem = _SagProblem(data, specs[0].params, training)
    run, group = (
        problem.start_kernel() if by_kernel else None,
        LinearGroup(specs, data.validator, training),
    )
    for member in sorted(range(len(specs)), key=lambda i: specs[i].params["max_iter"]):
        emit_parameter_warnings(specs[member])
        max_iter = specs[member].params["max_iter"]
        found = run and run.advance(max_iter, training.thread_pool.raise_if_cancelled)
        if found and found[2] == max_iter:
            # Worded as a plain fit's warning, so that users' filters match it.
            message = "The max_iter was reached which means the coef_ did not converge"
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        coef, intercept, n_iter = found or problem.solve_by_sklearn(max_iter)
        if specs[member].params["fit_intercept"]:
            coef = np.column_stack([coef, intercept])
        attributes = solver_attributes(specs[member].params, data, n_iter)
        parts = split_intercept(coef, specs[member].params["fit_intercept"])
        yield LinearModels(group, [Solution(member, *parts, attributes)])


class _SagProblem:
    """The arguments that ``_logistic_regression_path`` gives to ``sag_solver``."""

    def __init__(self, data: ClassificationData, params: Params, training: Training) -> None:
        self._X, self._y, self._params = data.X, data.codes.astype(np.float64), params
        self._weights = np.ones(len(self._y)) if data.weights is None else data.weights
        self._n_outputs, self._loss = (
            (1, "log") if data.n_classes == 2 else (data.n_classes, "multinomial")
        )
        penalty = read_penalty(params)
        self._l2 = penalty.strength() * (1 - penalty.l1_ratio)
        self._l1 = penalty.strength() * penalty.l1_ratio
        self._seed = seed_or_default(params["random_state"], training)
        self._squares = training.per_fold(row_norms, lambda: row_norms(data.X, squared=True))

    def start_kernel(self) -> SagRun | None:
        """Return a run of the kernel, unless its first step would zero the coefficients' scale."""
        params, n_rows, is_saga = self._params, len(self._y), self._params["solver"] == "saga"
        intercept, weights = params["fit_intercept"], self._weights
        total = weights.sum() if FROM_1_10 else n_rows
        l2, l1 = float(self._l2) / total, float(self._l1) / total
        if FROM_1_10:  # The weights average one, and the heaviest row bounds the step.
            weights = weights * (n_rows / total)
            largest = (weights * (self._squares + int(intercept))).max()
            step_size = get_auto_step_size(largest, l2, self._loss, n_rows, is_saga)
        else:
            largest = self._squares.max()
            step_size = get_auto_step_size(largest, l2, self._loss, intercept, n_rows, is_saga)
        if not step_size * l2 < 1 or not params["max_iter"]:
            return None
        settings = SagSettings(step_size, l2, l1, params["tol"], is_saga, intercept)
        seed = np.random.RandomState(self._seed).randint(1, np.iinfo(np.int32).max)
        return SagRun(self._X, self._y, weights, self._n_outputs, settings, seed)

    def solve_by_sklearn(self, max_iter: int) -> tuple[Array, Array, int]:
        """Return the coefficients by output, the intercepts and the number of epochs."""
        params, n_features = self._params, self._X.shape[1]
        start = {"coef": np.zeros((n_features + params["fit_intercept"], self._n_outputs))}
        coef, n_iter, _ = sag_solver(
            *(
                self._X,
                self._y,
                self._weights,
                self._loss,
                self._l2,
                self._l1,
                max_iter,
                params["tol"],
            ),
            random_state=self._seed,
            check_input=False,
            warm_start_mem=start,
            is_saga=params["solver"] == "saga",
        )
        coef = coef.reshape(self._n_outputs, -1)
        return coef[:, :n_features], coef[:, -1], n_iter


@self_check("this scikit-learn runs SAG in another way")
def kernel_check(solver: str, multinomial: bool) -> bool:
    """Compare the kernel with a plain fit."""
    model = LogisticRegression(
        l1_ratio=0.3 * (solver == "saga"),
        solver=solver,
        tol=0.03,
        random_state=0,
        **penalty_params(3),
    )
    return matches_on_sample(_fit, model, 2 + multinomial)
